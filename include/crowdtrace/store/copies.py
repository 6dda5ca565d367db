"""Whole copies of the store: where Crowdtrace keeps its own, and how one is written and verified."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from filelock import FileLock

from crowdtrace.core.errors import StoreError
from crowdtrace.core.files import flush, replace_durably
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.time import utc_now
from crowdtrace.store.sql import Connection, literal, scalar, scratch

BACKUPS, SNAPSHOTS = "backups", "snapshots"
# SQL clients lag behind DuckDB, and 1.5 cannot open a file in the default format of 2.0.
STORAGE_VERSION = "v1.5.0"
# Some views call if(), which 1.5 knows only as syntax.
_FOR_OLDER_CLIENTS = (
    'CREATE OR REPLACE MACRO copy."if"(test, yes, no) AS CASE WHEN test THEN yes ELSE no END;'
)
_DRAFTS = ".crowdtrace-draft-"


def own_copies(home: Home) -> list[Path]:
    return sorted(file for name in (BACKUPS, SNAPSHOTS) for file in (home.path / name).glob("*.duckdb"))


def new_backup_file(home: Home, kind: str) -> Path:
    return home.folder(BACKUPS) / f"{kind}-{utc_now():%Y%m%d-%H%M%S-%f}.duckdb"


def log_of(file: Path) -> Path:
    """DuckDB's write-ahead log, which holds committed rows that the file itself still lacks."""
    return file.with_name(f"{file.name}.wal")


@contextmanager
def changing_copies(home: Home) -> Iterator[None]:
    """Hold this to make, change or remove a copy. Take it before the store's lock. It may be nested."""
    lock = FileLock(home.folder("locks") / "copies", is_singleton=True)
    with show_progress(lambda: "Waiting for another step, which is working on the store's copies."):
        held = lock.acquire()
    with held:
        if lock.lock_counter == 1:
            for name in (BACKUPS, SNAPSHOTS, "."):
                for left_by_a_kill in (home.path / name).glob(f"{_DRAFTS}*"):
                    shutil.rmtree(left_by_a_kill)
        yield


@contextmanager
def draft_beside(file: Path) -> Iterator[Path]:
    """A path on the disk of `file`, in a folder that goes with all that DuckDB puts beside a database."""
    with TemporaryDirectory(prefix=_DRAFTS, dir=file.parent) as folder:
        yield Path(folder) / "draft.duckdb"


def put_in_place(draft: Path, file: Path) -> None:
    flush(draft)
    # DuckDB would apply the old file's log to the new one.
    log_of(file).unlink(missing_ok=True)
    flush(file.parent)
    replace_durably(draft, file)


def write_copy(home: Home, source: Path, target: Path, *, as_store: bool = False) -> None:
    """Write a database's live rows to `target`, which may be `source` itself, once they read back alike.

    `as_store` keeps DuckDB's own format, for a file that no older client is to open.
    """
    options = "" if as_store else f"(STORAGE_VERSION {literal(STORAGE_VERSION)})"
    with draft_beside(target) as draft:
        with scratch(home) as con:
            try:
                con.execute(f"ATTACH {literal(source)} AS source (TYPE duckdb, READ_ONLY)")
                con.execute(f"ATTACH {literal(draft)} AS copy {options}")
                con.execute("COPY FROM DATABASE source TO copy")
                con.execute(f"{'' if as_store else _FOR_OLDER_CLIENTS} CHECKPOINT copy; DETACH copy")
                con.execute(f"ATTACH {literal(draft)} AS copy (READ_ONLY)")
                expected, found = _digests(con, "source"), _digests(con, "copy")
            except duckdb.Error as error:
                raise StoreError(f"Cannot copy the database: {error}") from error
        if differing := [table for table in expected if found.get(table) != expected[table]]:
            raise StoreError(f"The copy of {', '.join(differing)} does not read back alike. Check the disk.")
        put_in_place(draft, target)


def _digests(con: Connection, database: str) -> dict[str, tuple[int, int]]:
    """Each table's number of rows, and a checksum of all their values that ignores their order."""
    tables = """SELECT '"' || schema_name || '"."' || replace(table_name, '"', '""') || '"'
        FROM duckdb_tables() WHERE database_name = ?"""
    return {
        table: scalar(con, f"SELECT (count(*), sum(hash(whole_row))) FROM {database}.{table} AS whole_row")
        for (table,) in con.execute(tables, [database]).fetchall()
    }
