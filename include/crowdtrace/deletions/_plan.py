"""Planning a round: how its budget is shared between suspects, older posts and polls."""

import logging
import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from crowdtrace._home import Home
from crowdtrace._settings import Source
from crowdtrace.deletions import _plan_queries as queries
from crowdtrace.deletions import _schedule as schedule
from crowdtrace.platforms._accounts import accounts_of
from crowdtrace.platforms._registry import WITNESSES, manners_for
from crowdtrace.posts._job import Job, allowance_for, already_planned
from crowdtrace.posts._run import Run, sources_of
from crowdtrace.quality._audit import check_thresholds
from crowdtrace.quality._recovery import recover
from crowdtrace.store._batch import Batch
from crowdtrace.store._commands import is_command
from crowdtrace.store._ledger import Ledger
from crowdtrace.store._sql import Connection
from crowdtrace.store._store import reading

log = logging.getLogger(__name__)

DEFAULT_REQUESTS_PER_HOUR = 3000
# A lookup, the account, the labels, the DID document and the record.
_REQUESTS_PER_SUSPECT = 5
_REQUESTS_PER_SAMPLE = 2
# The part of the rechecks' requests that goes to samples at the host.
_SAMPLED = 0.3
# With the schedule ignored, at least this many lookups of older posts, and samples.
_THOROUGH = (4, 20)
_KEEP_STAGED = timedelta(hours=6)


class WatchJob(Job):
    # The most missing posts to examine, so that one purge cannot take the polls' budget. Null is no limit.
    suspects: int | None
    # What polls and suspects must leave for the rechecks.
    recheck_requests: int


@dataclass(frozen=True)
class _Budget:
    per_hour: float
    this_round: float


def plan_watch(home: Home, run: Run) -> list[Batch]:
    """One batch per source that has something to do. An account in two sources is the first one's."""
    check_thresholds(home)
    recover(home, run.id, only_stage="watch")
    _clear_published(home)
    batches: list[Batch] = []
    taken: list[str] = []
    for source in sources_of(home, run):
        planned = already_planned(home, run, "watch", source)
        batches += _plan_source(home, run, source, taken) if planned is None else planned
    return batches


def _plan_source(home: Home, run: Run, source: Source, taken: list[str]) -> list[Batch]:
    given, budget, now = accounts_of(source, home), _budget(home, run, source), run.started_at
    with reading(home) as con:
        accounts = queries.read_accounts(con, source, given, taken, now)
        taken += [account["account_id"] for account in accounts if account["account_id"]]
        if not accounts:
            log.warning("%s has no account to watch.", source.name)
        if not accounts or not budget.this_round:
            return []
        waited, costs, *history = (
            np.array([account[name] for account in accounts], dtype=float)
            for name in ("waited", "cost", "posts", "days", "lost", "exposed")
        )
        risk = schedule.risks(*history) * [account["state"] in (None, "active") for account in accounts]
        interval = schedule.intervals(
            source.poll_by, risk, costs, budget.per_hour * (1 - source.recheck_share)
        )
        everything = run.options.poll_all
        suspects = None if everything else max(int(budget.this_round / 2), 2 * _REQUESTS_PER_SUSPECT)
        owed = queries.select_due_suspicions(con, now, suspects, everything)
        # Suspects of one account share all of their requests but one.
        spare = budget.this_round - owed.suspects - (_REQUESTS_PER_SUSPECT - 1) * owed.accounts
        if everything:
            polled = np.argsort(-waited, kind="stable")
        else:
            polled = schedule.choose(
                waited, interval, costs, max(spare, budget.this_round / 2) * (1 - source.recheck_share)
            )
        if not len(polled) and not owed.suspects:
            log.info("%s: no poll is due. `--all` ignores the schedule.", source.name)
            return []
        lookups, samples = _rechecks(source, costs[polled].sum(), spare, now, everything)
        job = WatchJob(
            run=run,
            source=source,
            manners=replace(manners_for(source, home.settings), attempts=2, longest_wait_seconds=60),
            suspects=suspects,
            recheck_requests=0 if everything else lookups + _REQUESTS_PER_SAMPLE * samples,
        )
        polls = [
            {"given_as": accounts[i]["given_as"], "interval_seconds": float(interval[i])} for i in polled
        ]
        with job.planning(home, "watch") as batch:
            rechecks = lookups * WITNESSES[source.platform].posts_per_lookup
            queries.write_plans(con, batch, source, now, polls, rechecks, samples)
    return [batch]


def _budget(home: Home, run: Run, source: Source) -> _Budget:
    now = run.started_at
    per_hour: float = source.watch_requests_per_hour or DEFAULT_REQUESTS_PER_HOUR
    if source.watch_requests_per_day is not None:
        per_hour = min(per_hour, source.watch_requests_per_day / 24)
    with Ledger(home) as ledger:
        allowance = allowance_for(ledger, run, source)
        allowed = allowance.left(now.timestamp())
        if not allowed:
            log.warning("%s: %s is spent.", source.name, allowance.describe_cap(now.timestamp()))
        if run.options.poll_all:
            return _Budget(per_hour, allowed)
        left = per_hour - ledger.spent_watching(now.date(), source.name, now.hour)
    # A scheduled round takes an even part of what the hour has left. Nothing says when a command comes again.
    rounds = 1 if is_command(run.id) else math.ceil((60 - now.minute) * 60 / schedule.ROUND_SECONDS)
    return _Budget(per_hour, min(max(left, 0) / rounds, allowed))


def _rechecks(
    source: Source, poll_requests: float, spare: float, now: datetime, thorough: bool
) -> tuple[int, int]:
    """How many lookups of older posts, and how many samples at the host, go with these polls."""
    if not source.recheck_share:
        return 0, 0
    requests = poll_requests * source.recheck_share / (1 - source.recheck_share)
    # The golden ratio's multiples spread evenly, so fractions of a request add up over the rounds.
    dither = now.timestamp() // schedule.ROUND_SECONDS * (math.sqrt(5) - 1) / 2 % 1
    lookups = int(requests * (1 - _SAMPLED) + dither)
    samples = int(requests * _SAMPLED / _REQUESTS_PER_SAMPLE + 1 - dither)
    ample = spare - poll_requests >= 1 + _REQUESTS_PER_SAMPLE + 2 * _REQUESTS_PER_SUSPECT
    least_lookups, least_samples = _THOROUGH if thorough else (int(ample), int(ample))
    return max(lookups, least_lookups), max(samples, least_samples)


def _clear_published(home: Home) -> None:
    """Rounds are too many to keep staged copies of. The store has their rows and reports."""
    if old := Batch.closed_before(home, "watch", _KEEP_STAGED):
        with reading(home) as con:
            published = _published(con, [batch.id for batch in old])
        for batch in old:
            if batch.id in published:
                batch.discard()


def _published(con: Connection, batch_ids: list[str]) -> set[str]:
    query = "SELECT batch_id FROM batches WHERE state = 'published' AND batch_id IN (SELECT unnest(?))"
    return {row[0] for row in con.execute(query, [batch_ids]).fetchall()}
