"""Reading hashtags' timelines. Each walk takes one stretch of time, from its newest post down.

A harvest walks all of the study period that no walk has taken yet, and a round of the watch only what is new.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.settings import Source
from crowdtrace.core.text import counted
from crowdtrace.core.time import BEGINNING, Window
from crowdtrace.features.posts.job import Collecting, entry_for
from crowdtrace.features.posts.rows import add_post, add_profile, add_topics
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.protocol import CursorTrail, HasHashtags, RefusedError
from crowdtrace.platforms.records import OPTED_OUT, id_digest
from crowdtrace.platforms.topics import OTHER_LANGUAGE, Topics
from crowdtrace.privacy.visibility import OPTED_OUT_PEOPLE
from crowdtrace.store.sql import Connection, first_column, records

# Posts from other servers arrive late, and may be filed behind those that were read already.
_OVERLAP = timedelta(minutes=10)
# How far back the watch reads a hashtag that no harvest has read.
_FIRST_LOOK = timedelta(hours=1)


class TagWalk(BaseModel):
    walk_id: str
    tag: str
    since: AwareDatetime
    until: AwareDatetime
    cursor: str | None = None
    finished: bool = False
    problem: str | None = None


def plan_tag_walks(
    con: Connection,
    source: Source,
    window: Window,
    now: datetime,
    newest_only: bool = False,
    again: bool = False,
) -> list[TagWalk]:
    """The newest first. With `again`, as in a backfill, the whole window is read whatever was read before."""
    window &= Window(until=now)
    if not (window and source.topics and not source.stream):
        return []
    walks = []
    for tag in dict.fromkeys(source.topics):
        key = {"source": source.name, "tag": tag}
        begun = [
            TagWalk(**row)
            for row in records(
                con, "FROM internal.tag_walks WHERE source = $source AND tag = $tag AND NOT finished", key
            )
            if window.covers(Window(row["since"], row["until"]))
        ]
        taken = [Window(walk.since, walk.until) for walk in begun] if again else _taken(con, key)
        stretches = _between(window, taken)
        if newest_only:
            begun = [walk for walk in begun if walk.since >= now - timedelta(days=1)]
            stretches = [stretch for stretch in stretches if stretch.until == now]
            stretches = stretches if taken else [stretch & Window(now - _FIRST_LOOK) for stretch in stretches]
        walks += begun
        walks += [
            TagWalk(walk_id=uuid4().hex, tag=tag, since=each.since, until=each.until) for each in stretches
        ]
    return sorted(walks, key=lambda walk: (walk.until, walk.since), reverse=True)


def known_opt_outs(con: Connection, source: Source) -> list[str]:
    """Only an author's own server tells of an opt-out, and a timeline has copies from elsewhere too."""
    if not source.topics or source.stream or source.ignore_noindex:
        return []
    return first_column(con, f"SELECT md5(id) FROM {OPTED_OUT_PEOPLE} WHERE platform = ?", [source.platform])


def _taken(con: Connection, key: dict[str, str]) -> list[Window]:
    """The walks' stretches, with those that touch joined."""
    query = """WITH marked AS (
            SELECT since, until, coalesce(since > max(until) OVER (
                ORDER BY since, until ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true) AS is_apart
            FROM internal.tag_walks WHERE source = $source AND tag = $tag AND since < until
        )
        SELECT min(since), max(until)
        FROM (SELECT *, sum(is_apart::INT) OVER (ORDER BY since, until) AS run FROM marked) GROUP BY run"""
    return [Window(*row) for row in con.execute(query, key).fetchall()]


def _between(window: Window, taken: list[Window]) -> list[Window]:
    free, start = [], window.since
    for stretch in sorted(taken, key=lambda stretch: stretch.since):
        free.append(Window(start, stretch.since) & window)
        start = max(start, stretch.until)
    return [stretch for stretch in (*free, Window(start, window.until)) if stretch]


class TagReader:
    def __init__(self, collecting: Collecting, planned: Sequence[TagWalk]) -> None:
        self._collecting, self._source = collecting, collecting.job.source
        saved = (
            {row["walk_id"]: TagWalk(**row) for row in collecting.journal.saved("tag_walks")}
            if planned
            else {}
        )
        self._walks = [saved.get(walk.walk_id, walk) for walk in planned]
        self._languages = Topics((), self._source.languages)
        self._opted_out = set(collecting.job.opted_out)
        self._posts: set[str] = set()
        self.pages = sum(walk.finished or bool(walk.cursor) for walk in saved.values())

    @property
    def note(self) -> str:
        unfinished = sum(not walk.finished for walk in self._walks)
        rest = f"; a later run goes on with {counted(unfinished, 'timeline')}" if unfinished else ""
        return f" Found {counted(len(self._posts), 'post')} by hashtag{rest}." if self._walks else ""

    async def read(self, requests: float | None) -> None:
        """Take the walks a page at a time in turn, so that a busy hashtag cannot spend all the requests."""
        collecting, trails = self._collecting, {walk.walk_id: CursorTrail() for walk in self._walks}
        if not (waiting := [walk for walk in self._walks if not walk.finished]):
            return
        spent = collecting.ledger.spent_by_batch(collecting.batch.id)
        cap = None if requests in (None, float("inf")) else spent + int(requests or 0)
        async with collecting.connected(collecting.allowance(cap)) as connector:
            assert isinstance(connector, HasHashtags)
            try:
                while waiting:
                    walk = waiting.pop(0)
                    if await self._read_page(connector, walk, trails[walk.walk_id]):
                        waiting.append(walk)
            except StopCollectingError as stop:
                # Only its own part of the budget may be spent, and the rest of the run goes on.
                if isinstance(stop, HostTroubleError):
                    collecting.stopped = stop

    async def _read_page(self, connector: HasHashtags, walk: TagWalk, trail: CursorTrail) -> bool:
        """Return whether to read another."""
        collecting, source, asked = self._collecting, self._source, walk.cursor
        asked_at, entry = collecting.clock.moment(), Entry()
        try:
            page, authors = await connector.tagged(walk.tag, asked, walk.until)
            entry = entry_for(page, "posts", f"the timeline of {walk.tag}")
            wanted = collecting.job.run.window(source)
            for post in page.items:
                if post.listed_at not in wanted:
                    entry.drop(Counter({"outside the period": 1}))
                elif authors[post.author_id].server and id_digest(post.author_id) in self._opted_out:
                    entry.drop(Counter({OPTED_OUT: 1}))
                elif not self._languages.takes_language([post.language]):
                    entry.drop(Counter({OTHER_LANGUAGE: 1}))
                else:
                    add_profile(entry, source.platform, authors[post.author_id], asked_at)
                    add_post(entry, source.platform, post.author_id, post, asked_at)
                    add_topics(entry, source, post, [walk.tag], asked_at)
                    self._posts.add(post.post_id)
            self.pages += 1
            is_past = (
                page.reached is not None and page.reached < max(walk.since, BEGINNING + _OVERLAP) - _OVERLAP
            )
            walk.finished, walk.problem = page.cursor is None or is_past, None
            if not walk.finished:
                trail.check(asked, page)
            walk.cursor = page.cursor
        except FetchError as error:
            collecting.report(f"{walk.tag}: {error}")
            # The cursor may have expired.
            walk.problem, walk.cursor = str(error), None if isinstance(error, RefusedError) else asked
        # A walk that never began claims no stretch, so the next one takes it too.
        if walk.problem and not (asked or walk.cursor):
            walk = walk.model_copy(update={"until": walk.since, "finished": True})
        row = {"source": source.name, "platform": source.platform, **walk.model_dump()}
        entry.add("tag_walks", {**row, "observed_at": collecting.clock.moment()})
        collecting.journal.append(entry)
        return not (walk.finished or walk.problem)
