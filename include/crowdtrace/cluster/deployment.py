"""Several machines: locks and the ledger in Postgres, and batches copied through the staging area."""

import json
import os
import secrets
import shutil
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from filelock import Timeout

from crowdtrace.cluster.mirror import MIRRORED_FILE, StagedMirror
from crowdtrace.core.deployment import LEDGER, MARKER_FILE, STAGING, ConfirmLock, Database, Deployment, Mirror
from crowdtrace.core.errors import InputError, StoreError
from crowdtrace.core.files import temporary_lock, write_atomically
from crowdtrace.core.home import Home

if TYPE_CHECKING:
    from crowdtrace.cluster.postgres import Postgres

_SETTINGS, _SUITES = "_settings.json", "_expectations.json"


class Cluster(Deployment):
    has_workers = True

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        # Either may hold a password.
        self._staging_url, self._ledger_url = (os.environ.get(name, "").strip() for name in (STAGING, LEDGER))
        if not (self._staging_url and self._ledger_url):
            raise InputError(f"Workers need both {STAGING} and {LEDGER}. Set both, or neither.")

    @contextmanager
    def lock(self, kind: str, name: str, wait: bool = True) -> Iterator[ConfirmLock]:
        key = f"{kind}/{name}"
        with closing(self._connect()) as database:
            if not database.lock(key, wait):
                raise Timeout(key)
            try:
                yield lambda: database.execute("SELECT 1")
            finally:
                # Closing frees the lock too, but the server may notice only after the next request for it.
                with suppress(StoreError):
                    database.unlock(key)

    def open_ledger(self, schema: str, open_local: Callable[[], Database]) -> Database:
        database = self._connect()
        try:
            with database.transaction():
                if database.execute("SELECT to_regclass('crowdtrace.uncounted')").fetchone() == (None,):
                    database.execute(f"CREATE SCHEMA IF NOT EXISTS crowdtrace; {schema}")
                    database.execute("CREATE TABLE IF NOT EXISTS home (id TEXT)")
                if not self.is_worker:
                    self._join(database, open_local)
        except BaseException:
            database.close()
            raise
        return database

    def mirror(self, name: str, folder: Path, private: str = ".*") -> Mirror:
        return StagedMirror(self.staging, name, folder, private)

    def mirror_names(self, parent: str) -> list[str]:
        return self.staging.names(parent)

    def is_mirrored(self, folder: Path) -> bool:
        return self.is_worker or (folder / MIRRORED_FILE).exists()

    def upload_settings(self) -> None:
        # Workers send no alerts, whose addresses may hold keys.
        settings = self.home.settings.model_dump_json(exclude={"alerts"}, exclude_defaults=True)
        self.staging.write(_SETTINGS, settings.encode())
        suites = {file.name: b64encode(file.read_bytes()).decode() for file in self.home.suite_files()}
        self.staging.write(_SUITES, json.dumps(suites).encode())

    @contextmanager
    def task_home(self) -> Iterator[Home]:
        settings = self.staging.read(_SETTINGS)
        if settings is None:
            raise InputError(f"The staging area is empty. Give every machine the same {STAGING}.")
        with _task_folder(self.home) as folder:
            home = WorkerHome(self.home, folder)
            home.settings_file.write_bytes(settings)
            for name, suite in json.loads(self.staging.read(_SUITES) or "{}").items():
                (home.folder("expectations") / Path(name).name).write_bytes(b64decode(suite))
            yield home

    def _staging_location(self) -> str:
        return self._staging_url

    def _connect(self) -> "Postgres":
        # psycopg is an optional dependency.
        from crowdtrace.cluster.postgres import Postgres

        return Postgres(self._ledger_url)

    def _join(self, database: Database, open_local: Callable[[], Database]) -> None:
        """The first home to use a ledger owns it. A second would split the data between two stores."""
        marker = self.home.path / MARKER_FILE
        if owner := database.execute("SELECT id FROM home").fetchone():
            if not marker.exists() or marker.read_text().strip() != owner[0]:
                raise InputError(
                    f"The ledger in {LEDGER} belongs to another home than {self.home.path}. Run this where "
                    f"the store is. If this is the store, and it has moved, write {owner[0]} into {marker}."
                )
            return
        home_id = secrets.token_hex(8)
        database.execute("INSERT INTO home VALUES (?1)", [home_id])
        # What the home has spent without workers still counts.
        with closing(open_local()) as earlier:
            for row in earlier.execute("SELECT * FROM spending"):
                database.execute(
                    "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING", row
                )
        with write_atomically(marker) as draft:
            draft.write_text(f"{home_id}\n")


class WorkerHome(Home):
    """One task's folder on a worker. It has no store."""

    def __init__(self, machine: Home, path: Path) -> None:
        super().__init__(path)
        self._machine = machine
        self.deployment = Cluster(self)
        self.deployment.is_worker = True

    @property
    def store_file(self) -> Path:
        raise StoreError("A worker cannot open the store.")

    def folder(self, *names: str) -> Path:
        # The tasks of one machine share what they have read of archives.
        return self._machine.folder(*names) if names[0] in ("readings", "locks") else super().folder(*names)


@contextmanager
def _task_folder(machine: Home) -> Iterator[Path]:
    work, locks = machine.folder("work"), machine.folder("locks", "work")
    # Remove the folders that killed tasks have left.
    for left in work.iterdir():
        with suppress(Timeout), temporary_lock(locks / left.name, wait=False):
            shutil.rmtree(left, ignore_errors=True)
    name = uuid4().hex
    with temporary_lock(locks / name):
        try:
            yield work / name
        finally:
            shutil.rmtree(work / name, ignore_errors=True)
