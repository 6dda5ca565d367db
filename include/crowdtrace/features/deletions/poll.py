"""One poll of one account. A post that it misses is a suspect, and no more than that."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from crowdtrace.core.time import BEGINNING
from crowdtrace.features.deletions.account import WatchedAccount
from crowdtrace.features.deletions.checker import MissingPostChecker
from crowdtrace.features.deletions.images import ImageQueue
from crowdtrace.features.deletions.saved_proofs import ProofQueue
from crowdtrace.features.posts import Collecting, add_label_read, add_post, add_repost, entry_for
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.protocol import Connector, CursorTrail, UnavailableError
from crowdtrace.platforms.records import OPTED_OUT, Page, Post, Repost

# Beyond the years 1 to 9999. JSON has no infinity.
_BEFORE_ALL, _AFTER_ALL = -1e12, 1e12


# Where the feed files an entry, in Unix seconds; its fingerprint, so that only a change
# is stored again; and, for a repost, its original's id.
Listed = tuple[float, int, str | None]
# A repost's fingerprint. Earlier releases wrote 0, and kept no row of it.
_STORED = 1

# Hidden entries make pages a little short. A window that is this full is not worth another request.
_FULL_ENOUGH = 0.9
# A poll costs a bounded number of requests, however short the pages are.
_LEAST_PAGE_SIZE = 10
_EMPTY_FEED = "its feed is empty, and no lookup has shown that its posts are gone"


@dataclass
class Timeline:
    """The top of an account's feed, as one poll saw it."""

    # When the poll began, so all that it lists existed then or later.
    observed_at: datetime
    entries: dict[str, Listed] = field(default_factory=dict)
    # The poll speaks only for the posts that are filed after this.
    covered_after: float = _AFTER_ALL
    # Whether the feed listed nothing at all, not even what we do not keep.
    is_empty: bool = True

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Timeline":
        listed = zip(row["places"], row["fingerprints"], row["original_ids"], strict=True)
        return cls(row["observed_at"], dict(zip(row["post_ids"], listed, strict=True)), row["covered_after"])

    def to_row(self) -> dict[str, Any]:
        places, fingerprints, original_ids = (
            zip(*self.entries.values(), strict=True) if self.entries else ((),) * 3
        )
        return {
            "observed_at": self.observed_at,
            "covered_after": self.covered_after,
            "post_ids": list(self.entries),
            "places": places,
            "fingerprints": fingerprints,
            "original_ids": original_ids,
        }

    @cached_property
    def by_fingerprint(self) -> dict[int, str]:
        return {listed[1]: post_id for post_id, listed in self.entries.items() if not listed[2]}

    def extend(self, page: Page[Post], last: "Timeline", whole: bool = True) -> None:
        """Add a page that was read with the `last` poll's fingerprints as known.

        Only the end of a `whole` feed says that there are no older posts.
        """
        self.is_empty &= not page.counted
        known, changed, post_id = last.by_fingerprint, iter(page.items), None
        for fingerprint in page.fingerprints:
            if post_id := known.get(fingerprint):
                self.entries[post_id] = last.entries[post_id]
            else:
                post = next(changed)
                self.entries[post_id := post.post_id] = (post.listed_at.timestamp(), fingerprint, None)
        for repost in page.reposts:
            if repost.repost_id and repost.listed_at:
                self.entries[repost.repost_id] = (repost.listed_at.timestamp(), _STORED, repost.original_id)
        if page.cursor is None and whole:
            self.covered_after = _BEFORE_ALL
        elif post_id:
            # The last of the account's own posts. Pins stand first and out of order, and reposts are dated
            # by other rules, so neither may stretch the range.
            self.covered_after = self.entries[post_id][0]

    def has_stored(self, repost: Repost) -> bool:
        listed = self.entries.get(repost.repost_id or "")
        return listed is not None and listed[1] == _STORED

    def read_again(self, post_id: str) -> None:
        """Have the next poll store the post even if it has not changed."""
        self.entries[post_id] = (self.entries[post_id][0], 0, None)


@dataclass
class Poller:
    collecting: Collecting
    connector: Connector
    checker: MissingPostChecker
    images: ImageQueue
    proofs: ProofQueue
    # The SHA-256 of the current text of each post that has been edited.
    edited: Mapping[str, str]
    polls: int = 0
    empty_feeds: int = 0
    posts: int = 0
    missing: int = 0

    async def poll(
        self,
        account: WatchedAccount,
        planned: Mapping[str, Any],
        last: Timeline | None,
        unlisted: list[dict[str, Any]],
    ) -> None:
        entry, now = Entry(), self.collecting.clock.moment
        try:
            timeline = await self._read(account, last, planned["needs_profile"])
        except (FetchError, HostTroubleError) as error:
            self.collecting.report(f"{planned['given_as']}: {error}")
            self._fail(account, str(error))
            if isinstance(error, HostTroubleError):
                raise
            return
        if timeline is None:
            self.polls += 1
            self._fail(account, None)
            return
        # One entry, so that no kill can replace the last timeline and lose what it was missing.
        gone = self._compare(entry, account, last, unlisted, timeline, now())
        if gone and timeline.is_empty:
            self.collecting.journal.append(entry)
            if not await self._has_lost_all(account, gone, planned["given_as"]):
                return
            entry = Entry()
        self.polls += 1
        entry.add("timelines", {**account.key, **timeline.to_row()})
        account.note_poll(entry, timeline.observed_at, planned, now())
        account.was_read = True
        self.collecting.journal.append(entry)

    async def _has_lost_all(self, account: WatchedAccount, gone: list[str], name: str) -> bool:
        """An empty feed is an outage, unless lookups agree that all of its posts are gone."""
        await self.checker.examine(account)
        cases = [account.suspicions.get(post_id) for post_id in gone]
        if account.state == "active" and all(case and case.is_explained for case in cases):
            return True
        if account.state == "active":
            self.empty_feeds += 1
            self.collecting.report(f"{name}: {_EMPTY_FEED}")
        else:
            self.polls += 1
        self._fail(account, _EMPTY_FEED)
        return False

    def _fail(self, account: WatchedAccount, problem: str | None) -> None:
        account.note_failure(entry := Entry(), problem, self.collecting.clock.moment())
        account.was_read = True
        self.collecting.journal.append(entry)

    async def _read(
        self, account: WatchedAccount, last: Timeline | None, needs_profile: bool
    ) -> Timeline | None:
        """None if the account is away."""
        if (needs_profile or account.state != "active") and not await self.checker.check_account(account, []):
            return None
        try:
            timeline = await self._read_feed(account, last)
        except UnavailableError:
            if await self.checker.check_account(account, []):
                raise
            return None
        # Some platforms answer for an account that is away with an empty list.
        emptied = last and last.entries and not timeline.entries
        if emptied and not await self.checker.check_account(account, []):
            return None
        return timeline

    async def _read_feed(self, account: WatchedAccount, last: Timeline | None) -> Timeline:
        source, now = self.collecting.job.source, self.collecting.clock.moment
        timeline, trail, cursor, listed = Timeline(now()), CursorTrail(), None, 0
        before = last or Timeline(BEGINNING)
        for _ in range(math.ceil(source.watch_posts / _LEAST_PAGE_SIZE) + 2):
            asked_at = now()
            page = await self.connector.feed(
                account.id, cursor, source.include_replies, before.by_fingerprint
            )
            if page.skipped[OPTED_OUT]:
                raise UnavailableError(OPTED_OUT)
            entry = entry_for(page, "posts", f"the feed of {account.id}")
            timeline.extend(page, before, self.checker.feed_is_whole)
            for post in page.items:
                add_post(entry, source.platform, account.id, post, asked_at)
                self.posts += 1
                if post.post_id in self.edited:
                    await self._check_text(entry, account, post, timeline)
                if post.listed_at >= before.observed_at:
                    self.images.add(account.id, post)
                    self.proofs.add(account.id, post)
            add_label_read(entry, source.platform, page.label_read, asked_at)
            for repost in page.reposts:
                if not before.has_stored(repost):
                    add_repost(entry, source.platform, repost, asked_at)
            self.collecting.journal.append(entry)
            listed += page.counted
            if page.cursor is None or listed >= source.watch_posts * _FULL_ENOUGH:
                break
            trail.check(cursor, page)
            cursor = page.cursor
        return timeline

    async def _check_text(
        self, entry: Entry, account: WatchedAccount, post: Post, timeline: Timeline
    ) -> None:
        """An edited post with yet another text may be a stale copy of an earlier one."""
        if hashlib.sha256((post.text or "").encode()).hexdigest() == self.edited[post.post_id]:
            return
        if await self.checker.confirms_text(post):
            row = {"post_id": post.post_id, "text": post.text, "observed_at": self.collecting.clock.moment()}
            entry.add("texts", {**account.key, **row, "confirmed": True})
        else:
            timeline.read_again(post.post_id)

    def _compare(
        self,
        entry: Entry,
        account: WatchedAccount,
        last: Timeline | None,
        unlisted: list[dict[str, Any]],
        timeline: Timeline,
        now: datetime,
    ) -> list[str]:
        """Open a case for each post that the poll should have listed. Return all that it no longer lists."""
        for post_id in account.suspicions.keys() & timeline.entries.keys():
            account.seen(entry, post_id, now)
        gone: list[tuple[str, float, str | None, datetime]] = [
            (p["post_id"], p["place"], None, p["last_seen_at"])
            for p in unlisted
            if p["post_id"] not in timeline.entries
        ]
        last = last or Timeline(now)
        for post_id in sorted(last.entries.keys() - timeline.entries.keys()):
            place, _, original_id = last.entries[post_id]
            if original_id and not self.checker.examines_reposts:
                continue
            gone.append((post_id, place, original_id, last.observed_at))
            if not original_id:
                sighting = {"post_id": post_id, "kind": "listed", "observed_at": last.observed_at}
                entry.add("sightings", {**account.key, **sighting})
        for post_id, place, original_id, seen_at in gone:
            if place > timeline.covered_after and account.suspect(
                entry, post_id, place, seen_at, now, original_id=original_id
            ):
                self.missing += 1
        return [post_id for post_id, *_ in gone]
