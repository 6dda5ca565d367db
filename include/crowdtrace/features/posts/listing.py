"""What there is to fetch for one post: its likes, its comments and theirs, and who reposted and quoted it."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self, get_args

from pydantic import AwareDatetime, BaseModel, PrivateAttr

from crowdtrace.core.settings import Source
from crowdtrace.core.time import BEGINNING
from crowdtrace.platforms.protocol import Connector
from crowdtrace.platforms.records import WHOLE_ENOUGH, Item, Page
from crowdtrace.platforms.registry import CONNECTORS

# A feed or list that is well short of its count is read this often before its length is accepted.
READS_OF_A_SHORT_LIST = 3
# Reads that never agree end here. A list that stayed short is read once more, after a pause.
MOST_READS = 5
LAST_READ_AFTER_DAYS = 7

Kind = Literal["likes", "comments", "reposts", "quotes"]
# Coverage is of these. The others are fetched only with `crawl_reposts`.
_INTERACTIONS: tuple[Kind, ...] = ("likes", "comments")
IS_OF_INTERACTIONS = f"kind IN {_INTERACTIONS}"
# The cursors of a listing whose rest the platform held back. It stays open, so its post is partial.
CUT_SHORT, CUT_WITHOUT_TOKEN = "(cut short)", "(cut short without a token)"
# The cursor of a listing that ended short of its count. The next run reads it again.
ASK_AGAIN = "(ask again)"
IS_CUT = f"coalesce(cursor IN ('{CUT_SHORT}', '{CUT_WITHOUT_TOKEN}'), false)"


def is_settled(reads: int, repeated: bool, well_short: bool) -> bool:
    """Whether to stop asking. A read is `repeated` if it found as much as the best before it, and no more."""
    return reads >= MOST_READS or (repeated and (reads >= READS_OF_A_SHORT_LIST or not well_short))


def due_for_last_read(now: str) -> str:
    """SQL for a row of `feed_walks` or `listings`."""
    waited = f"observed_at < {now} - INTERVAL {LAST_READ_AFTER_DAYS} DAY"
    return f"(state = 'short' AND reads <= {MOST_READS} AND {waited})"


class PagedFetch(BaseModel):
    """One paged list. Its progress is a row of `listings`, so any later run can go on with it."""

    kind: Kind
    # The post, or one of its comments.
    subject_id: str
    depth: int = 0
    # A `short` list stayed well short of its count however often it was read.
    state: Literal["open", "done", "short", "unavailable"] = "open"
    # The platform's count when the listing was opened, and the entries it has listed since.
    advertised: int | None
    fetched: int = 0
    cursor: str | None = None
    started_at: AwareDatetime | None = None
    # Opened again because a count changed.
    recrawl: bool = False
    # The likes that an earlier listing, begun at `known_at`, covered. Only newer ones are fetched.
    known: int = 0
    known_at: AwareDatetime | None = None
    problem: str | None = None
    # Opened by the audit sample, which reads only comments. The rest waits for the ranking.
    audit: bool = False

    # Of this read: the likes from before `known_at`, and the entries of the count that became rows.
    refetched: int = 0
    kept: int = 0
    has_empty_page: bool = False
    has_faulty: bool = False
    # The rows that the store holds. Publishing counts them anew.
    stored: int = 0
    # What the last accepted read could not get: entries of the count, and replies further down.
    unlisted: int = 0
    unlisted_replies: int = 0
    # The reads that reached the end under this count, and the most that one of them found.
    reads: int = 0
    most_found: int | None = None
    read_before: bool = False
    # The read was whole, so a stored row that it lacks is missing from the platform.
    is_full: bool = False
    _kept_ids: set[str] = PrivateAttr(default_factory=set)

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        given = {name: value for name, value in row.items() if value is not None}
        return cls(**{"advertised": None, "kept": row["fetched"], **given})

    @property
    def is_cut(self) -> bool:
        return self.cursor in (CUT_SHORT, CUT_WITHOUT_TOKEN)

    @property
    def is_set_back(self) -> bool:
        """Whether the list is open, though this run can fetch no more of it."""
        return self.is_cut or self.cursor == ASK_AGAIN

    @property
    def accounted(self) -> int:
        """How much of the count needs no more fetching. Once the list has ended, that is all of it."""
        seen = self.known + self.fetched
        return max(self.advertised or 0, seen) if self.state in ("done", "short") else seen

    def keep(self, ids: Iterable[str]) -> set[str]:
        """Count these entries as kept. Return those that no page above has listed in this run."""
        new = set(ids) - self._kept_ids
        self._kept_ids |= new
        self.kept += len(new)
        return new

    def count(self, page: Page[Item], ids: list[str]) -> None:
        """Count a page of a list that is read whole. `ids` are those of its entries that became rows."""
        repeats = len(ids) - len(self.keep(ids))
        self.fetched += page.counted - repeats
        self.stored = max(self.stored, self.kept)

    def rewind(self) -> None:
        self.cursor, self.fetched, self.refetched, self.kept = None, 0, 0, 0
        self._kept_ids.clear()

    def catch_up(self) -> None:
        """The new likes are in, and the old ones need not be read."""
        self.state, self.cursor, self.reads = "done", None, 1
        self.stored += self.kept - self.refetched
        self._kept_ids.clear()

    def end(self, last: Page[Item]) -> None:
        """The list was read from its top to its end. Decide whether to believe it."""
        self.fetched += self.refetched
        self.known, self.known_at, self.refetched = 0, None, 0
        self.reads += 1
        self._kept_ids.clear()
        may_have_lost = self.kept < self.stored or (self.kind == "comments" and self.read_before)
        self.stored = max(self.stored, self.kept)
        total, hidden = max(self.advertised or 0, last.total or 0), last.unlisted_replies
        found = self.fetched - hidden
        repeated = found == self.most_found
        self.most_found = found if self.most_found is None else max(found, self.most_found)
        agrees = max(self.fetched, self.kept + self.unlisted) >= total and hidden <= self.unlisted_replies
        if self.fetched < WHOLE_ENOUGH * total:
            self.problem = f"the platform listed {self.fetched:,} of {total:,} {self.kind}"
        elif len(last.items) < WHOLE_ENOUGH * (len(last.items) + hidden):
            self.problem = f"the platform left out {hidden:,} of the replies to comments"
        well_short = self.problem is not None
        doubtful = not agrees and (well_short or self.has_empty_page or may_have_lost)
        if doubtful and not is_settled(self.reads, repeated, well_short):
            self.cursor = ASK_AGAIN
            return
        self.state = "short" if well_short else "done"
        # A server that keeps leaving out half of a list is more likely broken than right.
        self.is_full = (agrees or (repeated and self.fetched > total / 2)) and not self.has_faulty
        self.stored = self.kept if self.is_full else self.stored
        self.unlisted, self.unlisted_replies = max(self.accounted - self.stored, 0), hidden

    def per_page(self, connector: Connector | type[Connector]) -> int | None:
        return connector.comments_per_page if self.kind == "comments" else connector.likes_per_page

    def cost(self, connector: type[Connector]) -> int:
        """The fewest requests that can finish it."""
        per_page = self.per_page(connector)
        return max(1, math.ceil(((self.advertised or 0) - self.accounted) / per_page)) if per_page else 1


@dataclass(frozen=True, slots=True)
class Candidate:
    account_id: str
    post_id: str
    like_count: int | None
    comment_count: int | None
    interactions_covered: int
    interactions_unlisted: int = 0
    # When the post and its counts were last observed.
    counted_at: datetime | None = None
    # Its counts of these, if they are to be fetched.
    reposts_wanted: int | None = None
    quotes_wanted: int | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.account_id, self.post_id


class PostWork:
    def __init__(
        self, post: Candidate, listings: list[PagedFetch], source: Source, audit: bool = False
    ) -> None:
        self.post = post
        self.source = source
        self.audit = audit
        self._observes = CONNECTORS[source.platform].capabilities.observes
        self.listings = {(listing.kind, listing.subject_id): listing for listing in listings}
        unfinished = self.open_listings
        self.todo = deque(filter(self._is_wanted, unfinished))
        # Begun by the ranking and not finished. Such a post is never passed over.
        self.partial = any(not listing.audit for listing in unfinished)
        self.recrawl = all(listing.recrawl for listing in unfinished) and bool(listings)
        for listing in unfinished:
            listing.audit &= audit
        # Set by CrawlQueue: the post's AccountQueue, and the interactions credited as covered and unlisted.
        self.queue_index = 0
        self.credited: float = post.interactions_covered
        self.credited_unlisted = post.interactions_unlisted
        # What the `network` policy waits for, and learns from.
        self.under_way = False
        self.commenters: set[str] = set()
        if self.unavailable:
            self.todo.clear()
        else:
            # Comments first: they tell whether the post is still there, and what else it will cost.
            self.want("comments", post.post_id, post.comment_count)
            self.want("likes", post.post_id, post.like_count)
            self.want("reposts", post.post_id, post.reposts_wanted or 0)
            self.want("quotes", post.post_id, post.quotes_wanted or 0)

    def want(self, kind: Kind, subject_id: str, count: int | None, depth: int = 0) -> PagedFetch | None:
        """Open a listing, unless its count shows that there is nothing new in it."""
        on_comment = subject_id != self.post.post_id
        if kind == "likes" and not (
            self._observes("likers") and (self._observes("comment_likes") or not on_comment)
        ):
            return None
        last = self.listings.get((kind, subject_id))
        if last is None:
            changed = count != 0
        else:
            # A comment's count has just been read. A post's may be older than its list: see PROGRESS.
            fell = on_comment and count is not None and count < last.accounted
            # A branch's count says nothing about the replies further down.
            grown = (count or 0) > last.accounted or (kind == "comments" and depth > 0)
            changed = (grown or fell) and last.state != "open"
        return self.open(kind, subject_id, count, depth) if changed else None

    def open(self, kind: Kind, subject_id: str, count: int | None, depth: int = 0) -> PagedFetch:
        listing = PagedFetch(
            kind=kind,
            subject_id=subject_id,
            depth=depth,
            advertised=count,
            recrawl=self.recrawl,
            audit=self.audit,
        )
        if last := self.listings.get((kind, subject_id)):
            listing.read_before, listing.stored = True, last.stored
            if last.state == "done" or last.is_full:
                listing.unlisted, listing.unlisted_replies = last.unlisted, last.unlisted_replies
            # Only their times tell new likes from those that we have.
            has_times = kind == "likes" and self._observes("like_times")
            if has_times and last.state == "done" and (count or 0) > last.accounted:
                listing.known, listing.known_at = last.accounted, last.started_at
        self.listings[kind, subject_id] = listing
        if self._is_wanted(listing):
            self.todo.append(listing)
        return listing

    @property
    def open_listings(self) -> list[PagedFetch]:
        return [
            listing
            for listing in self.listings.values()
            if listing.state == "open" and not listing.is_set_back
        ]

    @property
    def unavailable(self) -> bool:
        own = (self.listings.get((kind, self.post.post_id)) for kind in get_args(Kind))
        return any(listing and listing.state == "unavailable" for listing in own)

    @property
    def cost(self) -> int:
        """The fewest requests that can finish it. Comments that turn out to have likes add to this."""
        return sum(listing.cost(CONNECTORS[self.source.platform]) for listing in self.todo)

    @property
    def unseen_comments(self) -> int:
        waiting = (listing for listing in self.todo if listing.kind == "comments")
        return sum(max((listing.advertised or 1) - listing.fetched, 1) for listing in waiting)

    @property
    def interactions(self) -> int:
        """The likes and comments that can be crawled."""
        return (self.post.like_count or 0) * self._observes("likers") + (self.post.comment_count or 0)

    @property
    def interactions_covered(self) -> int:
        return sum(min(self._count_for(listing), listing.stored) for listing in self._own_listings())

    @property
    def interactions_unlisted(self) -> int:
        """The interactions that the platform counts and will not list, as in `post_coverage`."""
        unlisted = 0
        for listing in self._own_listings():
            lacking = max(self._count_for(listing) - listing.stored, 0)
            if listing.is_cut:
                unlisted += min(lacking, max((listing.advertised or 0) - listing.stored, 0))
            elif listing.state in ("done", "short"):
                unlisted += min(lacking, listing.unlisted)
        return unlisted

    def full_thread(self) -> PagedFetch | None:
        """The post's listing of comments, if it and all the branches that it led to were read in full."""
        root = self.listings.get(("comments", self.post.post_id))
        if not (root and root.is_full and root.started_at):
            return None
        for listing in self.listings.values():
            is_current = listing.state == "open" or (listing.started_at or BEGINNING) >= root.started_at
            if listing.kind == "comments" and is_current and not listing.is_full:
                return None
        return root

    def _count_for(self, listing: PagedFetch) -> int:
        return (self.post.like_count if listing.kind == "likes" else self.post.comment_count) or 0

    def _is_wanted(self, listing: PagedFetch) -> bool:
        return listing.kind == "comments" or not self.audit

    def _own_listings(self) -> list[PagedFetch]:
        found = (self.listings.get((kind, self.post.post_id)) for kind in _INTERACTIONS)
        return [listing for listing in found if listing]
