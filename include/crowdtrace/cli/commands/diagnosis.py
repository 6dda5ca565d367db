"""What `doctor` looks at."""

from collections.abc import Iterator

from crowdtrace.alerts.send import DeliveryError, Destination, NeedsAirflowError
from crowdtrace.alerts.settings import Alert, AlertSettings
from crowdtrace.alerts.state import AlertState
from crowdtrace.cli.toolkit import Finding
from crowdtrace.core.damaged import list_damaged
from crowdtrace.core.errors import CrowdtraceError, InputError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.sources import diagnose_source
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.checks import check_thresholds
from crowdtrace.pipeline.clock_errors import find_clock_error
from crowdtrace.pipeline.repair import recount, spent_today
from crowdtrace.store.connection import reading
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.ledger import Ledger, check_ledger
from crowdtrace.store.schema import FORMAT_VERSION
from crowdtrace.store.sql import scalar


def diagnose(home: Home) -> Iterator[Finding]:
    try:
        yield from _diagnose_files_and_clock(home)
    except StoreError as error:
        yield "problem", str(error)
    check_thresholds(home)
    if home.settings.sources:
        yield "ok", f"The settings in {home.settings_file} are valid."
    else:
        yield "note", f"No source is set. `crowdtrace init` writes an example to {home.settings_file}."
    try:
        yield from _diagnose_store(home)
    except CrowdtraceError as error:
        yield "problem", str(error)
    for source in home.settings.sources:
        yield from diagnose_source(home, source)
    for alert in home.settings_of(AlertSettings).alerts:
        yield from _diagnose_alert(home, alert)


def _diagnose_alert(home: Home, alert: Alert) -> Iterator[Finding]:
    for name in alert.sources:
        try:
            home.source(name)
        except InputError as error:
            yield "problem", f"Alert {alert.name}: {error}"
    try:
        Destination(alert)
    except NeedsAirflowError as error:
        yield "note", f"Alert {alert.name} was not checked, as {error}."
    except DeliveryError as error:
        yield "problem", f"Alert {alert.name}: {error}."
    else:
        yield "ok", f"Alert {alert.name}: {alert.place} holds a URL. `crowdtrace alerts --test` tries it."


def _diagnose_store(home: Home) -> Iterator[Finding]:
    with reading(home, wait_seconds=10) as con:
        posts = scalar(con, "SELECT count(*) FROM posts")
        held = scalar(con, "SELECT count(*) FROM batches WHERE state = 'held'")
    yield "ok", f"The store has format {FORMAT_VERSION}, and holds {posts:,} posts."
    if held:
        yield "note", f"Batches held by the quality gate: {held}. See `crowdtrace batches list`."
    if staged := Batch.unfinished(home):
        yield (
            "note",
            f"Batches under way or cut off: {len(staged)}. A later run finishes those that were cut off.",
        )


def _diagnose_files_and_clock(home: Home) -> Iterator[Finding]:
    # Opening the ledger, the batches and the alerts' state sets aside those that are damaged.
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
