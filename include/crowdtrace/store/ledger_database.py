"""The ledger's tables, and the SQLite file that holds them on one machine."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from crowdtrace.core.deployment import Database
from crowdtrace.core.home import Home
from crowdtrace.core.sqlite_file import SetAsideError, SqliteFile
from crowdtrace.core.time import utc_now

# The `source` of a day in `uncounted` until its requests have been counted again from the batches.
ALL_SOURCES = ""
# Waiting for the disk before each request would slow collecting. A power cut loses about this much instead.
_FLUSH_EVERY_SECONDS = 1
# `watch_hour` is the UTC hour of requests from the reserved share, and -1 for all others.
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
    return home.deployment.open_ledger(_SCHEMA, lambda: _open_sqlite(home))


def check_ledger(home: Home) -> None:
    """Read all of the home's own ledger, and set it aside if it is damaged."""
    if not home.deployment.has_workers:
        with suppress(SetAsideError), closing(_open_sqlite(home)) as database:
            database.check()


def _open_sqlite(home: Home) -> _Sqlite:
    return _Sqlite.open(home, isolation_level=None)
