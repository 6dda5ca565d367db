"""Where each subject of a stream stands, and how a round's reading moves it on."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Literal, Self

from crowdtrace.platforms.bluesky.streams import Hole, Reading

# The kind `network` only keeps the place in a firehose that is read for accounts alone.
Kind = Literal["accounts", "topics", "network", "labels"]


@dataclass(frozen=True)
class Span:
    kind: Kind
    address: str
    account_id: str | None
    started_at: datetime
    ended_at: datetime
    seq: int | None = None
    rev: str | None = None
    gap_before: str | None = None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{field.name: row[field.name] for field in fields(cls)})

    def has_had(self, seq: int, time: datetime) -> bool:
        """A number alone would not do, as a server may start its count anew."""
        return time < self.ended_at if self.seq is None else time <= self.ended_at and seq <= self.seq

    def moved_to(self, kind: Kind, address: str) -> Self:
        """The same place in time. Numbers and revisions do not carry over to another stream."""
        if address != self.address:
            return type(self)(kind, address, self.account_id, self.ended_at, self.ended_at)
        return self if kind == self.kind else replace(self._anew(self.ended_at, None), kind=kind)

    def after(self, reading: Reading, own_hole: Hole | None = None) -> list[Self]:
        """The span that a hole has ended, if any, and then the one that is open."""
        span, ended = self, []
        if span.ended_at < reading.began_at:
            span = span._anew(reading.began_at, "the stream was not read")
        for hole in sorted(filter(None, (reading.hole, own_hole)), key=lambda hole: hole.since):
            if hole.until > max(hole.since, span.ended_at):
                if max(hole.since, span.ended_at) > span.started_at:
                    ended.append(replace(span, ended_at=max(hole.since, span.ended_at)))
                span = span._anew(hole.until, hole.reason)
        if reading.reached >= span.ended_at:
            span = replace(
                span, ended_at=reading.reached, seq=span.seq if reading.seq is None else reading.seq
            )
        return [*ended, span]

    def _anew(self, moment: datetime, reason: str | None) -> Self:
        return replace(self, started_at=moment, ended_at=moment, gap_before=reason)
