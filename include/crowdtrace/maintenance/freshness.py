"""Whether each source is still being collected. A batch's own audit cannot tell: no batch, no audit."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.maintenance.settings import MaintenanceSettings
from crowdtrace.pipeline.batch import CheckResult
from crowdtrace.pipeline.check import describe
from crowdtrace.pipeline.checks import EMPTY_BATCHES
from crowdtrace.platforms.accounts import accounts_of
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, records, scalar

# The check runs daily, so it sees each gap that closed between two runs.
_LOOK_BACK = timedelta(hours=24)
_NAMED = """(
    SELECT platform, account_id FROM source_accounts
    WHERE platform = $platform AND given_as IN (SELECT unnest($given))
)"""
# An account that is away is an event of its own, and nothing that the user could mend.
_GAPS = f"""
SELECT started_at, ended_at, reason, count(DISTINCT account_id) OVER () AS accounts FROM (
    SELECT platform, account_id, started_at, ended_at, reason FROM internal.closed_gaps g
    WHERE ended_at > $since AND NOT EXISTS (
        FROM account_events e WHERE (e.platform, e.account_id) = (g.platform, g.account_id)
            AND e.observed_at BETWEEN started_at AND ended_at)
    UNION ALL
    SELECT platform, account_id, coalesce(polled_at, watched_since), NULL,
        coalesce(problem, 'the watch is not running, or its budget is spent')
    FROM watched_accounts WHERE state = 'active' AND (problem IS NOT NULL OR due_by < $now)
) SEMI JOIN {_NAMED} USING (platform, account_id)
ORDER BY coalesce(ended_at, $now) - started_at DESC LIMIT 1
"""


class StaleError(CrowdtraceError):
    """A source has not been collected for too long."""


def check_freshness(home: Home, now: datetime | None = None) -> list[CheckResult]:
    """Return the checks if all of them pass."""
    from crowdtrace.pipeline.expectations import judge

    now = now or utc_now()
    with reading(home) as con:
        measured = [check for source in home.settings.sources for check in _measure(con, home, source, now)]
    results = judge(measured) if measured else []
    if failed := [result for result in results if not result.passed]:
        lines = "".join(f"\n  - {describe(result)}" for result in failed)
        raise StaleError(f"Not all sources are fresh:{lines}\n`crowdtrace doctor` tries each source.")
    return results


def last_harvest(con: Connection, source: Source, given: Sequence[str]) -> datetime | None:
    """When a harvest last read the feed of one of these accounts. A failed attempt does not change it."""
    query = f"""SELECT max(observed_at) FROM internal.feed_walks
        SEMI JOIN {_NAMED} USING (platform, account_id) WHERE batch_id NOT IN {EMPTY_BATCHES}"""
    last: datetime | None = scalar(con, query, {"platform": source.platform, "given": given})
    return last


def harvest_age(
    con: Connection, home: Home, source: Source, last: datetime | None, now: datetime
) -> timedelta | None:
    """How long the source has gone without a harvest, or None if none is due."""
    if not (source.harvest and now in source.window):
        return None
    return now - (last or max(_due_since(con, home, source, "harvest"), source.window.since))


def _measure(con: Connection, home: Home, source: Source, now: datetime) -> Iterator[CheckResult]:
    named = {"platform": source.platform, "given": accounts_of(source, home)}
    if not named["given"]:
        return
    limits = home.settings_of(MaintenanceSettings).maintenance
    last = last_harvest(con, source, named["given"])
    if (age := harvest_age(con, home, source, last, now)) is not None:
        what = f"Time since the last harvest, at {_minute(last)}" if last else "Time with no harvest at all"
        yield _check("harvest_age", source, what, age, limits.stale_after_hours)
    if source.watch:
        yield _check(
            "watch_gap", source, *_longest_gap(con, home, source, named, now), limits.longest_gap_hours
        )


def _longest_gap(
    con: Connection, home: Home, source: Source, named: dict[str, Any], now: datetime
) -> tuple[str, timedelta]:
    watched = f"SELECT count(*) FROM watched_accounts SEMI JOIN {_NAMED} USING (platform, account_id)"
    watched += " WHERE watched_until IS NULL"
    if not scalar(con, watched, named):
        return "Time with no poll at all", now - _due_since(con, home, source, "watch")
    for gap in records(con, _GAPS, {**named, "now": now, "since": now - _LOOK_BACK}):
        end = f"to {_minute(gap['ended_at'])}" if gap["ended_at"] else "until now"
        span = f"from {_minute(gap['started_at'])} {end} ({gap['reason']})"
        length = (gap["ended_at"] or now) - gap["started_at"]
        return f"Longest gap in the watch of {counted(gap['accounts'], 'account')}, {span}", length
    return "Longest gap in the watch", timedelta()


def _due_since(con: Connection, home: Home, source: Source, stage: str) -> datetime:
    """For a source that was never collected: its first try, or else the last change to the settings."""
    query = "SELECT min(created_at) FROM batches WHERE stage = ? AND source = ?"
    tried_at: datetime | None = scalar(con, query, [stage, source.name])
    files = (home.settings_file, *home.path.glob("sources/*.yaml"))
    return tried_at or datetime.fromtimestamp(max(f.stat().st_mtime for f in files if f.exists()), UTC)


def _check(name: str, source: Source, what: str, age: timedelta, most_hours: float) -> CheckResult:
    return CheckResult(
        check_name=f"{name} of {source.name}",
        description=f"{source.name}{' (simulated)' if source.simulated else ''}: {what}",
        severity="blocking",
        observed=max(age / timedelta(hours=1), 0),
        bound="at most",
        threshold=most_hours,
        unit="hours",
        passed=False,
    )


def _minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
