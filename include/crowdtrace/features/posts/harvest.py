"""Collecting a harvest: each account's profile, then its posts with their counts."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator

from crowdtrace.core.errors import InputError
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.text import counted
from crowdtrace.core.time import BEGINNING, utc_now
from crowdtrace.features.posts.attributes import save_attributes
from crowdtrace.features.posts.feed_cursor import Baseline, Walk
from crowdtrace.features.posts.harvest_plan import AccountPlan, HarvestJob
from crowdtrace.features.posts.hashtags import TagReader
from crowdtrace.features.posts.job import CONCURRENT_REQUESTS, Collecting, collect_with, entry_for
from crowdtrace.features.posts.lists import follow_lists
from crowdtrace.features.posts.rows import add_label_read, add_post, add_profile, add_repost
from crowdtrace.features.posts.shared_pages import SeenPage, read_shared
from crowdtrace.net.errors import FetchError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Entry
from crowdtrace.pipeline.stage import Pace
from crowdtrace.platforms.protocol import (
    POSTS_PER_LOOKUP,
    Connector,
    CursorTrail,
    RefusedError,
    ShowsPosts,
    UnavailableError,
)
from crowdtrace.platforms.records import Server
from crowdtrace.platforms.registry import server_of

log = logging.getLogger(__name__)

# The most of a run's budget that goes to reading lists, and of the rest to hashtags.
_FOR_LISTS = 0.5


def collect_harvest(batch: Batch, job: HarvestJob, pace: Pace) -> None:
    collect_with(batch, job, lambda collecting: _Harvest(collecting, job).run(), pace)


class _Harvest:
    def __init__(self, collecting: Collecting, job: HarvestJob) -> None:
        self._collecting = collecting
        self._journal = journal = collecting.journal
        self._job = job
        self._states = {row["given_as"]: row for row in journal.saved("source_accounts")}
        self._walks = {
            (row["account_id"], row["walk_id"]): Walk.from_row(row) for row in journal.saved("feed_walks")
        }
        self._posts = sum(1 for _ in journal.saved("posts"))
        self._post_counts = {row["account_id"]: row.get("post_count") for row in journal.saved("accounts")}
        # By account, why its feed is short.
        self._short: dict[str, str] = {}
        self._begun: set[str] = set()
        self._accounts_read = 0
        self._accounts = job.accounts
        self._moved: set[str] = set()
        for row in journal.saved("servers"):
            collecting.job.servers[row["domain"]] = Server(row["host"], row["is_typed"])

    async def run(self) -> None:
        allowance = self._collecting.allowance(self._job.requests)
        save_attributes(self._collecting.batch, self._journal)
        changes = await follow_lists(self._collecting, allowance.left(utc_now().timestamp()) * _FOR_LISTS)
        self._accounts = self._job.accounts_after(changes)
        tags = TagReader(self._collecting, self._job.tag_walks)
        # A hashtag's past may have no end, so it leaves a part to the accounts, or to the crawl.
        is_alone = not self._accounts and self._job.run.kind == "harvest"
        await tags.read(allowance.left(utc_now().timestamp()) * (1 if is_alone else _FOR_LISTS))
        # With a small budget, many accounts at once would spend it all on their profiles.
        workers = int(max(1, min(CONCURRENT_REQUESTS, allowance.left(utc_now().timestamp()) / 10)))
        waiting = iter(self._accounts)
        with show_progress(lambda: f"{self._job.source.name}: {self._describe()}"):
            async with self._collecting.connected(allowance) as connector, asyncio.TaskGroup() as group:
                for _ in range(workers):
                    group.create_task(self._work(connector, waiting))
        got_anything = bool(self._accounts_read or self._posts or self._job.up_to_date_accounts or tags.pages)
        self._collecting.seal(self._describe() + tags.note + changes.note, got_anything)

    def _describe(self) -> str:
        accounts = f"{self._accounts_read} of {len(self._accounts)} accounts"
        note = f"Harvested {counted(self._posts, 'post')} from {accounts}."
        if self._short:
            note += f" {counted(len(self._short), 'feed')} ended short; `short_feeds` lists them."
        if self._moved:
            note += (
                f" {counted(len(self._moved), 'account has', 'accounts have')} moved; see `moved_accounts`."
            )
        return note

    async def _work(self, connector: Connector, waiting: Iterator[AccountPlan]) -> None:
        with self._collecting.until_stopped():
            for plan in waiting:
                try:
                    await self._read_account(connector, plan)
                    self._accounts_read += 1
                except (FetchError, InputError) as error:
                    self._collecting.report(f"{plan.given_as}: {error}")
                    state = "unavailable" if isinstance(error, UnavailableError | InputError) else "failed"
                    self._save_state(Entry(), plan, state, str(error))

    async def _read_account(self, connector: Connector, plan: AccountPlan) -> None:
        saved = self._states.get(plan.given_as, {})
        plan.account_id = saved.get("account_id") or plan.account_id
        if saved.get("state") not in ("ok", "opted out"):
            await self._read_profile(connector, plan)
        if self._states[plan.given_as]["state"] == "opted out":
            self._collecting.report(f"{plan.given_as} has opted out of being shown to anonymous readers")
        # Two spellings can turn out to be one account.
        elif plan.account_id and plan.account_id not in self._begun:
            self._begun.add(plan.account_id)
            failures = []
            for planned in plan.walks:
                walk = self._walks.get((plan.account_id, planned.walk_id), planned)
                # A page deep in the feed that keeps failing must not hold back the new posts.
                try:
                    await self._walk(connector, plan.account_id, walk, plan.baseline)
                except FetchError as error:
                    failures.append(error)
                self._note_outcome(plan, walk)
            if isinstance(connector, ShowsPosts):
                await self._complete_texts(connector, plan.account_id, plan.cut_posts)
            if failures:
                raise failures[0]

    def _note_outcome(self, plan: AccountPlan, walk: Walk) -> None:
        if walk.state == "whole" and walk.reached == BEGINNING and walk.advertised is not None:
            plan.baseline = Baseline(listed=walk.listed, advertised=walk.advertised)
        if walk.finished and walk.problem and plan.given_as not in self._short:
            self._short[plan.given_as] = walk.problem
            outlook = (
                "It stayed so when read again" if walk.state == "short" else "A later run reads it again"
            )
            self._collecting.report(f"{plan.given_as}: {walk.problem}. {outlook}")

    async def _complete_texts(self, connector: ShowsPosts, account_id: str, post_ids: list[str]) -> None:
        for start in range(0, len(post_ids), POSTS_PER_LOOKUP):
            entry, asked_at = Entry(), utc_now()
            try:
                posts = await connector.whole_posts(post_ids[start : start + POSTS_PER_LOOKUP])
            except FetchError as error:
                self._collecting.report(f"the cut texts of {account_id}: {error}")
                return
            for post in posts:
                if post.post_id in post_ids:
                    add_post(entry, self._job.source.platform, account_id, post, asked_at)
            self._journal.append(entry)

    async def _read_profile(self, connector: Connector, plan: AccountPlan) -> None:
        profile = await connector.profile(plan.account_id or connector.parse_account(plan.given_as))
        plan.account_id = profile.account_id
        self._post_counts[profile.account_id] = profile.post_count
        entry = Entry()
        add_profile(entry, self._job.source.platform, profile, utc_now())
        if profile.moved_to and not profile.opted_out:
            self._moved.add(profile.account_id)
            log.warning(
                "%s: %s has moved to %s. To follow it there, add the new account to the source.",
                self._job.source.name,
                plan.given_as,
                profile.moved_to,
            )
        self._save_state(entry, plan, "opted out" if profile.opted_out else "ok")

    def _save_state(self, entry: Entry, plan: AccountPlan, state: str, problem: str | None = None) -> None:
        row = self._states[plan.given_as] = {
            "source": self._job.source.name,
            "platform": self._job.source.platform,
            "given_as": plan.given_as,
            "account_id": plan.account_id,
            "state": state,
            "problem": problem,
            "observed_at": utc_now(),
        }
        entry.add("source_accounts", row)
        self._journal.append(entry)

    async def _walk(self, connector: Connector, account_id: str, walk: Walk, baseline: Baseline) -> None:
        account = {"platform": self._job.source.platform, "account_id": account_id}
        source, trail, met = self._job.source, CursorTrail(), set[str]()
        if not walk.started_at or (walk.advertised is None and not walk.reads):
            walk.advertised = self._post_counts.get(account_id)
        while not walk.finished:
            asked = walk.cursor
            try:
                seen = await read_shared(
                    self._collecting.batch.home,
                    " ".join([server_of(source), account_id, str(walk.with_replies), *source.extra_labelers]),
                    asked,
                    self._job.shared_since,
                    lambda: connector.feed(account_id, walk.cursor, walk.with_replies),
                )
            except RefusedError:
                # The cursor may have expired, so the next run starts this walk from the top.
                if asked:
                    walk.rewind(to_top=True)
                    self._save_walk(Entry(), account, walk)
                raise
            entry = self._take_page(seen, account, walk)
            new = {post.post_id: post for post in seen.page.items if post.post_id not in met}
            met.update(new)
            walk.take(seen.page, list(new.values()), seen.observed_at, account["platform"])
            if walk.finished:
                walk.judge(seen.page.cursor is None, baseline, account["platform"])
            self._save_walk(entry, account, walk)
            if not walk.finished:
                trail.check(asked, seen.page)

    def _take_page(self, seen: SeenPage, account: dict[str, str], walk: Walk) -> Entry:
        page = seen.page
        kept = [post for post in page.items if post.listed_at in walk.window]
        # A repost that its server does not date is taken to stand where the page ends.
        reposts = [
            r for r in page.reposts if (r.listed_at or page.reached or seen.observed_at) in walk.window
        ]
        if page.reached and page.reached >= walk.until and not (kept or reposts):
            entry = Entry()
            entry.drop(Counter({"outside the period": page.counted}))
        else:
            entry = entry_for(page, "posts", f"the feed of {account['account_id']}")
            left_out = len(page.items) - len(kept)
            left_out += sum(bool(r.author_id) for r in page.reposts) - sum(bool(r.author_id) for r in reposts)
            entry.drop(Counter({"outside the period": left_out}))
        for repost in reposts:
            add_repost(entry, account["platform"], repost, seen.observed_at)
        for post in kept:
            add_post(entry, account["platform"], account["account_id"], post, seen.observed_at)
        add_label_read(entry, account["platform"], page.label_read, seen.observed_at)
        self._posts += len(kept)
        return entry

    def _save_walk(self, entry: Entry, account: dict[str, str], walk: Walk) -> None:
        entry.add("feed_walks", {**account, **walk.model_dump(), "observed_at": utc_now()})
        self._journal.append(entry)
