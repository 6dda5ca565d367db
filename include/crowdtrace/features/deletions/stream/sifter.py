"""Choosing, among a stream's events, those of the watched accounts and of the topics.

What is chosen stays in memory until its authors' profiles are checked, so a round takes only so much.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import md5

from crowdtrace.core.settings import Source
from crowdtrace.core.time import Clock
from crowdtrace.features.deletions.stream.spans import Span
from crowdtrace.platforms.bluesky import posts
from crowdtrace.platforms.bluesky.frames import POSTS, PROFILES, Change, Frame
from crowdtrace.platforms.bluesky.proofs import time_of
from crowdtrace.platforms.bluesky.streams import Hole
from crowdtrace.platforms.bluesky.views import OPT_OUT_LABEL
from crowdtrace.platforms.json_api import MALFORMED
from crowdtrace.platforms.records import Post
from crowdtrace.platforms.topics import OTHER_LANGUAGE, Topics

MOST_EVENTS, MOST_RECORD_BYTES = 20_000, 32 * 2**20
NOT_OURS, REPEATED, MALFORMED_POST = (
    "an event of no watched account or topic",
    "listed twice",
    "a malformed post",
)
# SQL for the number that `digest` gives.
DIGEST = "('0x' || md5({})[:15])::BIGINT"
# A commit's own time is believed if the stream had it within this long.
_LONGEST_DELAY = timedelta(minutes=1)


def digest(text: str) -> int:
    return int(md5(text.encode(), usedforsecurity=False).hexdigest()[:15], 16)


@dataclass(slots=True)
class Event:
    seq: int
    time: datetime
    account_id: str
    event_id: str
    kind: str
    post_id: str | None = None
    # None for a delete, and for a reply that is not to be stored.
    post: Post | None = None
    topics: Sequence[str] = ()


@dataclass
class Sifter:
    source: Source
    # Where each watched account stands, and where the topics do.
    accounts: dict[str, Span]
    topic_span: Span | None
    # The sorted digests of the ids of the stored topic posts, and of their authors.
    known: Sequence[int]
    # As many as the round can afford to check.
    most_authors: float
    clock: Clock
    dropped: Counter[str] = field(default_factory=Counter)
    # Those with a post to store, in the order in which they came.
    authors: dict[str, None] = field(default_factory=dict)
    # On the firehose: each watched account's last revision, and where its chain of commits broke.
    revs: dict[str, str] = field(default_factory=dict)
    holes: dict[str, Hole] = field(default_factory=dict)
    is_full: bool = False

    def __post_init__(self) -> None:
        self._topics = Topics(self.source.topics, self.source.languages) if self.topic_span else None
        self._events: dict[tuple[str, str], Event] = {}
        self._new_ids: set[str] = set()
        self._bytes = 0

    def is_wanted(self, account_id: str) -> bool:
        return self._topics is not None or account_id in self.accounts

    def is_stored(self, some_id: str) -> bool:
        """Whether this is the id of a topic post in the store, or of the author of one."""
        if not self.known:
            return False
        place = bisect_left(self.known, number := digest(some_id))
        return place < len(self.known) and self.known[place] == number

    def take(self, events: list[Event], frame: Frame) -> bool:
        """Add what is ours to `events`, and return whether the round is full."""
        if frame.did in self.accounts:
            self._take(events, frame, self.accounts[frame.did], is_listed=True)
        elif self.topic_span and self._may_be_of_a_topic(frame):
            self._take(events, frame, self.topic_span, is_listed=False)
        else:
            self.dropped[NOT_OURS] += 1
        return self.is_full

    def _may_be_of_a_topic(self, frame: Frame) -> bool:
        """Nearly all of a network's events end here, so this does as little as it can."""
        assert self._topics
        for change in frame.changes:
            if change.operation != "create" or change.collection != POSTS:
                return True
            try:
                if self._topics.may_be_in(posts.words_of(change.record)):
                    return True
            except MALFORMED:
                return True
        return frame.kind == "account"

    def _take(self, events: list[Event], frame: Frame, span: Span, is_listed: bool) -> None:
        now = self.clock.moment()
        time, did = min(frame.time or now, now), frame.did
        if span.has_had(frame.seq, time):
            self.dropped[REPEATED] += 1
            return
        kinds = [frame.status] if frame.status else []
        if is_listed and self._has_lost_commits(frame, span, time):
            kinds.append("sync")
        found: list[Event | str] = []
        for change in frame.changes:
            if change.collection == POSTS:
                found.append(self._of_post(frame, change, time, is_listed))
            elif change.collection == PROFILES and OPT_OUT_LABEL.encode() in bytes(change.record):
                kinds.append("opted_out")
        if kinds and (is_listed or self._is_ours(did)):
            found += [
                Event(frame.seq, time, did, f"{kind[:40]} {time.isoformat()}", kind[:40]) for kind in kinds
            ]
        for event in found or ["an event that is about no post" if is_listed else NOT_OURS]:
            if isinstance(event, str):
                self.dropped[event] += 1
            else:
                self._add(events, event)
        self.is_full = (
            len(self._events) >= MOST_EVENTS
            or self._bytes >= MOST_RECORD_BYTES
            or len(self.authors) >= self.most_authors
        )

    def _of_post(self, frame: Frame, change: Change, time: datetime, is_listed: bool) -> Event | str:
        """The event, or why it is dropped."""
        uri = f"at://{frame.did}/{POSTS}/{change.rkey}"
        event = Event(frame.seq, time, frame.did, frame.rev or "", change.operation, uri)
        if change.operation == "delete":
            return event if is_listed or self._is_ours(uri) else NOT_OURS
        # A proof of the deletion must be signed after this time, and the stream's may be a moment later.
        made_at = time_of(frame.rev or "") or time
        try:
            post, languages = posts.from_record(
                uri,
                frame.did,
                change.cid,
                change.record,
                made_at if time - _LONGEST_DELAY < made_at < time else time,
            )
        except MALFORMED:
            return MALFORMED_POST
        why_not = NOT_OURS
        is_new = self.topic_span and not self.topic_span.has_had(frame.seq, time)
        if self._topics and is_new and (not is_listed or self._may_be_of_a_topic(frame)):
            event.topics = self._topics.found_in(post.text or "", post.parts.tags if post.parts else ())
            if event.topics and not self._topics.takes_language(languages):
                event.topics, why_not = (), OTHER_LANGUAGE
            elif event.topics and time not in self.source.window:
                event.topics, why_not = (), "outside the period"
        if (
            event.topics
            or (is_listed and (self.source.include_replies or not post.reply_to_id))
            or self._is_ours(uri)
        ):
            event.post = post
            self._bytes += len(change.record)
        elif not is_listed:
            return why_not
        return event

    def _add(self, events: list[Event], event: Event) -> None:
        key = event.post_id or event.account_id, event.event_id
        if earlier := self._events.get(key):
            if (earlier.kind == "delete") == (event.kind == "delete"):
                self.dropped[REPEATED] += 1
                return
            # A delete and a create of one path, in one commit, are a rewrite.
            earlier.kind = event.kind = "update"
            if earlier.post or not event.post:
                return
        self._events[key] = event
        events.append(event)
        if event.post:
            self.authors[event.account_id] = None
            if event.topics:
                self._new_ids.update((event.post.post_id, event.account_id))
        elif event.post_id and event.kind != "delete":
            self.dropped["a reply, and include_replies is off"] += 1

    def _is_ours(self, some_id: str) -> bool:
        return some_id in self._new_ids or self.is_stored(some_id)

    def _has_lost_commits(self, frame: Frame, span: Span, time: datetime) -> bool:
        """Each commit on the firehose names the one before it, and a `#sync` the newest."""
        if frame.rev is None or not (frame.since or frame.kind == "sync"):
            return False
        last = self.revs.get(frame.did, span.rev)
        if last and frame.rev <= last:
            return False
        self.revs[frame.did] = frame.rev
        if last in (None, frame.since):
            return False
        self.holes[frame.did] = Hole(span.ended_at, time, "the account's commits did not follow each other")
        return True
