"""What the Overview shows of the watch, and a batch's report of its verdicts."""

from datetime import timedelta

from fastapi import Request
from pydantic import PositiveInt

from crowdtrace.core.errors import DamagedBatchError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions.pages.archive import with_posts
from crowdtrace.features.deletions.pages.evidence import open_evidence
from crowdtrace.features.deletions.pages.scope import ACCOUNT
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.context import Parameters
from crowdtrace.web.toolkit.paging import Row, read_page
from crowdtrace.web.toolkit.render import Panel

_GAP_DAYS = 7


def _watch(con: Connection, home: Home) -> Panel | None:
    """The sources that have watched accounts, then those that wait for their first round."""
    now = utc_now()
    rows = records(
        con,
        f"""SELECT source, count(*) AS accounts, max(polled_at) AS polled_at, bool_or(simulated) AS simulated,
            count(*) FILTER (in_gap) AS in_gap, coalesce(sum(gap_hours), 0) AS gap_hours,
            coalesce(sum(deleted), 0) AS deleted, coalesce(sum(presumed), 0) AS presumed,
            coalesce(sum(held), 0) AS held
        FROM watched_accounts LEFT JOIN (SELECT batch_id, simulated FROM batches) USING (batch_id)
        LEFT JOIN (
            SELECT {ACCOUNT}, bool_or(ended_at IS NULL) AS in_gap,
                sum(greatest(epoch(coalesce(ended_at, $now)) - epoch(greatest(started_at, $since)), 0)) / 3600
                    AS gap_hours
            FROM watch_gaps GROUP BY ALL
        ) USING ({ACCOUNT})
        LEFT JOIN (
            SELECT {ACCOUNT}, count(*) AS deleted, count(*) FILTER (certainty = 'presumed') AS presumed
            FROM deletions WHERE restored_at IS NULL GROUP BY ALL
        ) USING ({ACCOUNT})
        LEFT JOIN (SELECT {ACCOUNT}, count(*) AS held FROM suspects WHERE state = 'held' GROUP BY ALL)
            USING ({ACCOUNT})
        WHERE watched_until IS NULL GROUP BY source ORDER BY source""",
        {"now": now, "since": now - timedelta(days=_GAP_DAYS)},
    )
    begun = {row["source"].casefold() for row in rows}
    rows += [
        {"source": source.name, "simulated": source.simulated, "accounts": 0}
        for source in home.settings.sources
        if source.watch and source.name.casefold() not in begun
    ]
    return Panel("overview_watch.html", {"sources": rows, "gap_days": _GAP_DAYS}) if rows else None


class _VerdictsView(Parameters):
    verdicts_page: PositiveInt = 1
    reveal: bool = False


def _verdicts(request: Request, home: Home, batch: Row) -> Panel | None:
    """Read from the batch's own folder, as the store has none of its verdicts while it is held."""
    if batch["stage"] != "verdicts":
        return None
    staged, view = Batch(home, batch["batch_id"]), _VerdictsView.from_request(request)
    if not staged.plan_file("losses").exists():
        return None
    try:
        staged.verify()
    except DamagedBatchError:
        return None
    with staged.connect() as con:
        order = "first_missing_at, account_id, post_id, episode"
        listed = read_page(con, "FROM verdicts", order, {}, view.verdicts_page, 15)
        kinds = records(
            con,
            """SELECT cause, certainty, count(*) AS posts FROM verdicts WHERE original_id IS NULL
            GROUP BY ALL ORDER BY posts DESC, cause, certainty""",
        )
        # Per account, or for the source, how many posts were missing, with a verdict or still without.
        losses = records(con, "FROM planned_losses")
    with reading(home) as con:
        listed.rows = open_evidence(con, with_posts(con, listed.rows, view.reveal), view.reveal)
    return Panel("report_verdicts.html", {"listed": listed, "kinds": kinds, "losses": losses})


OVERVIEW_PANELS = (_watch,)
REPORT_PANELS = (_verdicts,)
