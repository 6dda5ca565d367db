"""Crawling one post, with its progress saved after each request, and confirming that it still exists."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from typing import Any

from crowdtrace.core.time import BEGINNING, END, utc_now
from crowdtrace.features.posts.job import Collecting, add_opt_outs, entry_for
from crowdtrace.features.posts.listing import CUT_SHORT, CUT_WITHOUT_TOKEN, Kind, PagedFetch, PostWork
from crowdtrace.features.posts.rows import add_comment, add_label_read, add_post, add_repost
from crowdtrace.net.errors import FetchError
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.protocol import (
    POSTS_PER_LOOKUP,
    Connector,
    CursorTrail,
    OptedOutError,
    PagingError,
    RefusedError,
    ShowsPosts,
    UnavailableError,
)
from crowdtrace.platforms.records import Comment, Item, Like, Page, Post, Repost, id_digest
from crowdtrace.platforms.registry import CONNECTORS

_Fetch = Callable[[str, str | None], Awaitable[Page[Any]]]
_Take = Callable[[PagedFetch, Page[Any]], Entry]

_FAILURES_PER_POST = 3

# The last request of a budget goes to a lookup, and not to a post, only for posts last seen this long ago.
_WORTH_THE_LAST_REQUEST = timedelta(hours=1)


class PostCrawl:
    def __init__(self, work: PostWork, connector: Connector, save: Callable[[Entry], None]) -> None:
        self._work = work
        self._connector = connector
        self._save_entry = save
        self._key = {
            "platform": work.source.platform,
            "account_id": work.post.account_id,
            "post_id": work.post.post_id,
        }
        # Saved with the first reply, so a post that got no request stays uncrawled.
        self._unsaved = work.open_listings
        self.problems: list[str] = []
        # Likes that came after the post's count was observed, and so are not in it.
        self._late_likes = 0

    async def run(self, pages: float) -> None:
        """Fetch up to this many pages. A listing that fails stays open for a later run."""
        todo, trail = self._work.todo, CursorTrail()
        while todo and pages > 0 and len(self.problems) < _FAILURES_PER_POST:
            pages -= 1
            listing = todo[0]
            try:
                await self._fetch_page(listing, trail)
            except FetchError as error:
                self._note_failure(listing, error)
            else:
                if listing.state == "open" and not listing.is_set_back:
                    continue
            todo.popleft()
            trail = CursorTrail()
            if self._work.unavailable:
                todo.clear()

    def save_open_listings(self) -> None:
        self._save(Entry(), self._unsaved.pop())

    async def _fetch_page(self, listing: PagedFetch, trail: CursorTrail) -> None:
        asked, sent_at = listing.cursor, utc_now()
        connector = self._connector
        readers: dict[Kind, tuple[_Fetch, _Take]] = {
            "comments": (connector.comments, self._take_comments),
            "likes": (connector.likes, self._take_likes),
            "reposts": (connector.reposters, self._take_reposts),
            "quotes": (connector.quotes, self._take_quotes),
        }
        fetch, take = readers[listing.kind]
        page, per_page = await fetch(listing.subject_id, asked), listing.per_page(connector)
        # Some servers end a list with an empty page, but then the page before it is seldom full.
        after_full_pages = (listing.fetched + listing.refetched) % (page.size or per_page or 1) == 0
        listing.has_empty_page |= after_full_pages and not page.counted
        listing.has_faulty |= bool(page.faulty)
        entry = take(listing, page)
        listing.started_at = listing.started_at or sent_at
        listing.problem = None
        listing.cursor = page.cursor
        if page.cursor is None and page.cut_short and page.total is None:
            listing.problem = page.cut_short
            listing.cursor = CUT_SHORT if self._work.source.has_token else CUT_WITHOUT_TOKEN
        elif page.cursor is None:
            listing.end(page)
        elif self._has_caught_up(listing, page):
            listing.catch_up()
        self._save(entry, listing)
        if listing.state == "open":
            trail.check(asked, page)

    def _take_comments(self, listing: PagedFetch, page: Page[Comment]) -> Entry:
        entry, now = entry_for(page, "comments", f"the comments below {listing.subject_id}"), utc_now()
        nested = self._connector.capabilities.counts_nested_comments
        counted = [comment.comment_id for comment in page.items if nested or comment.depth == 1]
        listing.count(page, counted)
        opened = []
        for branch in page.branches:
            depth = listing.depth + branch.depth
            opened.append(self._work.want("comments", branch.comment_id, branch.reply_count, depth))
        for comment in page.items:
            depth = listing.depth + comment.depth
            add_comment(entry, self._key, comment.model_copy(update={"depth": depth}), now)
            if comment.author_id:
                self._work.commenters.add(comment.author_id)
            opened.append(self._work.want("likes", comment.comment_id, comment.like_count, depth))
        add_label_read(entry, self._key["platform"], page.label_read, now)
        self._unsaved += filter(None, opened)
        return entry

    def _take_likes(self, listing: PagedFetch, page: Page[Like]) -> Entry:
        entry, now = entry_for(page, "likes", f"the likes of {listing.subject_id}"), utc_now()
        comment_id = None if listing.subject_id == self._work.post.post_id else listing.subject_id
        for like in page.items:
            entry.add(
                "likes", {**self._key, **like.model_dump(), "comment_id": comment_id, "observed_at": now}
            )
        times = {like.user_id: like.created_at for like in page.items}
        new = [times[user_id] for user_id in listing.keep(times)]
        old = sum(at is not None and at < (listing.known_at or BEGINNING) for at in new)
        listing.fetched += page.counted - (len(page.items) - len(new)) - old
        listing.refetched += old
        if not listing.known_at:
            listing.stored = max(listing.stored, listing.kept)
        else:
            self._late_likes += sum(at is not None and at > (self._work.post.counted_at or END) for at in new)
        return entry

    def _take_reposts(self, listing: PagedFetch, page: Page[Like]) -> Entry:
        entry, now = entry_for(page, "reposts", f"the reposts of {listing.subject_id}"), utc_now()
        post = self._work.post
        for by in page.items:
            repost = Repost(
                None, post.post_id, by.created_at, by.user_id, by.user_handle, post.account_id, None
            )
            add_repost(entry, self._key["platform"], repost, now)
        listing.count(page, [by.user_id for by in page.items])
        return entry

    def _take_quotes(self, listing: PagedFetch, page: Page[Post]) -> Entry:
        """A quote is a post of its own author, whom no source need name."""
        entry, now = entry_for(page, "posts", f"the quotes of {listing.subject_id}"), utc_now()
        platform = self._key["platform"]
        for quote in page.items:
            add_post(entry, platform, quote.author_id, quote, now)
        add_label_read(entry, platform, page.label_read, now)
        for account_id, handle in page.handles.items():
            account = {"platform": platform, "account_id": account_id, "handle": handle, "opted_out": False}
            entry.add("accounts", {**account, "observed_at": now})
        listing.count(page, [quote.post_id for quote in page.items])
        return entry

    def _has_caught_up(self, listing: PagedFetch, page: Page[Item]) -> bool:
        """Whether a recrawl has reached the known likes, and the new ones explain the count.

        With fewer, some are lacking. With more, some old ones were taken back. Either way it reads on.
        """
        if listing.known_at is None or page.reached is None or page.reached >= listing.known_at:
            return False
        return 0 <= listing.accounted - (listing.advertised or 0) <= self._late_likes

    def _note_failure(self, listing: PagedFetch, error: FetchError) -> None:
        entry = Entry()
        if isinstance(error, OptedOutError):
            add_opt_outs(entry, [id_digest(error.user_id)])
        if isinstance(error, UnavailableError):
            listing.state = "unavailable"
        else:
            listing.problem = str(error)
            self.problems.append(f"the {listing.kind} of {listing.subject_id}: {error}")
            if isinstance(error, RefusedError | PagingError):
                # The cursor may have expired, or lead to counted pages, so the next run starts from the top.
                listing.rewind()
        self._save(entry, listing)

    def _save(self, entry: Entry, listing: PagedFetch) -> None:
        now = utc_now()
        for changed in (*self._unsaved, listing):
            entry.add("listings", {**self._key, **changed.model_dump(), "observed_at": now})
        full = self._work.full_thread() if listing.kind == "comments" else listing
        # A first list of reposters can lack one that a feed has brought.
        if full and full.is_full and (full.read_before or full.kind == "reposts"):
            subject = full.model_dump(include={"kind", "subject_id"})
            entry.add("full_listings", {**self._key, **subject, "observed_at": full.started_at})
        self._unsaved = []
        self._save_entry(entry)


class PresenceCheck:
    """Confirms that crawled posts still exist, on a platform that lists the likes of a deleted post.

    A thread shows that its post exists, and so does this run's own harvest. The rest are looked up.
    """

    def __init__(self, collecting: Collecting) -> None:
        self._collecting = collecting
        self._run_started_at = collecting.job.run.started_at
        self._outlive = CONNECTORS[collecting.job.source.platform].capabilities.likes_outlive_posts
        self._waiting: dict[str, PostWork] = {}

    @property
    def fills_a_lookup(self) -> bool:
        return len(self._waiting) >= POSTS_PER_LOOKUP

    def add(self, work: PostWork) -> None:
        if self._is_unseen(work, timedelta()):
            self._waiting[work.post.post_id] = work

    def needs_a_request(self, under_way: Iterable[PostWork]) -> bool:
        works = (*self._waiting.values(), *under_way)
        return any(self._is_unseen(work, _WORTH_THE_LAST_REQUEST) for work in works)

    async def look_up(self, connector: Connector) -> list[PostWork]:
        """The posts that were not shown. Each now has its thread to read, and is partial until then."""
        absent = []
        with self._collecting.until_stopped():
            while isinstance(connector, ShowsPosts) and (post_ids := list(self._waiting)[:POSTS_PER_LOOKUP]):
                try:
                    shown = {post.post_id for post in await connector.whole_posts(post_ids)}
                except FetchError:
                    shown = set()
                for work in map(self._waiting.pop, post_ids):
                    if work.post.post_id not in shown:
                        work.open("comments", work.post.post_id, 0)
                        PostCrawl(work, connector, self._collecting.journal.append).save_open_listings()
                        absent.append(work)
        # These posts belong to this phase's queue, so none may be carried into the next.
        self._waiting.clear()
        return absent

    def _is_unseen(self, work: PostWork, leeway: timedelta) -> bool:
        has_thread = ("comments", work.post.post_id) in work.listings
        seen_at = work.post.counted_at or BEGINNING
        return self._outlive and not (has_thread or work.recrawl) and seen_at < self._run_started_at - leeway
