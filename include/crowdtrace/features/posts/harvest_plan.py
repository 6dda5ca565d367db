"""Planning a harvest: which accounts to read, and how far down each feed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.time import BEGINNING, END, utc_now
from crowdtrace.features.posts.feed_cursor import (
    STALE_AFTER,
    Baseline,
    Walk,
    is_harvested,
    last_start,
    walks_to_make,
)
from crowdtrace.features.posts.hashtags import TagWalk, known_opt_outs, plan_tag_walks
from crowdtrace.features.posts.job import Job, requests_left
from crowdtrace.features.posts.listing import due_for_last_read
from crowdtrace.features.posts.lists import Changes
from crowdtrace.features.posts.roster import Roster
from crowdtrace.features.posts.run import PlatformRun, sources_of
from crowdtrace.features.posts.shared_pages import clear_expired
from crowdtrace.pipeline.stage import Plan
from crowdtrace.platforms.accounts import named_by
from crowdtrace.platforms.records import WHOLE_ENOUGH
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, records, scalar

log = logging.getLogger(__name__)

# An account whose profile was read, but not its feed, counts as not served.
_SERVED = """(
    SELECT *, if(state = 'ok', walked_at, observed_at) AS served_at FROM source_accounts LEFT JOIN (
        SELECT platform, account_id, max(observed_at) AS walked_at FROM internal.feed_walks GROUP BY ALL
    ) USING (platform, account_id)
)"""
_OF_SOURCE = "SEMI JOIN (FROM source_accounts WHERE source = $source) USING (platform, account_id)"
# Each harvest asks again for this many of an account's cut texts, until they have been cut for so long.
_MOST_CUT_POSTS, _CUT_TEXTS_FOR = 500, timedelta(days=30)


class AccountPlan(BaseModel):
    given_as: str
    # Once known, the id is asked for: a handle can change hands.
    account_id: str | None
    walks: list[Walk]
    baseline: Baseline = Baseline()
    # The stored posts whose whole text is still to be had.
    cut_posts: list[str] = []


class HarvestJob(Job):
    accounts: list[AccountPlan]
    # The accounts that a crawl's harvest skipped as recently harvested.
    up_to_date_accounts: int
    # Pages that other runs have fetched since this moment are as good as our own.
    shared_since: AwareDatetime
    # For each account that a list brings in while the batch is collected.
    first_walk: Walk | None = None
    tag_walks: Sequence[TagWalk] = ()

    def accounts_after(self, changes: Changes) -> list[AccountPlan]:
        """Those who have just joined have waited longest."""
        walks = [self.first_walk] if self.first_walk else []
        joined = [
            AccountPlan(given_as=name, account_id=None, walks=[walk.model_copy() for walk in walks])
            for name in changes.joined
        ]
        return joined + [plan for plan in self.accounts if plan.given_as not in changes.left]


def plan_harvest(plan: Plan[Any], run: PlatformRun) -> None:
    """One batch per source. For a crawl, only what the crawl cannot do without."""
    clear_expired(plan.home)
    for source in _longest_waiting_first(plan.home, sources_of(plan.home, run)):
        if (source.harvest or run.options.source) and not plan.has(source.name):
            _plan_source(plan, run, source)


def awaiting_harvest(con: Connection, run: PlatformRun, source: Source, given: list[str]) -> list[str]:
    """The accounts that a crawl would harvest first."""
    return [plan.given_as for plan in _plan_accounts(con, run, source, given)]


def _longest_waiting_first(home: Home, sources: list[Source]) -> list[Source]:
    query = "SELECT source, max(created_at) FROM batches WHERE stage = 'harvest' AND requests > 1 GROUP BY 1"
    with reading(home) as con:
        served_at = dict(con.execute(query).fetchall())
    return sorted(sources, key=lambda source: served_at.get(source.name, BEGINNING))


def _plan_source(plan: Plan[Any], run: PlatformRun, source: Source) -> None:
    home = plan.home
    named = named_by(source, home)
    if not (named.accounts or named.lists or source.topics):
        log.warning(
            "%s names no accounts. Add them under `accounts:` in %s.", source.name, home.settings_file
        )
    elif not run.window(source):
        log.info("%s: the dates of this run are outside the study period.", source.name)
    else:
        with reading(home) as con:
            roster = Roster.read(con, run, named)
            accounts = _plan_accounts(con, run, source, roster.accounts)
            shared_since = _shared_since(con, run, source)
            again = run.dated and run.kind == "harvest"
            tag_walks = plan_tag_walks(con, source, run.window(source), utc_now(), again=again)
            opted_out = known_opt_outs(con, source)
        if source.stream and source.topics and run.kind == "harvest":
            log.info("%s: its topics come from the stream, in the rounds of the watch.", source.name)
        if (accounts or roster.due_lists or tag_walks) and requests_left(home, run, source):
            job = HarvestJob(
                **Job.fields_for(home, run, source),
                accounts=accounts,
                up_to_date_accounts=len(roster.accounts) - len(accounts),
                shared_since=shared_since,
                first_walk=_whole_walk(run, source),
                tag_walks=tag_walks,
                opted_out=opted_out,
            )
            with job.planning(plan) as batch, reading(home) as con:
                roster.save(con, batch)


def _whole_walk(run: PlatformRun, source: Source) -> Walk:
    window = run.window(source)
    return Walk(
        walk_id=uuid4().hex,
        with_replies=source.include_replies,
        dated=run.dated,
        since=window.since,
        until=window.until,
        down_to=window.since,
    )


def _plan_accounts(con: Connection, run: PlatformRun, source: Source, given: list[str]) -> list[AccountPlan]:
    now, whole, refresh = utc_now(), _whole_walk(run, source), timedelta(days=source.refresh_days)
    known = {
        row["given_as"]: row
        for row in records(
            con, f"FROM {_SERVED} WHERE source = ? AND platform = ?", [source.name, source.platform]
        )
    }
    earlier = _earlier_walks(con, source)
    baselines, depths, cut = _baselines(con, source), _least_depths(con, source), _cut_posts(con, source)
    plans = []
    for given_as in given:
        last = known.get(given_as, {})
        account_id = last.get("account_id", "")
        walks = earlier[account_id]
        closed = last.get("state") in ("opted out", "unavailable") and last["observed_at"] > now - STALE_AFTER
        if run.kind == "harvest" or not (closed or is_harvested(walks, whole, refresh, now)):
            plans.append(
                AccountPlan(
                    given_as=given_as,
                    account_id=last.get("account_id"),
                    walks=walks_to_make(walks, whole.model_copy(), refresh, depths.get(account_id, END)),
                    baseline=baselines.get(account_id, Baseline()),
                    cut_posts=cut.get(account_id, []),
                )
            )
    _expect_volume(con, source, plans, earlier)
    # When the budget runs out part way, the next run starts with the accounts that waited longest.
    return sorted(plans, key=lambda plan: known.get(plan.given_as, {}).get("served_at") or BEGINNING)


def _earlier_walks(con: Connection, source: Source) -> dict[str, list[Walk]]:
    """The newest of each kind, and the unfinished. One that is to be read again is unfinished once more."""
    query = f"""
        SELECT *, state = 'doubtful' OR {due_for_last_read("$now")} AS again
        FROM internal.feed_walks {_OF_SOURCE}
        QUALIFY NOT finished OR again OR started_at = max(started_at) OVER (
            PARTITION BY platform, account_id, with_replies, dated, since, until)
        ORDER BY started_at
    """
    walks = defaultdict(list)
    for row in records(con, query, {"source": source.name, "now": utc_now()}):
        walk = Walk.from_row(row)
        walks[row["account_id"]].append(walk.for_rereading() if row["again"] else walk)
    return walks


def _baselines(con: Connection, source: Source) -> dict[str, Baseline]:
    query = f"""
        SELECT account_id, listed, advertised FROM internal.feed_walks {_OF_SOURCE}
        WHERE state = 'whole' AND reached = $end AND with_replies = $replies AND advertised IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY account_id ORDER BY started_at DESC, walk_id) = 1
    """
    rows = records(con, query, {"source": source.name, "end": BEGINNING, "replies": source.include_replies})
    return {row["account_id"]: Baseline(**row) for row in rows}


def _least_depths(con: Connection, source: Source) -> dict[str, datetime]:
    """How far down some accounts' next walks must go, beyond the days that are refreshed."""
    query = f"""
        -- A post that one walk found missing is looked for once more.
        SELECT account_id, listed_at FROM posts p {_OF_SOURCE}
        WHERE missing_at IS NOT NULL AND listed_at >= $since AND ($replies OR reply_to_id IS NULL)
            AND NOT EXISTS (
                FROM internal.feed_walks w WHERE (w.platform, w.account_id) = (p.platform, p.account_id)
                    AND started_at > missing_at AND greatest(since, least(down_to, reached)) <= listed_at
                    AND listed_at < until AND (with_replies OR reply_to_id IS NULL))
        UNION ALL
        -- So is all of a feed that was never compared with its count, and is well short of it.
        SELECT account_id, $since FROM accounts {_OF_SOURCE} SEMI JOIN (
            SELECT platform, account_id FROM internal.feed_walks WHERE NOT dated
            GROUP BY ALL HAVING count(reads) = 0
        ) USING (platform, account_id) LEFT JOIN (
            SELECT platform, account_id, count(*) AS stored FROM posts GROUP BY ALL
        ) USING (platform, account_id)
        WHERE coalesce(stored, 0) < {WHOLE_ENOUGH} * post_count
    """
    values = {"source": source.name, "since": source.window.since, "replies": source.include_replies}
    depths = con.execute(f"SELECT account_id, min(listed_at) FROM ({query}) GROUP BY 1", values)
    return dict(depths.fetchall())


def _cut_posts(con: Connection, source: Source) -> dict[str, list[str]]:
    query = f"""
        SELECT account_id, max(post_id, {_MOST_CUT_POSTS}) FROM posts {_OF_SOURCE}
        WHERE text_cut AND text IS NOT NULL AND first_seen_at > $since GROUP BY 1
    """
    return dict(con.execute(query, {"source": source.name, "since": utc_now() - _CUT_TEXTS_FOR}).fetchall())


def _expect_volume(
    con: Connection, source: Source, plans: list[AccountPlan], earlier: dict[str, list[Walk]]
) -> None:
    """Note on each new walk how many posts the walk before it saw in the same stretch."""
    repeated = [
        (walk, {"account_id": plan.account_id, "down_to": walk.down_to, "until": walk.until, "seen": started})
        for plan in plans
        for walk in plan.walks
        if not walk.started_at and (started := last_start(earlier[plan.account_id or ""], walk)) != BEGINNING
    ]
    if repeated:
        query = """
            SELECT account_id, count(*) FROM posts
            JOIN (SELECT unnest($walks, recursive := true)) USING (account_id)
            WHERE platform = $platform AND listed_at >= down_to AND listed_at < until AND observed_at >= seen
                AND ($replies OR reply_to_id IS NULL)
            GROUP BY account_id
        """
        stretches = list({stretch["account_id"]: stretch for _, stretch in repeated}.values())
        values = {"walks": stretches, "platform": source.platform, "replies": source.include_replies}
        counts = dict(con.execute(query, values).fetchall())
        for walk, stretch in repeated:
            walk.expected_posts = counts.get(stretch["account_id"], 0)


def _shared_since(con: Connection, run: PlatformRun, source: Source) -> datetime:
    """A page must be newer than the window, and than the last harvest of any part of that window."""
    window = run.window(source)
    query = """
        SELECT max(decided_at) FROM batches WHERE stage = 'harvest' AND source = ?
            AND coalesce((parameters->>'since')::TIMESTAMPTZ < ?, true)
            AND coalesce((parameters->>'until')::TIMESTAMPTZ > ?, true)
    """
    harvested_at = scalar(con, query, [source.name, window.until, window.since]) or BEGINNING
    return min(utc_now(), max(window.until, harvested_at))
