"""Whether each source is still being collected. Audits cannot tell, as a stopped source makes no batches.

Each of a feature's FRESHNESS measures returns an `age_check` for a source, or None if it does not apply.
"""

from datetime import UTC, datetime, timedelta

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.check import describe
from crowdtrace.pipeline.results import CheckResult
from crowdtrace.platforms.accounts import named_by
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, scalar

# SQL for the accounts that a source names, with the parameters $platform and $given.
NAMED_ACCOUNTS = """(
    SELECT platform, account_id FROM source_accounts
    WHERE platform = $platform AND given_as IN (SELECT unnest($given))
)"""


class StaleError(CrowdtraceError):
    """A source has not been collected for too long."""


def check_freshness(home: Home, now: datetime | None = None) -> list[CheckResult]:
    """Return the checks if all of them pass."""
    from crowdtrace.pipeline.expectations import judge

    now = now or utc_now()
    sources = [(source, named_by(source, home)) for source in home.settings.sources]
    with reading(home) as con:
        measured = [
            check
            for source, named in sources
            if (given := named.with_members(con)) or named.lists or source.topics
            for measure in offered("FRESHNESS")
            if (check := measure(con, home, source, given, now))
        ]
    results = judge(measured) if measured else []
    if failed := [result for result in results if not result.passed]:
        lines = "".join(f"\n  - {describe(result)}" for result in failed)
        raise StaleError(f"Not all sources are fresh:{lines}\n`crowdtrace doctor` tries each source.")
    return results


def due_since(con: Connection, home: Home, source: Source, stage: str) -> datetime:
    """For a source that was never collected: its first try, or else the last change to the settings."""
    query = "SELECT min(created_at) FROM batches WHERE stage = ? AND source = ?"
    tried_at: datetime | None = scalar(con, query, [stage, source.name])
    files = (home.settings_file, *home.path.glob("sources/*.yaml"))
    return tried_at or datetime.fromtimestamp(max(f.stat().st_mtime for f in files if f.exists()), UTC)


def age_check(name: str, source: Source, what: str, age: timedelta, most_hours: float) -> CheckResult:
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
