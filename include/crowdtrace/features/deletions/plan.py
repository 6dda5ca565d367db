"""Planning a round: sharing its budget between suspects, older posts and polls, and ending old watches."""

import json
import logging
import math
from collections.abc import Container
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from filelock import FileLock

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import counted
from crowdtrace.core.time import END, utc_now
from crowdtrace.features.deletions import plan_queries as queries
from crowdtrace.features.deletions import schedule
from crowdtrace.features.deletions.account import NOT_RUNNING
from crowdtrace.features.deletions.checker import REQUESTS_PER_GROUP, REQUESTS_PER_SUSPECT
from crowdtrace.features.deletions.saved_proofs import select_proofs
from crowdtrace.features.deletions.schedule import ROUND_SECONDS
from crowdtrace.features.posts import Job, PlatformRun, Roster, allowance_for, has_unsettled_list, sources_of
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.recovery import is_command
from crowdtrace.pipeline.stage import Plan
from crowdtrace.platforms.accounts import named_by
from crowdtrace.platforms.lookup import HostLookup
from crowdtrace.platforms.registry import CONNECTORS, LOOKUPS, client_config_for, known_servers
from crowdtrace.store.connection import reading
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import Connection, records, scalar

log = logging.getLogger(__name__)

_DEFAULT_REQUESTS_PER_HOUR = 3000


# Two rounds of one source would overwrite each other's findings. A round idle for this long has died.
UNDER_WAY_FOR = timedelta(minutes=20)
_ONE_SUSPECT = REQUESTS_PER_GROUP + REQUESTS_PER_SUSPECT
_REQUESTS_PER_SAMPLE = 2
# The part of the rechecks' requests that goes to samples at the host.
_SAMPLED = 0.3
_RECHECK_AFTER = timedelta(hours=6)
# With the schedule ignored, at least this many lookups of older posts, and samples.
_THOROUGH = (4, 20)
# The part of a round for asking about confirmed verdicts again, and the requests with the schedule ignored.
_REVIEWED, _THOROUGH_REVIEWS = 0.1, 100
# The part of a round for reading lists, when one is due.
_FOR_LISTS = 0.25
_KEEP_STAGED = timedelta(hours=6)

_ACCOUNT = "platform, account_id"
_NAMED = "STRUCT(platform VARCHAR, given_as VARCHAR, wanted BOOLEAN)[]"


@dataclass(frozen=True)
class Budget:
    per_hour: float
    this_round: float


def budget_for(home: Home, run: PlatformRun, source: Source) -> Budget:
    """What one round may plan for, so that the hour's and the day's budgets are spent evenly."""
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


class WatchJob(Job):
    # So that one purge cannot take the polls' budget. Null is no limit.
    suspect_requests: int | None
    # What polls and suspects must leave for the reviews and rechecks.
    recheck_requests: int
    # For reading lists, and for the first polls of the accounts that have joined them. Null is no limit.
    list_requests: int | None = 0
    newcomer_requests: int | None = 0
    poll_requests_per_hour: float = _DEFAULT_REQUESTS_PER_HOUR


def plan_watch(plan: Plan[Any], run: PlatformRun) -> None:
    """One batch per source that has something to do. An account in two sources is the first one's."""
    home = plan.home
    _clear_published(home)
    taken: list[str] = []
    with FileLock(home.folder("locks") / "watch"):
        busy = {
            batch.manifest.source
            for batch in Batch.unfinished(home)
            if batch.manifest.stage == "watch" and utc_now() - batch.last_active_at() < UNDER_WAY_FOR
        }
        sources = sources_of(home, run)
        for source in sources:
            if plan.has(source.name):
                continue
            if source.name in busy:
                log.warning("%s: another round is under way, so this one leaves it out.", source.name)
            else:
                _plan_source(plan, run, source, taken)
        plan_endings(plan, run, {source.name for source in sources}, busy, taken)


def _plan_source(plan: Plan[Any], run: PlatformRun, source: Source, taken: list[str]) -> None:
    home = plan.home
    named, budget, now = named_by(source, home), budget_for(home, run, source), run.started_at
    everything, for_polls = run.options.poll_all, 1 - source.recheck_share
    with reading(home) as con:
        roster = Roster.read(con, run, named)
        accounts = queries.read_accounts(con, source, roster.accounts, taken, now)
        taken += [account["account_id"] for account in accounts if account["account_id"]]
        if not (accounts or roster.due_lists):
            log.warning("%s has no account to watch.", source.name)
        if not (accounts or roster.due_lists) or not budget.this_round:
            return
        for_lists = 0
        if roster.due_lists and not everything:
            for_lists = int(budget.this_round * _FOR_LISTS + _dither(now))
        if accounts and not (for_lists or everything):
            roster = replace(roster, due_lists=[])
        waited, costs, *history = (
            np.array([account[name] for account in accounts], dtype=float)
            for name in ("waited", "cost", "posts", "days", "lost", "exposed")
        )
        interval = np.zeros(0)
        if accounts:
            risk = schedule.risks(*history) * [account["state"] in (None, "active") for account in accounts]
            interval = schedule.intervals(source.poll_by, risk, costs, budget.per_hour * for_polls)
        for_suspects = None if everything else max(int(budget.this_round / 2), _ONE_SUSPECT)
        owed = queries.select_due_suspicions(con, now, for_suspects, everything)
        for_reviews = _THOROUGH_REVIEWS if everything else int(budget.this_round * _REVIEWED + _dither(now))
        for_reviews = queries.select_reviews(con, now, for_reviews, everything)
        if for_suspects is None:
            polled, for_rechecks = np.argsort(-waited, kind="stable"), costs.sum() * (1 / for_polls - 1)
            for_newcomers = None
        else:
            spent = min(
                REQUESTS_PER_GROUP * owed.accounts + REQUESTS_PER_SUSPECT * owed.suspects, for_suspects
            )
            spare = max(budget.this_round - spent - for_reviews - for_lists, 0)
            polled = schedule.choose(waited, interval, costs, spare * for_polls)
            for_rechecks = spare * source.recheck_share
            for_newcomers = max(int(spare * for_polls - costs[polled].sum()), 0)
        proofs = select_proofs(con, "collected" if source.save_proofs else "(FROM posts LIMIT 0)", now)
        if not (len(polled) or owed.suspects or for_reviews or roster.due_lists or proofs):
            log.info("%s: no poll is due, or affordable yet. `--all` ignores the schedule.", source.name)
            return
        config = replace(client_config_for(source, home.settings), attempts=2, longest_wait_seconds=60)
        job = WatchJob(
            run=run,
            source=source,
            client_config=config,
            suspect_requests=for_suspects,
            recheck_requests=0 if everything else int(for_rechecks) + for_reviews,
            list_requests=None if everything else for_lists,
            newcomer_requests=for_newcomers,
            poll_requests_per_hour=budget.per_hour * for_polls,
            servers=known_servers(con, source.platform),
        )
        polls = [
            {"given_as": accounts[i]["given_as"], "interval_seconds": float(interval[i])} for i in polled
        ]
        with job.planning(plan) as batch:
            roster.save(con, batch)
            queries.write_plans(
                con, batch, source, now, polls, _rechecks(source, for_rechecks, now, everything)
            )


def _dither(now: datetime) -> float:
    """The golden ratio's multiples spread evenly, so fractions of a request add up over the rounds."""
    return now.timestamp() // schedule.ROUND_SECONDS * (math.sqrt(5) - 1) / 2 % 1


def _rechecks(source: Source, requests: float, now: datetime, thorough: bool) -> queries.Rechecks:
    dither = _dither(now)
    lookup = LOOKUPS[source.platform]
    sampled = _SAMPLED if issubclass(lookup, HostLookup) else 0
    lookups = int(requests * (1 - sampled) + dither)
    samples = int(requests * sampled / _REQUESTS_PER_SAMPLE + dither)
    if thorough and source.recheck_share:
        lookups, samples = map(max, (lookups, samples), _THOROUGH)
    posts = lookups * lookup.posts_per_lookup
    return queries.Rechecks(posts, samples if sampled else 0, END if thorough else now - _RECHECK_AFTER)


def _clear_published(home: Home) -> None:
    """Rounds are too many to keep staged copies of. The store has their rows and reports."""
    if old := Batch.closed_before(home, "watch", _KEEP_STAGED):
        query = "SELECT batch_id FROM batches WHERE state = 'published' AND batch_id IN (SELECT unnest(?))"
        with reading(home) as con:
            published = {row[0] for row in con.execute(query, [[batch.id for batch in old]]).fetchall()}
        for batch in old:
            if batch.id in published:
                batch.discard()


def plan_endings(
    plan: Plan[Any], run: PlatformRun, watched: Container[str], busy: Container[str], taken: list[str]
) -> None:
    """A batch for each source that has lost accounts. Nothing is collected: it is sealed as it is planned.

    `watched` has the run's own sources, and `taken` their accounts. A source without `watch: true` may be
    watched by commands that name it, so its accounts' watch ends only once a poll is overdue.
    """
    home = plan.home
    others = """SELECT count(*) FROM watched_accounts
        WHERE watched_until IS NULL AND account_id NOT IN (SELECT unnest(?::JSON::VARCHAR[]))"""
    with reading(home) as con:
        if not scalar(con, others, [json.dumps(taken)]):
            return
    try:
        in_settings = [(source, named_by(source, home)) for source in home.settings.sources]
    except InputError:
        # A file that cannot be read may still name them.
        return
    with reading(home) as con:
        named = [
            {"platform": source.platform, "given_as": given, "wanted": source.watch or source.name in watched}
            for source, its in in_settings
            for given in its.with_members(con)
        ]
        # So may a list that is yet to be read: the source's own accounts, and those of a source that is gone.
        waiting = {
            source.name
            for source, its in in_settings
            if (source.watch or source.name in watched) and has_unsettled_list(con, its)
        }
        settled = {source.name for source in home.settings.sources} - waiting
        con.execute(
            f"""CREATE TEMP TABLE ending AS
            WITH named AS (
                SELECT platform, coalesce(account_id, given_as) AS account_id, bool_or(wanted) AS wanted
                FROM (SELECT unnest($named::JSON::{_NAMED}, max_depth := 2))
                LEFT JOIN source_accounts USING (platform, given_as) GROUP BY ALL
            )
            SELECT w.*, $now AS now, coalesce(due_by < $now, false) AS overdue
            FROM watched_accounts w LEFT JOIN named USING ({_ACCOUNT})
            WHERE watched_until IS NULL
                AND (wanted IS NULL OR (NOT wanted AND coalesce(due_by < $now, true)))""",
            {"named": json.dumps(named), "now": run.started_at},
        )
        sources = records(
            con,
            """SELECT source, bool_or(simulated) AS simulated FROM ending
            LEFT JOIN (SELECT batch_id, simulated FROM batches) USING (batch_id) GROUP BY 1 ORDER BY 1""",
        )
        for row in sources:
            if row["source"] not in busy and (not waiting or row["source"] in settled):
                _stage_ending(con, plan, row["source"], bool(row["simulated"]))


def _stage_ending(con: Connection, plan: Plan[Any], source: str, simulated: bool) -> None:
    con.execute("CREATE OR REPLACE TEMP TABLE ended AS FROM ending WHERE source = ?", [source])
    with plan.new_batch(source, simulated=simulated) as batch:
        batch.write_plan(con, "overdue", "SELECT account_id FROM ended LIMIT 0")
        batch.write_rows(
            con,
            "watched_accounts",
            f"""SELECT {_ACCOUNT}, source, state, events, polls, watched_since, polled_at,
                coalesce(polled_at, watched_since) AS watched_until, greatest(now, observed_at) AS observed_at
            FROM ended""",
        )
        batch.write_rows(
            con,
            "closed_gaps",
            f"""SELECT {_ACCOUNT}, coalesce(polled_at, watched_since) AS started_at, now AS ended_at,
                coalesce(problem, '{NOT_RUNNING}') AS reason, now AS observed_at
            FROM ended WHERE problem IS NOT NULL OR overdue""",
        )
        accounts = counted(scalar(con, "SELECT count(*) FROM ended"), "account")
        batch.finish_collecting(f"Ended the watch of {accounts}, which the settings no longer ask for.")
