"""What publishing does for a collection beyond merging: keeping settings apart, and counting revisits."""

from crowdtrace._errors import InputError
from crowdtrace._home import Home
from crowdtrace._time import to_instant
from crowdtrace.store._batch import Batch
from crowdtrace.store._sql import Connection, records, scalar
from crowdtrace.store._store import writing

OTHER_SETTINGS = "its collection has since been made with other settings"


def make_room(con: Connection, batch: Batch) -> bool:
    """Remove the collection that the batch replaces, if any. Return whether the batch fits what is left."""
    name, parameters = batch.manifest.source, batch.manifest.parameters
    for stored in records(con, "FROM collections WHERE name = ?", [name]):
        # Only the first of a run's batches finds a collection that is older than the run.
        if "replaces_before" in parameters and stored["observed_at"] < to_instant(
            parameters["replaces_before"]
        ):
            _remove(con, name)
        elif (stored["fingerprint"], stored["simulated"]) != (
            parameters["fingerprint"],
            batch.manifest.simulated,
        ):
            return False
    return True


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
        stored: str | None = scalar(con, "SELECT name FROM collections WHERE lower(name) = lower(?)", [name])
        if stored is None:
            raise InputError(f"There is no collection {name!r}. `crowdtrace collections list` shows them.")
        _remove(con, stored)
    return stored


def _remove(con: Connection, name: str) -> None:
    con.execute("DELETE FROM collections WHERE name = ?", [name])
    for table in ("archive_files", "captures", "co_mentions", "internal.revisited"):
        con.execute(f"DELETE FROM {table} WHERE collection = ?", [name])
