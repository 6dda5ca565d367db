"""One watched account during a round: its status, its gaps, and the posts that it is missing."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from crowdtrace.features.deletions.suspicion import Suspicion
from crowdtrace.features.posts import add_profile
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.lookup import AccountStatus, Evidence

# A poll is overdue after twice its planned interval and this.
_GRACE = timedelta(hours=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NOT_RUNNING = "the watch was not running, or its budget was spent"
_NOT_WATCHED = "the settings did not have the account watched"
_AWAY = {
    "opted_out": "the account has opted out of being shown to anonymous readers",
    "deactivated": "the account is deactivated",
    "suspended": "the account is suspended",
    "taken_down": "the account is taken down",
    "deleted": "the account is deleted",
    "protected": "the account is protected: it is there, but its posts are closed to this reader",
    "unavailable": "the platform does not show the account, and does not say why",
}


class WatchedAccount:
    def __init__(self, source: str, planned: Mapping[str, Any], now: datetime) -> None:
        self.id: str = planned["account_id"]
        self.key = {"platform": planned["platform"], "account_id": self.id}
        self.state: str = planned["state"] or "active"
        self.polled_at: datetime | None = planned["polled_at"]
        # The author of a topic post is not polled, and so has no row in `watched_accounts` and no gaps.
        self.by_topic = bool(planned.get("by_topic"))
        self._source = source
        self._poll_seconds: float | None = planned["poll_seconds"]
        self._events: int = planned["events"] or 0
        self._polls: int = planned["polls"] or 0
        self._watched_since: datetime = planned["watched_since"] or now
        self._due_by: datetime | None = planned["due_by"]
        self._problem: str | None = _NOT_WATCHED if planned["watched_until"] else planned["problem"]
        self._tried_at: datetime | None = planned["observed_at"]
        # Whether this round's poll has come to an end, good or bad.
        self.was_read = False
        # Each post's latest suspicion, and the suspicions that are to be examined in this round.
        self.suspicions: dict[str, Suspicion] = {}
        self.due: dict[str, Suspicion] = {}
        # The ids of the posts examined in this round, and of those that a lookup has answered for.
        self.examined: set[str] = set()
        self.answered: set[str] = set()
        # When the platform last showed each post that a sample has found refused.
        self.shown_at: dict[str, datetime] = {}

    def suspect(
        self, entry: Entry, post_id: str, place: float, last_seen_at: datetime, now: datetime, **known: Any
    ) -> Suspicion | None:
        """Open an episode, unless the post is in one. `place` is where the feed files it, in Unix seconds."""
        last = self.suspicions.get(post_id)
        if last and not last.seen_again_at:
            return None
        self.suspicions[post_id] = self.due[post_id] = suspicion = Suspicion(
            post_id=post_id,
            episode=last.episode + 1 if last else 1,
            suspected_at=now,
            last_seen_at=min(last_seen_at, now),
            first_missing_at=now,
            listed_at=_EPOCH + timedelta(seconds=place),
            **(last.model_dump(include={"proved_present_at", "reversed_at"}) if last else {}),
            **known,
        )
        self.save(entry, suspicion, now)
        return suspicion

    def seen(self, entry: Entry, post_id: str, now: datetime) -> None:
        """The platform shows the post. That clears a mere suspect; to undo a verdict takes a lookup."""
        suspicion = self.suspicions.get(post_id)
        if suspicion is None or suspicion.seen_again_at:
            return
        if not (suspicion.conclusion or suspicion.needs_the_host):
            suspicion.take("present", now)
            self.due.pop(post_id, None)
            self.save(entry, suspicion, now)
        # The platform also shows a post that its host withholds, so seeing it changes nothing.
        elif suspicion.conclusion not in (None, "withheld"):
            self.due[post_id] = suspicion

    def save(self, entry: Entry, suspicion: Suspicion, now: datetime) -> None:
        entry.add("suspicions", {**self.key, **vars(suspicion), "observed_at": now})

    def keep_lookup(
        self, entry: Entry, suspicion: Suspicion, finding: str, evidence: Evidence, now: datetime
    ) -> None:
        found = {"post_id": suspicion.post_id, "episode": suspicion.episode, "finding": finding}
        entry.add("lookups", {**self.key, **found, "evidence": evidence, "observed_at": now})

    def postpone(self, entry: Entry, suspicions: Iterable[Suspicion], now: datetime) -> None:
        """The account is away, so these suspicions and the due ones wait for its return."""
        for suspicion in (*suspicions, *self.due.values()):
            suspicion.postpone(now)
            self.save(entry, suspicion, now)

    def note_status(self, entry: Entry, status: AccountStatus, evidence: Evidence, now: datetime) -> None:
        """A change of status is one event, however many posts it hides."""
        if status.profile:
            add_profile(
                entry, self.key["platform"], status.profile.model_copy(update={"account_id": self.id}), now
            )
        if status.state == self.state:
            return
        self.state, self._events = status.state, self._events + 1
        event = {"number": self._events, "kind": "restored" if self.state == "active" else self.state}
        seen = {"last_seen_at": self.polled_at, "evidence": evidence, "observed_at": now}
        entry.add("account_events", {**self.key, **event, **seen})
        self.note_failure(entry, _AWAY.get(self.state), now)

    def note_past_event(
        self, entry: Entry, kind: str, at: datetime, evidence: Evidence, now: datetime
    ) -> None:
        """A change of status that has since been undone."""
        self._events += 1
        event = {"number": self._events, "kind": kind, "last_seen_at": self.polled_at, "evidence": evidence}
        entry.add("account_events", {**self.key, **event, "observed_at": at})
        if kind != "restored":
            self._problem = self._problem or _AWAY[kind]
        self._save(entry, now)

    def note_failure(self, entry: Entry, problem: str | None, now: datetime) -> None:
        """This opens a gap, or keeps one open. A gap keeps its first reason, unless the account is away."""
        self._problem = _AWAY.get(self.state) or self._problem or problem
        self._save(entry, now)

    def note_unread(self, entry: Entry, why: str, now: datetime) -> None:
        """Record a gap, but keep the time of the last try, so that the schedule polls the account soon."""
        self.note_failure(entry, why, self._tried_at or now)

    def note_poll(self, entry: Entry, began_at: datetime, planned: Mapping[str, Any], now: datetime) -> None:
        interval_seconds, self._poll_seconds = planned["interval_seconds"], planned["unslowed_seconds"]
        if self._problem or (self._due_by and self._due_by < began_at):
            gap = {"started_at": self.polled_at or self._watched_since, "ended_at": now, "observed_at": now}
            reason = self._problem or NOT_RUNNING
            entry.add("closed_gaps", {**self.key, **gap, "reason": reason})
        self._problem, self.polled_at, self._polls = None, began_at, self._polls + 1
        self._due_by = now + timedelta(seconds=2 * min(interval_seconds, 1e9)) + _GRACE
        self._save(entry, now)

    def _save(self, entry: Entry, now: datetime) -> None:
        if self.by_topic:
            return
        row = {
            "source": self._source,
            "state": self.state,
            "events": self._events,
            "polls": self._polls,
            "watched_since": self._watched_since,
            "polled_at": self.polled_at,
            "poll_seconds": self._poll_seconds,
            "due_by": self._due_by,
            "problem": self._problem,
            "observed_at": now,
        }
        entry.add("watched_accounts", {**self.key, **row})
