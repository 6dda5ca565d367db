"""One source's dry run, with the coverage that other budgets would buy. It sends no request."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.crawl_plan import (
    Estimate,
    caveats_of,
    describe_rehearsal,
    divide_budget,
    estimate,
    estimate_all,
    rehearse,
)
from crowdtrace.features.posts.options import CrawlOptions
from crowdtrace.features.posts.queue import coverage_of
from crowdtrace.features.posts.run import PlatformRun, RunOptions

# The budgets on the curve, as shares of what everything costs. Each is a dry run of its own, since a crawl
# passes over posts that it cannot afford, so a large backlog gets fewer.
_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1)
_FEW_SHARES, _LARGE_POSTS = (0.02, 0.05, 0.1, 0.2, 0.5, 1), 20_000


class Outlook(NamedTuple):
    requests: int
    posts: int
    # Of all the accounts' likes and comments together. None if they have none.
    coverage: float | None


@dataclass(frozen=True)
class Forecast:
    now: Outlook
    this_run: Outlook
    # To reach the coverage target, or else to crawl all that is outstanding.
    everything: Outlook
    # For each budget, what one run would reach if the source had no daily cap.
    curve: dict[int, Outlook]
    # As `crawl --dry-run` prints it.
    report: str
    caveats: list[str]


def forecast_crawl(home: Home, options: CrawlOptions) -> Forecast | None:
    """For the source that the options name. None until one of its accounts is harvested."""
    asked = RunOptions(**{**dict(options), "dry_run": True})
    run = PlatformRun(id="dry run", kind="crawl", started_at=utc_now(), options=asked)
    [budget], estimates = rehearse(home, run)
    backlog, name = budget.backlog, budget.backlog.source.name
    if backlog.accounts.is_empty():
        return None
    now, everything = _outlook(Estimate(coverage_of(backlog))), _outlook(estimate_all(budget))
    curve = {0: now}
    for share in _FEW_SHARES if backlog.posts.height > _LARGE_POSTS else _SHARES:
        if (requests := math.ceil(share * everything.requests)) not in curve:
            tried = divide_budget(backlog, requests, requests, budget.requests_per_comment)
            curve[requests] = _outlook(estimate([tried], requests)[name])
    report = describe_rehearsal(home, run, [budget], estimates)
    caveats = list(caveats_of(home, run, backlog.source))
    return Forecast(now, _outlook(estimates[name]), everything, curve, report, caveats)


def _outlook(estimated: Estimate) -> Outlook:
    accounts = estimated.coverage.values()
    interactions = sum(account.interactions for account in accounts)
    share = sum(account.covered for account in accounts) / interactions if interactions else None
    return Outlook(math.ceil(round(estimated.requests, 6)), len(estimated.posts), share)
