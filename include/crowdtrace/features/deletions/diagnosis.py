"""Whether the watch works for a source: the probes of `doctor`, and the nightly check for gaps."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from crowdtrace.cli.toolkit import Finding
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import counted, to_the_minute
from crowdtrace.features.deletions.stream.probes import try_streams
from crowdtrace.maintenance.freshness import NAMED_ACCOUNTS, age_check, due_since
from crowdtrace.maintenance.settings import MaintenanceSettings
from crowdtrace.net.errors import FetchError
from crowdtrace.net.websocket import StreamClient
from crowdtrace.pipeline.results import CheckResult
from crowdtrace.platforms.lookup import NoControlError
from crowdtrace.platforms.protocol import Connector
from crowdtrace.platforms.registry import LOOKUPS
from crowdtrace.store.sql import Connection, records, scalar

# The check runs daily, so it sees each gap that closed between two runs.
_LOOK_BACK = timedelta(hours=24)
# A gap while an account was deactivated or suspended is left out, as the user cannot mend it.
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
) SEMI JOIN {NAMED_ACCOUNTS} USING (platform, account_id)
ORDER BY coalesce(ended_at, $now) - started_at DESC LIMIT 1
"""


async def _try_streams(connector: Connector, account_id: str | None) -> AsyncIterator[Finding]:
    async with StreamClient.beside(connector.client) as client:
        async for finding in try_streams(client, connector.source, account_id):
            yield finding


async def _try_calls(connector: Connector, account_id: str | None) -> AsyncIterator[Finding]:
    """Try each kind of call that verdicts need."""
    if not (connector.source.watch and account_id):
        return
    lookup = LOOKUPS[connector.source.platform](connector)
    for probe in lookup.probes(account_id):
        call = f"For the watch, {probe.name}"
        try:
            await probe.call()
        except NoControlError as error:
            yield "note", f"{call} was not tried, as {error}."
        except FetchError as error:
            consequence = probe.instead or "Verdicts that need it stay open, or are only presumed"
            yield "note" if probe.instead else "problem", f"{call} failed: {error}. {consequence}."
        else:
            yield "ok", f"{call} answers."


def _measure(
    con: Connection, home: Home, source: Source, given: list[str], now: datetime
) -> CheckResult | None:
    if not source.watch or (source.topics and not given):
        return None
    what, length = _longest_gap(con, home, source, {"platform": source.platform, "given": given}, now)
    limit = home.settings_of(MaintenanceSettings).maintenance.longest_gap_hours
    return age_check("watch_gap", source, what, length, limit)


def _measure_topics(
    con: Connection, home: Home, source: Source, given: list[str], now: datetime
) -> CheckResult | None:
    """No poll takes over from the stream of a topic, so a failure there must not pass with a warning."""
    if not (source.watch and source.topics and source.stream):
        return None
    query = "SELECT max(ended_at) FROM internal.stream_spans WHERE source = ? AND kind = 'topics'"
    read_to = scalar(con, query, [source.name]) or due_since(con, home, source, "stream")
    limit = home.settings_of(MaintenanceSettings).maintenance.longest_gap_hours
    return age_check(
        "topics_behind", source, "Time by which its topics' stream is behind", now - read_to, limit
    )


def _longest_gap(
    con: Connection, home: Home, source: Source, named: dict[str, Any], now: datetime
) -> tuple[str, timedelta]:
    watched = f"SELECT count(*) FROM watched_accounts SEMI JOIN {NAMED_ACCOUNTS} USING (platform, account_id)"
    watched += " WHERE watched_until IS NULL"
    if not scalar(con, watched, named):
        return "Time with no poll at all", now - due_since(con, home, source, "watch")
    for gap in records(con, _GAPS, {**named, "now": now, "since": now - _LOOK_BACK}):
        end = f"to {to_the_minute(gap['ended_at'])}" if gap["ended_at"] else "until now"
        span = f"from {to_the_minute(gap['started_at'])} {end} ({gap['reason']})"
        length = (gap["ended_at"] or now) - gap["started_at"]
        return f"Longest gap in the watch of {counted(gap['accounts'], 'account')}, {span}", length
    return "Longest gap in the watch", timedelta()


SOURCE_PROBES = (_try_calls, _try_streams)
FRESHNESS = (_measure, _measure_topics)
