"""Crawling one post: a request at a time, each saved along with the progress that it made."""

from collections.abc import Callable
from typing import Any

from crowdtrace._time import utc_now
from crowdtrace.net._errors import FetchError
from crowdtrace.platforms._paging import CursorTrail, PagingError
from crowdtrace.platforms._protocol import Connector, OptedOutError, RefusedError, UnavailableError
from crowdtrace.platforms._records import Comment, Item, Like, Page
from crowdtrace.posts._job import add_opt_outs, entry_for
from crowdtrace.posts._listing import CUT_SHORT, CUT_WITHOUT_TOKEN, Listing, PostWork
from crowdtrace.store._journal import Entry
from crowdtrace.store._opt_outs import id_digest

_FAILURES_PER_POST = 3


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
                if listing.state == "open" and not listing.is_cut:
                    continue
            todo.popleft()
            trail = CursorTrail()
            if self._work.unavailable:
                todo.clear()

    async def _fetch_page(self, listing: Listing, trail: CursorTrail) -> None:
        asked, sent_at = listing.cursor, utc_now()
        fetch = self._connector.comments if listing.kind == "comments" else self._connector.likes
        take = self._take_comments if listing.kind == "comments" else self._take_likes
        page: Page[Any] = await fetch(listing.subject_id, asked)
        entry = take(listing, page)
        listing.started_at = listing.started_at or sent_at
        listing.problem = None
        listing.cursor = page.cursor
        if page.cursor is None and page.cut_short:
            listing.problem = page.cut_short
            listing.cursor = CUT_SHORT if self._work.source.has_token else CUT_WITHOUT_TOKEN
        elif page.cursor is None or _has_caught_up(listing, page):
            listing.state, listing.cursor = "done", None
        self._save(entry, listing)
        if listing.state == "open":
            trail.check(asked, page)

    def _take_comments(self, listing: Listing, page: Page[Comment]) -> Entry:
        entry, now = entry_for(page, "comments", f"the comments below {listing.subject_id}"), utc_now()
        listing.fetched += page.counted
        opened = []
        for branch in page.branches:
            depth = listing.depth + branch.depth
            opened.append(self._work.want("comments", branch.comment_id, branch.reply_count, depth))
        for comment in page.items:
            depth = listing.depth + comment.depth
            entry.add("comments", {**self._key, **comment.model_dump(), "depth": depth, "observed_at": now})
            if comment.author_id:
                self._work.commenters.add(comment.author_id)
            opened.append(self._work.want("likes", comment.comment_id, comment.like_count, depth))
        self._unsaved += filter(None, opened)
        return entry

    def _take_likes(self, listing: Listing, page: Page[Like]) -> Entry:
        entry, now = entry_for(page, "likes", f"the likes of {listing.subject_id}"), utc_now()
        comment_id = None if listing.subject_id == self._work.post.post_id else listing.subject_id
        for like in page.items:
            entry.add(
                "likes", {**self._key, **like.model_dump(), "comment_id": comment_id, "observed_at": now}
            )
        listing.fetched += page.counted
        if listing.known_at:
            old = sum(
                like.created_at is not None and like.created_at < listing.known_at for like in page.items
            )
            listing.fetched -= old
        return entry

    def _note_failure(self, listing: Listing, error: FetchError) -> None:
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
                listing.cursor, listing.fetched = None, 0
        self._save(entry, listing)

    def _save(self, entry: Entry, listing: Listing) -> None:
        now = utc_now()
        for changed in (*self._unsaved, listing):
            entry.add("listings", {**self._key, **changed.model_dump(), "observed_at": now})
        self._unsaved = []
        self._save_entry(entry)


def _has_caught_up(listing: Listing, page: Page[Item]) -> bool:
    """Whether a recrawl has found all the new likes and reached those that the last crawl saw."""
    if listing.known_at is None or page.reached is None:
        return False
    return page.reached < listing.known_at and listing.covered >= (listing.advertised or 0)
