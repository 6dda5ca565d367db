"""How many requests one round may plan for, so that the hour's and the day's budgets are spent evenly."""

import logging
import math
from dataclasses import dataclass

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.features.deletions.checker import REQUESTS_PER_GROUP, REQUESTS_PER_SUSPECT
from crowdtrace.features.deletions.schedule import ROUND_SECONDS
from crowdtrace.features.posts.job import allowance_for
from crowdtrace.features.posts.run import PlatformRun
from crowdtrace.pipeline.recovery import is_command
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.store.ledger import Ledger

log = logging.getLogger(__name__)

_DEFAULT_REQUESTS_PER_HOUR = 3000


@dataclass(frozen=True)
class Budget:
    per_hour: float
    this_round: float


def budget_for(home: Home, run: PlatformRun, source: Source) -> Budget:
    now, per_day = run.started_at, source.watch_requests_per_day
    if per_day is not None:
        # Watched sources that share a daily budget each plan for an even part of it.
        per_day //= 1 + sum(
            s.watch for s in home.settings.sharing_budget(source.name) if s.name != source.name
        )
    hourly = source.watch_requests_per_hour or _DEFAULT_REQUESTS_PER_HOUR
    per_hour = hourly if per_day is None else min(hourly, per_day / 24)
    pages = math.ceil(source.watch_posts / CONNECTORS[source.platform].posts_per_page)
    least = pages + REQUESTS_PER_GROUP + REQUESTS_PER_SUSPECT
    if hourly < least:
        log.warning(
            "%s: a poll and its lookups can take %d requests. Raise `watch_requests_per_hour`, or lower "
            "`watch_posts`.",
            source.name,
            least,
        )
    with Ledger(home) as ledger:
        allowance = allowance_for(ledger, run, source)
        limits = [allowance.left(now.timestamp())]
        if not limits[0]:
            log.warning("%s: %s is spent.", source.name, allowance.describe_cap(now.timestamp()))
        this_hour, today = (
            ledger.spent_of_reserve(now.date(), source.name, hour) for hour in (now.hour, None)
        )
    if not run.options.poll_all:
        # Nothing says when a command comes again, so it plans for an hour.
        lasts = 3600 if is_command(run.id) else ROUND_SECONDS
        limits.append((hourly - this_hour) / math.ceil((60 - now.minute) * 60 / lasts))
        if per_day is not None:
            # What earlier rounds left over adds up until it pays for a poll, but makes no burst.
            earned = per_day * (now.timestamp() % 86400 + lasts) / 86400 - today
            limits += [earned, max(2 * per_day * lasts / 86400, least)]
    return Budget(per_hour, max(min(limits), 0))
