"""Entering today's requests again in a ledger that lacks them, so that losing it gives no fresh budget."""

import logging
from datetime import UTC, datetime, time

from crowdtrace.core.damaged import DAMAGED
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Ledger, Spending
from crowdtrace.store.ledger_database import ALL_SOURCES, check_ledger
from crowdtrace.store.sql import Connection

log = logging.getLogger(__name__)

# The stages whose requests count against the daily budget of the batch's source.
_BUDGETED = ("harvest", "crawl", "watch")


def spent_today(con: Connection) -> list[Spending]:
    query = """SELECT batch_id, source, run_id, stage = 'watch', decided_at, requests FROM batches
        WHERE decided_at::DATE = $today AND requests > 0 AND list_contains($stages, stage)"""
    rows = con.execute(query, {"today": utc_now().date(), "stages": _BUDGETED}).fetchall()
    return [Spending(*row) for row in rows]


def recount(home: Home, stored: list[Spending]) -> None:
    """Nothing records all the requests of an unsealed or damaged batch. Its source waits for the next day."""
    check_ledger(home)
    today = utc_now().date()
    known, unknown = list(stored), set()
    with Ledger(home) as ledger:
        was_lost = ledger.is_uncounted(today, ALL_SOURCES)
    for batch in Batch.unfinished(home) if was_lost else ():
        manifest, active_at = batch.manifest, batch.last_active_at()
        if manifest.stage in _BUDGETED and active_at >= datetime.combine(today, time(), UTC):
            if seal := batch.seal:
                identity = (batch.id, manifest.source, manifest.run_id, manifest.stage == "watch")
                known.append(Spending(*identity, active_at, seal.requests))
            elif batch.has_begun():
                unknown.add(manifest.source)
    if was_lost and any(any(home.path.glob(f"{DAMAGED}/{today:%Y%m%d}-*-{stage}-*")) for stage in _BUDGETED):
        unknown |= {source.name for source in home.settings.sources}
    with Ledger(home) as ledger, ledger.transaction():
        lacking = sum(ledger.top_up(today, spending) for spending in known)
        if was_lost:
            ledger.limit_uncounted(today, unknown)
    if lacking:
        log.warning("The ledger lacked %s of today. They are entered again.", counted(lacking, "request"))
