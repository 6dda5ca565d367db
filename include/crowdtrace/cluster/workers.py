"""Handing batches to workers that share no disk with the store."""

import json
import shutil
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from crowdtrace.core.cluster import STAGING
from crowdtrace.core.errors import InputError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.privacy.erasing.caches import tell_workers
from crowdtrace.store.ledger import Ledger

_SETTINGS, _SUITES = "_settings.json", "_expectations.json"


def hand_out(home: Home, batch_ids: Iterable[str]) -> list[str]:
    """Let workers have these batches and today's settings and suites, and return the batches' ids."""
    planned = list(batch_ids)
    if home.cluster:
        from crowdtrace.cluster.exchange import Exchange

        # It refuses any home but the one with the store.
        with Ledger(home):
            # Workers send no alerts, whose addresses may hold keys.
            settings = home.settings.model_dump_json(exclude={"alerts"}, exclude_defaults=True)
            Exchange.of(home).write(_SETTINGS, settings.encode())
            suites = {file.name: b64encode(file.read_bytes()).decode() for file in home.suite_files()}
            Exchange.of(home).write(_SUITES, json.dumps(suites).encode())
            tell_workers(home)
        for batch_id in planned:
            Batch(home, batch_id).share()
    return planned


class _BorrowedHome(Home):
    """One task's folder on a worker. It has no store."""

    is_borrowed = True

    def __init__(self, machine: Home, path: Path) -> None:
        super().__init__(path)
        self._machine = machine
        self.cluster = machine.cluster

    @property
    def store_file(self) -> Path:
        raise StoreError("A worker cannot open the store.")

    def folder(self, *names: str) -> Path:
        # The tasks of one machine share what they have read of archives.
        return self._machine.folder(*names) if names[0] in ("readings", "locks") else super().folder(*names)


@contextmanager
def borrowing(machine: Home, batch_id: str) -> Iterator[Batch | None]:
    """Hold a batch to collect or audit it. With workers, that is a copy, or None once it is settled."""
    if machine.cluster is None:
        yield Batch(machine, batch_id)
        return
    from crowdtrace.cluster.exchange import Exchange

    settings = Exchange.of(machine).read(_SETTINGS)
    if settings is None:
        raise InputError(f"The staging area is empty. Give every machine the same {STAGING}.")
    with _task_folder(machine) as folder:
        home = _BorrowedHome(machine, folder)
        home.settings_file.write_bytes(settings)
        for name, suite in json.loads(Exchange.of(machine).read(_SUITES) or "{}").items():
            (home.folder("expectations") / Path(name).name).write_bytes(b64decode(suite))
        batch = Batch(home, batch_id)
        with batch.working():
            yield batch if batch.path.exists() else None


@contextmanager
def _task_folder(machine: Home) -> Iterator[Path]:
    work, locks = machine.folder("work"), machine.folder("locks", "work")
    # What killed tasks have left.
    for left in work.iterdir():
        with suppress(Timeout), FileLock(locks / left.name, blocking=False):
            shutil.rmtree(left, ignore_errors=True)
            (locks / left.name).unlink(missing_ok=True)
    name = uuid4().hex
    with FileLock(locks / name):
        try:
            yield work / name
        finally:
            shutil.rmtree(work / name, ignore_errors=True)
            (locks / name).unlink(missing_ok=True)
