"""What the Overview and a batch's report show of the collections."""

from fastapi import Request

from crowdtrace.core.home import Home
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.paging import SUCCEEDED, Row, last_attempt
from crowdtrace.web.toolkit.render import Panel


def _collections(con: Connection, home: Home) -> Panel | None:
    """Also those whose only batches are held."""
    rows = records(
        con,
        f"""SELECT name, coalesce(c.simulated, b.simulated) AS simulated, c.observed_at, held, captures,
            first_day, last_day, co_mentions, read_at, attempt
        FROM collections c FULL JOIN (
            SELECT source AS name, bool_or(simulated) AS simulated, count(*) AS held FROM batches
            WHERE stage = 'extract' AND state = 'held' GROUP BY 1
        ) b USING (name) LEFT JOIN (
            SELECT source AS name, {last_attempt("true")} AS attempt,
                max(created_at) FILTER ({SUCCEEDED}) AS read_at
            FROM batches WHERE stage = 'extract' GROUP BY 1
        ) USING (name) LEFT JOIN (
            SELECT collection AS name, count(*) AS captures, min(captured_at)::DATE AS first_day,
                max(captured_at)::DATE AS last_day FROM captures GROUP BY 1
        ) USING (name)
        LEFT JOIN (SELECT collection AS name, count(*) AS co_mentions FROM co_mentions GROUP BY 1)
            USING (name)
        ORDER BY name""",
    )
    return Panel("overview_collections.html", {"collections": rows}) if rows else None


def _extraction(request: Request, home: Home, batch: Row) -> Panel | None:
    return Panel("report_extract.html", {}) if batch["stage"] == "extract" else None


OVERVIEW_PANELS = (_collections,)
REPORT_PANELS = (_extraction,)
