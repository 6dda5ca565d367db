"""Writing a database file anew without erased people. DuckDB leaves the bytes of deleted rows in a file."""

from collections import Counter
from pathlib import Path

import duckdb

from crowdtrace.core.errors import StoreError
from crowdtrace.core.home import Home
from crowdtrace.features.posts.publishing import count_stored
from crowdtrace.pipeline.erased import ERASED
from crowdtrace.privacy.erasing.cleaner import Cleaner
from crowdtrace.privacy.erasing.images import note_images
from crowdtrace.privacy.erasing.names import MARK
from crowdtrace.privacy.erasing.recognise import Recogniser
from crowdtrace.privacy.erasing.relations import tables_of
from crowdtrace.store.copies import draft_beside, log_of, put_in_place
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.sql import Connection, literal, scalar, scratch
from crowdtrace.store.tables import BY_ERASE, TABLES

_NOTHING_TO_DECIDE = "Its account was erased."


def clean_file(home: Home, file: Path) -> None:
    """Remove everyone who was erased from a store of any format that no Crowdtrace step has open."""
    if register := Register(home):
        rewrite(file, Recogniser(register))


def rewrite(file: Path, recogniser: Recogniser) -> Counter[str]:
    """Return the rows removed from each table. A kill leaves the old file or the new, whole."""
    with draft_beside(file) as draft, scratch(recogniser.register.home) as con:
        try:
            if log_of(file).exists():
                con.execute(f"ATTACH {literal(file)} AS old (TYPE duckdb); CHECKPOINT old; DETACH old")
            # It stays attached to the end, which keeps other programs from writing to it.
            con.execute(f"ATTACH {literal(file)} AS old (TYPE duckdb, READ_ONLY)")
            removed = _copy(con, draft, recogniser)
        except duckdb.Error as error:
            raise StoreError(f"Cannot write {file} anew: {error}") from error
        put_in_place(draft, file)
    return removed


def _copy(con: Connection, draft: Path, recogniser: Recogniser) -> Counter[str]:
    tables = tables_of(con, "old")
    recogniser.read_tables(con, tables)
    cleaner = Cleaner(con, recogniser.names, tables)
    note_images(con, cleaner, tables, recogniser.register)
    tag = scalar(con, "SELECT tags['storage_version'] FROM duckdb_databases() WHERE database_name = 'old'")
    con.execute(f"ATTACH {literal(draft)} AS new (STORAGE_VERSION {literal(tag.split()[0].rstrip('+'))})")
    con.execute("COPY FROM DATABASE old TO new (SCHEMA)")
    removed: Counter[str] = Counter()
    for table in tables:
        kept = cleaner.kept(table)
        if table.name == "batches":
            kept = _without_empty_holds(kept)
        written = scalar(con, f"INSERT INTO new.{table.sql.partition('.')[2]} {kept}")
        removed[table.name] = scalar(con, f"SELECT count(*) FROM {table.sql}") - written
    for name, rows in (+removed).items():
        if name in TABLES:
            record = [BY_ERASE, ERASED + name, rows]
            con.execute(
                "INSERT INTO new.dropped_records (batch_id, reason, records) VALUES (?, ?, ?)", record
            )
    # A backup of an older format is counted when it is upgraded.
    has_counts = any(table.name == "listings" and "stored" in table.columns for table in tables)
    if has_counts and (removed["likes"] or removed["comments"]):
        con.execute("USE new")
        count_stored(con)
        con.execute("USE memory")
    con.execute("CHECKPOINT new; DETACH new")
    return +removed


def _without_empty_holds(batches: str) -> str:
    """Nobody needs to decide on the held verdicts of an account that is erased."""
    return f"""SELECT * EXCLUDE (emptied) REPLACE (
            if(emptied, 'rejected', state) AS state, if(emptied, 'erase', decided_by) AS decided_by,
            if(emptied, '{_NOTHING_TO_DECIDE}', reason) AS reason)
        FROM (
            SELECT *, stage = 'verdicts' AND state = 'held'
                AND list_distinct(parameters->>'$.accounts[*]') = ['{MARK}'] AS emptied
            FROM ({batches})
        )"""
