"""What the collections hold."""

from collections.abc import Iterator
from typing import Any

from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import records

_COLLECTIONS = """
SELECT name, simulated, coalesce(files, 0) AS files, coalesce(captures, 0) AS captures,
    coalesce(co_mentions, 0) AS co_mentions, first_capture, last_capture,
    coalesce(revisits_without_page, 0) AS revisits_without_page
FROM collections
LEFT JOIN (SELECT collection AS name, count(DISTINCT location) AS files FROM archive_files GROUP BY 1)
    USING (name)
LEFT JOIN (SELECT collection AS name, count(*) AS co_mentions FROM co_mentions GROUP BY 1) USING (name)
LEFT JOIN (
    SELECT collection AS name, count(*) AS captures, min(captured_at)::DATE AS first_capture,
        max(captured_at)::DATE AS last_capture,
        count(*) FILTER (kind = 'revisit' AND original_id IS NULL) AS revisits_without_page
    FROM captures LEFT JOIN internal.revisited USING (collection, capture_id) GROUP BY 1
) USING (name)
ORDER BY name
"""


def list_collections(home: Home) -> list[dict[str, Any]]:
    with reading(home) as con:
        return records(con, _COLLECTIONS)


def summarise(home: Home, notes: dict[str, Any]) -> Iterator[str]:
    """A line for each collection of a run, with the dates that its files span, whatever was kept of them."""
    stored = {row["name"]: row for row in list_collections(home)} if notes else {}
    for name, noted in notes.items():
        locations = noted["locations"]
        if not locations:
            yield f"{name}: there are no files to read."
        if not locations or name not in stored:
            continue
        with reading(home) as con:
            [span] = records(
                con,
                "SELECT min(first_capture_at)::DATE AS first, max(last_capture_at)::DATE AS last "
                "FROM archive_files WHERE collection = ? AND location IN (SELECT unnest(?::VARCHAR[]))",
                [name, locations],
            )
        row = stored[name]
        pairs, captures = counted(row["co_mentions"], "co-mention"), counted(row["captures"], "capture")
        said = f"{name} holds {pairs} from {captures}."
        if span["first"]:
            said += f" The captures in these archives span {span['first']} to {span['last']}."
        else:
            said += " No captures were found in these archives."
        if waiting := row["revisits_without_page"]:
            said += f" Not counted until the page that it repeats is read: {counted(waiting, 'revisit')}."
        if others := noted["left_out"]:
            said += f" Left out, for the reasons in the log: {counted(others, 'file')}."
        yield said
