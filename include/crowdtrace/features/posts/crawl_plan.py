"""Planning a crawl: each source's ranked backlog, and its part of the budget."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import AwareDatetime

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import first_few
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.estimate import CrawlBudget, describe_dry_run, estimate, requests_per_comment
from crowdtrace.features.posts.harvest_plan import awaiting_harvest
from crowdtrace.features.posts.job import Job, requests_left
from crowdtrace.features.posts.ranking import read_backlog
from crowdtrace.features.posts.run import PlatformRun, sources_of
from crowdtrace.pipeline.stage import Plan
from crowdtrace.platforms.accounts import accounts_of
from crowdtrace.platforms.registry import client_config_for
from crowdtrace.store.connection import reading
from crowdtrace.store.ledger import Ledger

log = logging.getLogger(__name__)


class CrawlJob(Job):
    # The store was read after this, so work that was published by then is not in the backlog.
    planned_at: AwareDatetime
    # A post that costs more than this can only be crawled in parts. Null stands for no limit.
    single_run_requests: int | None
    recrawl_requests: int | None
    audit_requests: int | None


def plan_crawl(plan: Plan[Any], run: PlatformRun) -> None:
    """One batch per source that has something to crawl and something to spend."""
    home, planned_at = plan.home, utc_now()
    sources = [source for source in sources_of(home, run) if not plan.has(source.name)]
    budgets = []
    for budget in _budgets(home, run, sources):
        if budget.backlog.posts.is_empty():
            source = budget.backlog.source
            log.info("%s: no post older than %g hours is left to crawl.", source.name, source.min_age_hours)
        elif budget.recrawl_requests < 1 and budget.backlog.posts["recrawl"].all():
            name = budget.backlog.source.name
            log.info(
                "%s: only recrawls are left, and `recrawl_share` of this budget is no whole request.", name
            )
        elif budget.requests:
            budgets.append(budget)
    parts = _split_budget(budgets, _run_requests_left(home, run))
    for name, part in _split_daily_budgets(budgets).items():
        parts[name] = min(part, parts.get(name, part))
    for budget in budgets:
        backlog = budget.backlog
        job = CrawlJob(
            **Job.fields_for(home, run, backlog.source),
            planned_at=planned_at,
            requests=parts.get(backlog.source.name),
            single_run_requests=_finite(budget.requests - (budget.audit_requests or 0)),
            audit_requests=budget.audit_requests,
            recrawl_requests=_finite(budget.recrawl_requests),
        )
        with job.planning(plan) as batch:
            backlog.save(batch)


def dry_run(home: Home, run: PlatformRun) -> str:
    """What the crawl would cost and reach, from the counts in the store. It sends no request."""
    sources = sources_of(home, run)
    budgets = _budgets(home, run, sources)
    parts = _split_daily_budgets(budgets)

    def within_limits(budget: CrawlBudget) -> CrawlBudget:
        source = budget.backlog.source
        part = parts.get(source.name, math.inf)
        return replace(budget, requests=min(budget.requests, part, _in_time(home, run, source)))

    budgets = list(map(within_limits, budgets))
    estimates = estimate(budgets, _run_requests_left(home, run))
    lines = ["Dry run: no request was sent."]
    for budget in budgets:
        source = budget.backlog.source
        if budget.backlog.accounts.is_empty():
            lines.append(f"{source.name} has no harvested account, so its cost is unknown. Harvest it first.")
            continue
        per_run = min(
            _in_time(home, run, source), math.inf if run.options.requests is None else run.options.requests
        )
        per_run = min(per_run, _part_of_a_day(home, source, budgets))
        pace = client_config_for(source, home.settings).requests_per_second
        lines += [
            describe_dry_run(budget, estimates[source.name], per_run, pace),
            *_caveats(home, run, source),
        ]
    return "\n".join(lines)


def _caveats(home: Home, run: PlatformRun, source: Source) -> Iterator[str]:
    given = accounts_of(source, home)
    with reading(home) as con:
        stale = awaiting_harvest(con, run, source, given)
        query = "SELECT batch_id FROM batches WHERE (stage, source, state) = ('crawl', ?, 'held')"
        held = [row[0] for row in con.execute(query, [source.name]).fetchall()]
    if stale:
        named = ", ".join(stale[:5]) + (f" and {len(stale) - 5:,} more" if len(stale) > 5 else "")
        yield f"  Not counted: harvesting {named}, and the posts that it finds. Harvest first to know."
    others = [other.name for other in home.settings.sharing_budget(source.name) if other.name != source.name]
    if others and source.requests_per_day is not None:
        yield f"  It shares its {source.requests_per_day:,} requests a day with {first_few(others, ', ')}."
    if held:
        yield f"  The posts in {', '.join(held)} are counted, but wait until you release or reject it."


def _in_time(home: Home, run: PlatformRun, source: Source) -> float:
    """The requests that fit before the deadline."""
    minutes = run.options.minutes
    return (
        minutes * 60 * client_config_for(source, home.settings).requests_per_second if minutes else math.inf
    )


def _budgets(home: Home, run: PlatformRun, sources: list[Source]) -> list[CrawlBudget]:
    budgets = []
    for source in sources:
        given = accounts_of(source, home)
        with reading(home) as con:
            backlog = read_backlog(con, source, given, run.window(source))
            per_comment = requests_per_comment(con, source.name)
        requests = requests_left(home, run, source)
        own_part = min(
            requests, min(_run_requests_left(home, run), _in_time(home, run, source)) / len(sources)
        )
        recrawls = source.recrawl_share * own_part if source.recrawl_share else 0
        audit = _finite(round(source.audit_share * own_part, 6)) if source.audit_share else 0
        budgets.append(CrawlBudget(backlog, requests, recrawls, audit, per_comment))
    return budgets


def _split_budget(budgets: list[CrawlBudget], run_requests: float) -> dict[str, int]:
    """Give each source what an even rise of all accounts needs. Any surplus is open to all."""
    if len(budgets) < 2 or run_requests == math.inf:
        return {}
    estimates = estimate(budgets, run_requests)
    surplus = run_requests - sum(part.requests for part in estimates.values())
    return {name: math.ceil(part.requests + surplus) for name, part in estimates.items()}


def _split_daily_budgets(budgets: list[CrawlBudget]) -> dict[str, int]:
    """Sources that spend one daily budget split what is left of it, so that the first does not take all."""
    groups = defaultdict(list)
    for budget in budgets:
        groups[budget.backlog.source.budget_key].append(budget)
    parts: dict[str, int] = {}
    for group in groups.values():
        parts |= _split_budget(group, min(budget.requests for budget in group))
    return parts


def _part_of_a_day(home: Home, source: Source, budgets: list[CrawlBudget]) -> float:
    """The source's even part of a daily budget, among the run's sources that have posts to crawl with it."""
    if source.requests_per_day is None:
        return math.inf
    watched = any(other.watch for other in home.settings.sharing_budget(source.name))
    busy = [p for p in budgets if p.backlog.source.budget_key == source.budget_key and p.backlog.posts.height]
    return (source.requests_per_day - (source.watch_requests_per_day or 0) * watched) / max(len(busy), 1)


def _run_requests_left(home: Home, run: PlatformRun) -> float:
    if run.options.requests is None:
        return math.inf
    with Ledger(home) as ledger:
        return max(run.options.requests - ledger.spent_by_run(run.id), 0)


def _finite(requests: float) -> int | None:
    return None if requests == math.inf else int(requests)
