"""Playing a crawl through without requests: for the dry run, and to split a budget between sources."""

import math
from dataclasses import dataclass, field
from datetime import timedelta

from crowdtrace._time import utc_now
from crowdtrace._words import counted
from crowdtrace.posts._queue import Coverage, CrawlQueue, coverage_of
from crowdtrace.posts._ranking import Backlog
from crowdtrace.store._sql import Connection

# Until crawls have shown the real figure.
_ASSUMED_REQUESTS_PER_COMMENT = 0.5


@dataclass(frozen=True)
class Prospect:
    """A source's backlog, and what it may spend on it."""

    backlog: Backlog
    requests: float
    recrawl_requests: float
    # What a post's comments cost beyond listing them: their likes, and branches too deep for one reply.
    requests_per_comment: float


@dataclass
class Estimate:
    coverage: dict[str, Coverage]
    requests: float = 0
    fewest_requests: float = 0
    recrawl_requests: float = 0
    posts: set[tuple[str, str]] = field(default_factory=set)


def requests_per_comment(con: Connection, source: str) -> float:
    query = """
        SELECT sum(greatest(ceil(advertised / 100), 1)) FILTER (subject_id != post_id)
            / sum(fetched) FILTER (kind = 'comments' AND subject_id = post_id)
        FROM internal.listings SEMI JOIN (FROM source_accounts WHERE source = ?) USING (platform, account_id)
        HAVING sum(fetched) FILTER (kind = 'comments' AND subject_id = post_id) >= 20
    """
    measured = con.execute(query, [source]).fetchone()
    return (measured[0] or 0) if measured else _ASSUMED_REQUESTS_PER_COMMENT


def estimate(prospects: list[Prospect], run_requests: float) -> dict[str, Estimate]:
    by_name = {prospect.backlog.source.name: prospect for prospect in prospects}
    estimates = {name: Estimate(coverage_of(prospect.backlog)) for name, prospect in by_name.items()}
    for recrawl in (True, False):
        queue = CrawlQueue()
        for name, prospect in by_name.items():
            queue.add(prospect.backlog.lanes(recrawl), estimates[name].coverage)
        while run_requests >= 1 and (work := queue.next()):
            prospect, spent = by_name[work.source.name], estimates[work.source.name]
            cap = prospect.recrawl_requests if recrawl else prospect.requests
            left = min(cap - spent.requests, run_requests)
            if left < 1 or not (granted := queue.grant(work, left, cap)):
                continue
            # A slice is played as the post's whole turn; the real crawl may come back to it.
            expected = work.cost + prospect.requests_per_comment * work.unseen_comments
            taken = min(expected, granted, left)
            rest = work.interactions - work.credited
            queue.credit(work, work.credited + rest * (min(taken / work.cost, 1) if work.cost else 1))
            spent.requests += taken
            spent.recrawl_requests += taken if recrawl else 0
            spent.fewest_requests += min(work.cost, taken)
            spent.posts.add((work.post.account_id, work.post.post_id))
            run_requests -= taken
    return estimates


def describe_dry_run(prospect: Prospect, this_run: Estimate, requests_per_run: float, pace: float) -> str:
    backlog, source = prospect.backlog, prospect.backlog.source
    unlimited = Prospect(
        backlog, math.inf, math.inf if source.recrawl_share else 0, prospect.requests_per_comment
    )
    whole = estimate([unlimited], math.inf)[source.name]
    before, after = coverage_of(backlog), this_run.coverage
    names = dict(backlog.accounts.select("account_id", "name").iter_rows())
    width = max(map(len, names.values()))
    goal = f"{source.coverage:.0%} coverage" if source.coverage is not None else "everything outstanding"
    per_day = min(requests_per_run, pace * 86400)
    if source.requests_per_day is not None:
        per_day = min(per_day, source.requests_per_day - (source.watch_requests_per_day or 0) * source.watch)
    later = (
        (whole.requests - this_run.requests, int(per_day)),
        (whole.recrawl_requests - this_run.recrawl_requests, int(per_day * source.recrawl_share)),
    )
    days = max((left / daily if daily else math.inf for left, daily in later if left > 0.5), default=0)
    if not days:
        finish = f"on {utc_now() + timedelta(seconds=whole.requests / pace):%Y-%m-%d}, with this run"
    elif days > 36500:
        finish = "never, on this budget"
    else:
        day = utc_now() + timedelta(days=math.ceil(days))
        finish = f"on {day:%Y-%m-%d}, with one run a day of up to {per_day:,.0f} requests"
    return "\n".join(
        [
            f"{source.name}{' (simulated)' if source.simulated else ''}, ranked by {source.rank_by}",
            f"  This run: {_describe_cost(this_run)}, in about {this_run.requests / pace / 60:,.1f} minutes.",
            "  Expected coverage of likes and comments:",
            *(
                f"    {name:<{width}}  {before[account].share:6.1%} -> {after[account].share:6.1%}"
                if before[account].interactions
                else f"    {name:<{width}}  nothing to crawl"
                for account, name in names.items()
            ),
            f"  To reach {goal}: {_describe_cost(whole)}.",
            f"  Finishes {finish}.",
        ]
    )


def _describe_cost(cost: Estimate) -> str:
    requests = f"about {cost.requests:,.0f} requests (at least {cost.fewest_requests:,.0f})"
    return f"{counted(len(cost.posts), 'post')}, {requests}"
