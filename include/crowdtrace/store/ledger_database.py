"""Where the ledger lies: in a SQLite file of the home or, with workers on other machines, in Postgres."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any, Protocol

from crowdtrace.core.cluster import LEDGER, MARKER_FILE, Cluster
from crowdtrace.core.errors import InputError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.home import Home
from crowdtrace.core.sqlite_file import SetAsideError, SqliteFile
from crowdtrace.core.time import utc_now

# The `source` of a day in `uncounted` until its requests have been counted again from the batches.
ALL_SOURCES = ""
# Waiting for the disk before each request would slow collecting. A power cut loses about this much instead.
_FLUSH_EVERY_SECONDS = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS spending (
    batch_id TEXT, day TEXT, source TEXT, run_id TEXT, watch_hour INTEGER, requests INTEGER,
    PRIMARY KEY (batch_id, day, watch_hour)
);
CREATE INDEX IF NOT EXISTS spending_by_day ON spending (source, day);
CREATE INDEX IF NOT EXISTS spending_by_run ON spending (run_id);
CREATE TABLE IF NOT EXISTS hosts (
    host TEXT PRIMARY KEY, free_at FLOAT DEFAULT 0, remaining BIGINT DEFAULT 0, resets_at FLOAT DEFAULT 0,
    kept_until FLOAT DEFAULT 0
);
CREATE TABLE IF NOT EXISTS claims (work TEXT PRIMARY KEY, batch_id TEXT, released_at FLOAT);
CREATE INDEX IF NOT EXISTS claims_by_batch ON claims (batch_id);
CREATE TABLE IF NOT EXISTS uncounted (day TEXT, source TEXT, PRIMARY KEY (day, source));
"""


class Database(Protocol):
    def execute(self, statement: str, values: Sequence[object] = (), /) -> Any: ...

    def transaction(self) -> AbstractContextManager[None]: ...

    def compact(self) -> None:
        """Leave no bytes of deleted claims."""

    def close(self) -> None: ...


class _Sqlite(SqliteFile):
    name = "ledger.sqlite"
    schema = _SCHEMA
    after_loss = "Today's requests are counted again from the batches, so that no budget starts afresh."

    def prepare(self) -> None:
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = NORMAL")
        self.create_function("greatest", 2, max)
        self.create_function("least", 2, min)
        self._flushed_at = time.monotonic()

    def record_of_loss(self) -> str:
        return f"INSERT INTO uncounted VALUES ('{utc_now().date()}', '{ALL_SOURCES}');"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self:
            self.execute("BEGIN IMMEDIATE")
            yield
        if time.monotonic() - self._flushed_at >= _FLUSH_EVERY_SECONDS:
            self.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            self._flushed_at = time.monotonic()

    def compact(self) -> None:
        self.execute("VACUUM")
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def open_database(home: Home) -> Database:
    return _open_postgres(home, home.cluster) if home.cluster else _open_sqlite(home)


def check_ledger(home: Home) -> None:
    """Read all of the home's own ledger, and set it aside if it is damaged."""
    if not home.cluster:
        with suppress(SetAsideError), closing(_open_sqlite(home)) as database:
            database.check()


def _open_sqlite(home: Home) -> _Sqlite:
    return _Sqlite.open(home, isolation_level=None)


def _open_postgres(home: Home, cluster: Cluster) -> Database:
    from crowdtrace.cluster.postgres import Postgres

    database = Postgres(cluster)
    try:
        with database.transaction():
            if database.execute("SELECT to_regclass('crowdtrace.uncounted')").fetchone() == (None,):
                database.execute(f"CREATE SCHEMA IF NOT EXISTS crowdtrace; {_SCHEMA}")
                database.execute("CREATE TABLE IF NOT EXISTS home (id TEXT)")
            if not home.is_borrowed:
                _join(home, database)
    except BaseException:
        database.close()
        raise
    return database


def _join(home: Home, database: Database) -> None:
    """The first home to use a ledger is its only one. A second would split the data between two stores."""
    marker = home.path / MARKER_FILE
    if owner := database.execute("SELECT id FROM home").fetchone():
        if not marker.exists() or marker.read_text().strip() != owner[0]:
            raise InputError(
                f"The ledger in {LEDGER} belongs to another home than {home.path}. Run this where the store "
                f"is. If this is the store, and it has moved, write {owner[0]} into {marker}."
            )
        return
    home_id = secrets.token_hex(8)
    database.execute("INSERT INTO home VALUES (?1)", [home_id])
    # What one machine has spent today still counts.
    with closing(_open_sqlite(home)) as earlier:
        for row in earlier.execute("SELECT * FROM spending"):
            database.execute(
                "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING", row
            )
    with write_atomically(marker) as draft:
        draft.write_text(f"{home_id}\n")
