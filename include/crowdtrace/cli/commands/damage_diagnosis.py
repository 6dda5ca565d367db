"""What `doctor` says of damaged files and of the clock."""

from collections.abc import Iterator
from typing import Literal

from crowdtrace.alerts.settings import AlertSettings
from crowdtrace.alerts.state import AlertState
from crowdtrace.core.damaged import list_damaged
from crowdtrace.core.errors import CrowdtraceError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.clock_errors import find_clock_error
from crowdtrace.pipeline.repair import recount, spent_today
from crowdtrace.store.connection import reading
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.ledger_database import check_ledger

_Finding = tuple[Literal["note", "problem"], str]


def diagnose_damage(home: Home) -> Iterator[_Finding]:
    try:
        yield from _diagnose(home)
    except StoreError as error:
        yield "problem", str(error)


def _diagnose(home: Home) -> Iterator[_Finding]:
    # Each of these sets aside what it finds damaged.
    check_ledger(home)
    Batch.readable(home)
    if home.settings_of(AlertSettings).alerts:
        with AlertState(home):
            pass
    for folder, reason in list_damaged(home).items():
        yield "note", f"Set aside in {folder}: {reason} Delete that folder once you have no use for it."
    try:
        Register(home)
    except CrowdtraceError as error:
        yield "problem", str(error)
    try:
        with reading(home, wait_seconds=10) as con:
            clock_error, spent = find_clock_error(con), spent_today(con)
    except StoreError:
        # The check of the store reports it.
        return
    if clock_error:
        remedy = "the next run" if clock_error.was_fast else "`crowdtrace maintain --trust-clock`"
        yield "problem", f"{clock_error}. Check the clock. If it is right, {remedy} sets those dates back."
    recount(home, spent)
    with Ledger(home) as ledger:
        capped = [source.name for source in home.settings.sources if source.requests_per_day is not None]
        waiting = [name for name in capped if ledger.is_uncounted(utc_now().date(), name)]
    for name in waiting:
        yield (
            "problem",
            f"{name}: today's requests were lost with the ledger, so it sends none until 00:00 UTC. To go on "
            "sooner, take out its `requests_per_day` for today.",
        )
