"""A walk down an account's feed, from its newest post to a given time. If cut short, it goes on later."""

from datetime import datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from crowdtrace._time import BEGINNING, Window

# A post can reach the feed a while after the time that it is filed under.
_LEAST_OVERLAP = timedelta(hours=1)
# A crawl harvests first if the last harvest is older than this.
STALE_AFTER = timedelta(days=1)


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

    @property
    def window(self) -> Window:
        return Window(self.since, self.until)

    @property
    def scope(self) -> tuple[bool, bool, Window]:
        return self.with_replies, self.dated, self.window


def last_start(earlier: list[Walk], like: Walk) -> datetime:
    return max((w.started_at for w in earlier if w.started_at and w.scope == like.scope), default=BEGINNING)


def walks_to_make(earlier: list[Walk], whole: Walk, refresh: timedelta) -> list[Walk]:
    """Unfinished walks come first, so that even a small budget gets to the end of a feed."""
    unfinished = [walk for walk in earlier if walk.scope == whole.scope and not walk.finished]
    if whole.dated:
        return unfinished or [whole]
    started = last_start(earlier, whole)
    if started == BEGINNING:
        return [whole]
    down_to = max(whole.since, started - max(refresh, _LEAST_OVERLAP))
    return unfinished + ([whole.model_copy(update={"down_to": down_to})] if down_to < whole.until else [])


def is_harvested(earlier: list[Walk], wanted: Walk, refresh: timedelta, now: datetime) -> bool:
    """Whether the store holds all posts of the wanted window, give or take the last day's.

    Their counts must be of the last day, or from when they had settled.
    """
    recent = min(min(wanted.until, now) + refresh, now - STALE_AFTER)
    unfinished = {walk.scope for walk in earlier if not walk.finished}
    return any(
        walk.with_replies == wanted.with_replies
        and walk.window.covers(wanted.window)
        and walk.scope not in unfinished
        and (walk.started_at or BEGINNING) >= recent
        for walk in earlier
    )
