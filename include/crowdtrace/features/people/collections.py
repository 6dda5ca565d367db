"""What publishing does for a collection beyond merging: keeping settings apart, and counting revisits."""

from contextlib import suppress

from filelock import Timeout

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.connection import writing
from crowdtrace.store.sql import Connection, scalar

_TABLES = ("archive_files", "captures", "co_mentions", "internal.revisited")


def fits_collection(con: Connection, batch: Batch) -> bool:
    """Return whether the batch was made with the settings that its collection has now."""
    manifest = batch.manifest
    stored = con.execute(
        "SELECT fingerprint, simulated FROM collections WHERE name = ?", [manifest.source]
    ).fetchone()
    return stored in (None, (manifest.parameters["fingerprint"], manifest.simulated))


def count_revisits(con: Connection, batch: Batch) -> None:
    """Give each revisit the co-mentions of the page that it repeats, as soon as both are stored."""
    name = {"name": batch.manifest.source}
    con.execute(
        """CREATE TEMP TABLE found AS
        WITH waiting AS (
            SELECT capture_id, url, unnest(known_as) AS known FROM captures
            ANTI JOIN internal.revisited USING (collection, capture_id)
            WHERE collection = $name AND kind = 'revisit'
        ), pages AS (
            SELECT known, url, min(capture_id) AS original_id
            FROM (SELECT capture_id, url, unnest(known_as) AS known FROM captures
                WHERE collection = $name AND kind = 'page')
            SEMI JOIN waiting USING (known) GROUP BY ALL
        )
        SELECT capture_id, coalesce(min(same_url.original_id), min(any_url.original_id)) AS original_id
        FROM waiting
        JOIN (SELECT known, min(original_id) AS original_id FROM pages GROUP BY 1) any_url USING (known)
        LEFT JOIN pages same_url USING (known, url)
        GROUP BY 1""",
        name,
    )
    if scalar(con, "SELECT count(*) FROM found"):
        con.execute("INSERT INTO internal.revisited SELECT $name, capture_id, original_id FROM found", name)
        con.execute(
            """INSERT INTO co_mentions BY NAME
            SELECT m.* REPLACE (
                c.capture_id AS capture_id, c.url AS url, c.captured_at AS captured_at,
                c.record_id AS record_id, coalesce(c.modified_at, m.modified_at) AS modified_at,
                c.observed_at AS observed_at, c.batch_id AS batch_id)
            FROM found f
            JOIN captures c ON c.collection = $name AND c.capture_id = f.capture_id
            JOIN co_mentions m ON m.collection = $name AND m.capture_id = f.original_id
            -- An index replays a revisit as a page, so the capture may have its rows already.
            WHERE f.capture_id NOT IN (
                SELECT capture_id FROM co_mentions SEMI JOIN found USING (capture_id)
                WHERE collection = $name)""",
            name,
        )
    con.execute("DROP TABLE found")


def drop_collection(home: Home, name: str) -> str:
    """Remove a collection's rows, and return its stored name. The reports of its batches stay."""
    with writing(home) as con:
        stored = stored_name(con, name)
        if stored is None:
            raise InputError(f"There is no collection {name!r}. `crowdtrace collections list` shows them.")
        remove_collection(con, stored)
    # The next run would publish what a killed one left staged, and so bring part of the collection back.
    for batch in Batch.unfinished(home):
        if (batch.manifest.stage, batch.manifest.source) == ("extract", stored):
            with suppress(Timeout), batch.working(wait=False):
                batch.discard()
    return stored


def stored_name(con: Connection, name: str) -> str | None:
    stored: str | None = scalar(con, "SELECT name FROM collections WHERE lower(name) = lower(?)", [name])
    return stored


def remove_collection(con: Connection, name: str) -> None:
    con.execute("DELETE FROM collections WHERE name = ?", [name])
    for table in _TABLES:
        con.execute(f"DELETE FROM {table} WHERE collection = ?", [name])


def rename_collection(con: Connection, name: str, new_name: str) -> None:
    names = [new_name, name]
    con.execute("UPDATE collections SET name = ? WHERE name = ?", names)
    # A held batch would still publish under the name that it was staged with.
    con.execute(
        "UPDATE batches SET source = ? WHERE source = ? AND stage = 'extract' AND state != 'held'", names
    )
    for table in _TABLES:
        # Rows are replaced, since DuckDB holds every updated value in memory until the commit.
        con.execute(
            f"INSERT INTO {table} SELECT * REPLACE (? AS collection) FROM {table} WHERE collection = ?", names
        )
    remove_collection(con, name)
