"""How long a source has gone without a harvest, for the nightly check and the Overview."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import to_the_minute
from crowdtrace.maintenance.freshness import NAMED_ACCOUNTS, age_check, due_since
from crowdtrace.maintenance.settings import MaintenanceSettings
from crowdtrace.pipeline.checks import EMPTY_BATCHES
from crowdtrace.pipeline.results import CheckResult
from crowdtrace.store.sql import Connection, scalar


def last_harvest(con: Connection, source: Source, given: Sequence[str]) -> datetime | None:
    """When a harvest last read the feed of one of these accounts or, with none, a hashtag's timeline."""
    query = f"""SELECT max(observed_at) FROM internal.feed_walks
        SEMI JOIN {NAMED_ACCOUNTS} USING (platform, account_id) WHERE batch_id NOT IN {EMPTY_BATCHES}"""
    if by_tags := source.topics and not given:
        query = "SELECT max(observed_at) FROM internal.tag_walks WHERE source = ? AND problem IS NULL"
    last: datetime | None = scalar(
        con, query, [source.name] if by_tags else {"platform": source.platform, "given": given}
    )
    return last


def harvest_age(
    con: Connection, home: Home, source: Source, last: datetime | None, now: datetime
) -> timedelta | None:
    """How long the source has gone without a harvest, or None if none is due."""
    only_streamed = source.topics and source.stream and not (source.accounts or source.accounts_file)
    if only_streamed or not (source.harvest and now in source.window):
        return None
    return now - (last or max(due_since(con, home, source, "harvest"), source.window.since))


def _measure(
    con: Connection, home: Home, source: Source, given: list[str], now: datetime
) -> CheckResult | None:
    last = last_harvest(con, source, given)
    if (age := harvest_age(con, home, source, last, now)) is None:
        return None
    what = f"Time since the last harvest, at {to_the_minute(last)}" if last else "Time with no harvest at all"
    limit = home.settings_of(MaintenanceSettings).maintenance.stale_after_hours
    return age_check("harvest_age", source, what, age, limit)


FRESHNESS = (_measure,)
