"""A walk down an account's feed, from its newest post to a given time. If cut short, it goes on later."""

from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel

from crowdtrace.core.text import counted
from crowdtrace.core.time import BEGINNING, END, Window
from crowdtrace.features.posts.listing import MOST_READS, is_settled
from crowdtrace.platforms.records import REPOST_OF_GONE, WHOLE_ENOUGH, Page, Post
from crowdtrace.platforms.registry import CONNECTORS, LOOKUPS

# A post can reach the feed a while after the time that it is filed under.
_LEAST_OVERLAP = timedelta(hours=1)
# A crawl harvests first if the last harvest is older than this.
STALE_AFTER = timedelta(days=1)


class Baseline(BaseModel):
    """What the last whole walk to the end of a feed found. The rest of the count is replies, or is hidden."""

    listed: int = 0
    advertised: int = 0


class Walk(BaseModel):
    walk_id: str
    with_replies: bool
    # Made for a backfill or for explicit dates. Such a walk says nothing about what is outstanding.
    dated: bool
    # Posts outside this window are not kept.
    since: AwareDatetime
    until: AwareDatetime
    down_to: AwareDatetime
    # When the first page was read. Null until then.
    started_at: AwareDatetime | None = None
    cursor: str | None = None
    finished: bool = False
    # Posts found from `down_to` on, and how many the last walk found there.
    posts: int = 0
    expected_posts: int = 0
    # Of a finished walk. A `doubtful` one is read again by the next run; a `short` one stayed so.
    state: Literal["whole", "doubtful", "short", "unproven"] | None = None
    problem: str | None = None
    # A stored post that the walk should have met, and did not, is missing.
    proves_absence: bool = False
    # The account's count of posts when the walk began, and how many of those the walk has met.
    advertised: int | None = None
    listed: int = 0
    # The oldest time that the feed has shown, or the beginning of time at its end.
    reached: AwareDatetime | None = None
    # How often the walk has finished, and the most that it found.
    reads: int = 0
    most_found: int | None = None
    has_short_page: bool = False
    has_empty_page: bool = False
    has_faulty: bool = False
    # A re-read begins at the first short page, or else at the last page, with the counts from above it.
    reread_cursor: str | None = None
    posts_above: int = 0
    listed_above: int = 0

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        return cls(**{"listed": row["posts"], **{k: value for k, value in row.items() if value is not None}})

    def take(self, page: Page[Post], new_posts: list[Post], seen_at: datetime, platform: str) -> None:
        """Count a page, and move on. `new_posts` are those of its posts that no page above it had."""
        connector = CONNECTORS[platform]
        if not self.has_short_page:
            self.reread_cursor, self.posts_above, self.listed_above = self.cursor, self.posts, self.listed
            self.has_empty_page = not page.counted
            is_short = page.counted < WHOLE_ENOUGH * (page.size or connector.posts_per_page)
            self.has_short_page = is_short and page.cursor is not None
        if page.cursor and page.reached and page.reached >= self.until:
            # A short page above the window does not matter.
            self.has_short_page = self.has_empty_page = False
        else:
            self.has_faulty |= bool(page.faulty)
        # What was posted after the walk began is not in `advertised`.
        met = [post.listed_at for post in new_posts if post.listed_at <= (self.started_at or END)]
        reposts = (len(page.reposts) + page.skipped[REPOST_OF_GONE]) * connector.capabilities.counts_reposts
        self.listed += len(met) + len(page.faulty) + reposts
        self.posts += sum(self.down_to <= listed_at < self.until for listed_at in met)
        # A page that another run fetched may be older than the pages above it.
        self.started_at = min(self.started_at or END, seen_at)
        self.reached = page.reached or self.reached
        self.finished = page.cursor is None or (page.reached is not None and page.reached < self.down_to)
        self.cursor = None if self.finished else page.cursor

    def judge(self, at_end: bool, baseline: Baseline, platform: str) -> None:
        """Decide whether to believe a walk that has just finished, `at_end` of the feed or of its dates."""
        has_its_dates = self.reached is not None and self.reached < self.down_to and not self.has_short_page
        if self.advertised is None:
            agrees = not (self.has_short_page or self.has_empty_page)
        else:
            usual_gap = max(baseline.advertised - baseline.listed, 0)
            agrees = self.listed >= self.advertised - usual_gap or (has_its_dates and not at_end)
        well_short = not agrees and at_end and self._is_well_short(baseline, platform)
        found = self.listed if at_end else self.posts
        repeated = found == self.most_found
        self.reads, self.most_found, self.problem = self.reads + 1, max(found, self.most_found or 0), None
        if not agrees and not is_settled(self.reads, repeated, well_short):
            self.state = "doubtful"
        elif well_short:
            self.state = "short"
        else:
            self.state = "whole" if agrees or repeated else "unproven"
        if well_short and not has_its_dates:
            count = "" if self.advertised is None else f", and the account counts {self.advertised:,}"
            self.problem = f"its feed ended after {counted(self.listed, 'post')}{count}"
        if self.state == "whole":
            self.reached = BEGINNING if at_end else self.reached
            self.proves_absence = LOOKUPS[platform].feed_is_whole and not self.has_faulty

    def _is_well_short(self, baseline: Baseline, platform: str) -> bool:
        """Whether replies and private posts cannot explain what the feed lacks."""
        if self.has_empty_page and (self.advertised or self.listed):
            return True
        if self.advertised is None:
            return False
        can = CONNECTORS[platform].capabilities
        if (self.with_replies or not can.observes("replies")) and not can.counts_private_posts:
            return self.listed < WHOLE_ENOUGH * self.advertised
        return self.listed < WHOLE_ENOUGH * (baseline.listed - max(baseline.advertised - self.advertised, 0))

    def rewind(self, to_top: bool = False) -> None:
        if to_top:
            self.reread_cursor, self.posts_above, self.listed_above = None, 0, 0
        self.cursor, self.posts, self.listed = self.reread_cursor, self.posts_above, self.listed_above
        self.finished = self.has_short_page = self.has_empty_page = False

    def for_rereading(self) -> Self:
        reads = MOST_READS if self.state == "short" else self.reads
        walk = self.model_copy(update={"state": None, "expected_posts": 0, "reads": reads})
        walk.rewind()
        return walk

    @property
    def window(self) -> Window:
        return Window(self.since, self.until)

    @property
    def scope(self) -> tuple[bool, bool, Window]:
        return self.with_replies, self.dated, self.window


def last_start(earlier: list[Walk], like: Walk) -> datetime:
    return max((w.started_at for w in earlier if w.started_at and w.scope == like.scope), default=BEGINNING)


def _is_taken_up(walk: Walk, by: Walk) -> bool:
    """Nobody runs a backfill's dates twice, so the regular harvest takes over their re-reads."""
    is_within = walk.with_replies == by.with_replies and by.window.covers(walk.window)
    return not walk.finished and (walk.scope == by.scope or (walk.reads > 0 and not by.dated and is_within))


def walks_to_make(earlier: list[Walk], whole: Walk, refresh: timedelta, at_least_to: datetime) -> list[Walk]:
    """Unfinished walks come first, so that even a small budget gets to the end of a feed."""
    unfinished = [walk for walk in earlier if _is_taken_up(walk, whole)]
    if whole.dated:
        is_resumed = any(not walk.reads for walk in unfinished)
        return unfinished if is_resumed else [*unfinished, whole]
    started = last_start(earlier, whole)
    if started == BEGINNING:
        return [*unfinished, whole]
    down_to = max(whole.since, min(started - max(refresh, _LEAST_OVERLAP), at_least_to))
    return unfinished + ([whole.model_copy(update={"down_to": down_to})] if down_to < whole.until else [])


def is_harvested(earlier: list[Walk], wanted: Walk, refresh: timedelta, now: datetime) -> bool:
    """Whether the store holds all posts of the wanted window, give or take the last day's.

    Their counts must be of the last day, or from when they had settled.
    """
    recent = min(min(wanted.until, now) + refresh, now - STALE_AFTER)
    unfinished = {walk.scope for walk in earlier if not walk.finished and not walk.reads}
    if any(walk.problem and _is_taken_up(walk, wanted) for walk in earlier):
        return False
    return any(
        walk.with_replies == wanted.with_replies
        and walk.window.covers(wanted.window)
        and walk.scope not in unfinished
        and (walk.started_at or BEGINNING) >= recent
        for walk in earlier
    )
