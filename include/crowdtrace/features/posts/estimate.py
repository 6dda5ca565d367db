"""Playing a crawl through without requests: for the dry run, and to split a budget between sources."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.audit_sample import audit_requests, drawing_order
from crowdtrace.features.posts.queue import Coverage, CrawlQueue, coverage_of, describe_unlisted
from crowdtrace.features.posts.ranking import Backlog
from crowdtrace.store.sql import Connection

# Until crawls have shown the real figure.
ASSUMED_REQUESTS_PER_COMMENT = 0.5


@dataclass(frozen=True)
class CrawlBudget:
    """A source's backlog, and what it may spend on it."""

    backlog: Backlog
    requests: float
    recrawl_requests: float
    # None where there is no budget to take a share of.
    audit_requests: int | None
    # What a post's comments cost beyond listing them: their likes, and branches too deep for one reply.
    requests_per_comment: float


@dataclass
class Estimate:
    coverage: dict[str, Coverage]
    requests: float = 0
    fewest_requests: float = 0
    by_phase: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    posts: set[tuple[str, str]] = field(default_factory=set)


def requests_per_comment(con: Connection, source: str) -> float:
    query = """
        SELECT sum(greatest(ceil(advertised / 100), 1)) FILTER (subject_id != post_id)
            / sum(fetched) FILTER (kind = 'comments' AND subject_id = post_id)
        FROM internal.listings SEMI JOIN (FROM source_accounts WHERE source = ?) USING (platform, account_id)
        HAVING sum(fetched) FILTER (kind = 'comments' AND subject_id = post_id) >= 20
    """
    measured = con.execute(query, [source]).fetchone()
    return (measured[0] or 0) if measured else ASSUMED_REQUESTS_PER_COMMENT


def estimate(budgets: list[CrawlBudget], run_requests: float) -> dict[str, Estimate]:
    by_name = {budget.backlog.source.name: budget for budget in budgets}
    estimates = {name: Estimate(coverage_of(budget.backlog)) for name, budget in by_name.items()}
    kept = {
        name: min(p.audit_requests or 0, drawing_order(p.backlog.audit).height) for name, p in by_name.items()
    }
    for phase in ("recrawl", "ranked", "audit"):
        queue, caps = CrawlQueue(), {}
        for name, budget in by_name.items():
            backlog, spent = budget.backlog, estimates[name]
            if phase == "audit":
                queue.add([backlog.audit_posts()], spent.coverage)
                part = audit_requests(budget.audit_requests, backlog.source.audit_share, spent.requests)
                caps[name] = min(spent.requests + part, budget.requests)
            else:
                queue.add(backlog.ranked_posts(phase == "recrawl"), spent.coverage)
                caps[name] = budget.requests - kept[name]
                if phase == "recrawl":
                    caps[name] = min(caps[name], budget.recrawl_requests)
        reserve = 0 if phase == "audit" else sum(kept.values())
        while run_requests - reserve >= 1 and (work := queue.next()):
            name = work.source.name
            spent = estimates[name]
            left = min(caps[name] - spent.requests, run_requests - reserve)
            if left < 1 or work.post.key in spent.posts:
                continue
            if not (granted := queue.grant(work, left, caps[name])):
                continue
            # A slice is played as the post's whole turn; the real crawl may come back to it.
            expected = work.cost + (
                0 if work.audit else by_name[name].requests_per_comment * work.unseen_comments
            )
            taken = min(expected, granted, left)
            rest = work.interactions - work.credited - work.credited_unlisted
            rest = min(rest, work.post.comment_count or 0) if work.audit else rest
            gain = rest * (min(taken / work.cost, 1) if work.cost else 1)
            queue.credit(work, work.credited + gain, work.credited_unlisted)
            spent.requests += taken
            spent.by_phase[phase] += taken
            spent.fewest_requests += min(work.cost, taken)
            spent.posts.add(work.post.key)
            run_requests -= taken
    return estimates


def describe_dry_run(budget: CrawlBudget, this_run: Estimate, requests_per_run: float, pace: float) -> str:
    backlog, source = budget.backlog, budget.backlog.source
    unlimited = CrawlBudget(
        backlog, math.inf, math.inf if source.recrawl_share else 0, None, budget.requests_per_comment
    )
    whole = estimate([unlimited], math.inf)[source.name]
    audit = this_run.by_phase["audit"]
    before, after = coverage_of(backlog), this_run.coverage
    unlisted = sum(account.unlisted for account in before.values())
    names = dict(backlog.accounts.select("account_id", "name").iter_rows())
    width = max(map(len, names.values()))
    goal = f"{source.coverage:.0%} coverage" if source.coverage is not None else "everything outstanding"
    per_day = min(requests_per_run, pace * 86400)
    if source.requests_per_day is not None:
        per_day = min(per_day, source.requests_per_day - (source.watch_requests_per_day or 0) * source.watch)
    later = (
        (whole.requests - this_run.requests, int(per_day)),
        (whole.by_phase["recrawl"] - this_run.by_phase["recrawl"], int(per_day * source.recrawl_share)),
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
            *([f"  Of these, the audit sample takes about {audit:,.0f}."] if audit else []),
            "  Expected coverage of likes and comments:",
            *(
                f"    {name:<{width}}  {before[account].share:6.1%} -> {after[account].share:6.1%}"
                if before[account].interactions
                else f"    {name:<{width}}  nothing to crawl"
                for account, name in names.items()
            ),
            *([f"  {describe_unlisted(unlisted)}"] if unlisted else []),
            f"  To reach {goal}: {_describe_cost(whole)}.",
            f"  Finishes {finish}.",
        ]
    )


def _describe_cost(cost: Estimate) -> str:
    requests = f"about {cost.requests:,.0f} requests (at least {cost.fewest_requests:,.0f})"
    return f"{counted(len(cost.posts), 'post')}, {requests}"
