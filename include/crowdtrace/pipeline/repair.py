"""What every run puts right first: a ledger that lacks requests, damaged held batches, and a fast clock."""

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.clock_errors import correct_clock_error, find_clock_error
from crowdtrace.pipeline.recount import recount, spent_today
from crowdtrace.pipeline.stage import all_stages
from crowdtrace.store.connection import reading, writing
from crowdtrace.store.sql import Connection
from crowdtrace.store.tables import REPORT_TABLES

_REASON = "Its files were damaged, and are set aside."


def repair(home: Home, trust_clock: bool = False) -> None:
    if not home.store_file.exists():
        recount(home, [])
        return
    with reading(home) as con:
        clock_error, spent, held = find_clock_error(con), spent_today(con), _held_but_set_aside(con, home)
    recount(home, spent)
    _withdraw(home, held)
    if clock_error:
        correct_clock_error(home, clock_error, trust_clock)


def withdraw_damaged(home: Home) -> None:
    """Call this before anything is removed from `damaged`."""
    with reading(home) as con:
        held = _held_but_set_aside(con, home)
    _withdraw(home, held)


def _held_but_set_aside(con: Connection, home: Home) -> list[str]:
    held = [row[0] for row in con.execute("SELECT batch_id FROM batches WHERE state = 'held'").fetchall()]
    return [batch_id for batch_id in held if Batch(home, batch_id).is_set_aside()]


def _withdraw(home: Home, batch_ids: list[str]) -> None:
    """While a batch is held, no run repeats its work."""
    if not batch_ids:
        return
    chosen = "state = 'held' AND batch_id IN (SELECT unnest(?::VARCHAR[]))"
    with writing(home) as con:
        # A final rejection would count as an operator's ruling, so such a batch is forgotten instead.
        final = [stage.name for stage in all_stages().values() if stage.rejection_is_final]
        forgotten = f"SELECT batch_id FROM batches WHERE list_contains(?::VARCHAR[], stage) AND {chosen}"
        for table in ("quality_results", *REPORT_TABLES, "batches"):
            con.execute(f"DELETE FROM {table} WHERE batch_id IN ({forgotten})", [final, batch_ids])
        con.execute(
            f"""UPDATE batches SET state = 'rejected', decided_at = ?, decided_by = 'Crowdtrace', reason = ?
            WHERE {chosen}""",
            [utc_now(), _REASON, batch_ids],
        )
