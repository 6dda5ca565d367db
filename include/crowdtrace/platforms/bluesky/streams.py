"""Catching up on one of Bluesky's streams, and saying how far that has come on evidence.

Silence proves nothing. An event proves that all before it was sent. On the firehose and at a labeler, so does
the error FutureCursor in answer to the next number.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, ClassVar

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.time import END, Clock
from crowdtrace.net.errors import FetchError, TooLargeError, TransientError
from crowdtrace.net.websocket import MOST_FRAME_BYTES, Ending, Listening, StreamClient, UpgradeRefusedError
from crowdtrace.platforms.bluesky.frames import (
    POSTS,
    PROFILES,
    Decode,
    Frame,
    Notice,
    from_firehose,
    from_jetstream,
)
from crowdtrace.platforms.json_api import MALFORMED

LABELS = "/xrpc/com.atproto.label.subscribeLabels"
MALFORMED_FRAME, TOO_LARGE = "a malformed frame", f"a frame of over {MOST_FRAME_BYTES // 2**20} MB"
TOO_OLD = "the server no longer had the events since the last round"
OUT_OF_TIME, FULL = "the round's time for it was over", "the round had taken as many posts as it may"
# How long a silent Jetstream is waited for. Elsewhere silence only prompts the question whether more is left.
SILENCE_SECONDS = 1.0
# After the event that proves us up to date, the rest of its commit may still be on its way.
LINGER_SECONDS = 0.25

# A time further ahead of our clock than this proves nothing.
_CLOCKS_DIFFER = timedelta(minutes=10)
_MOST_CONNECTIONS, _MOST_FAILURES = 100, 3
_EPOCH = datetime.fromisoformat("1970-01-01T00:00Z")

# It is given each frame, and returns whether the round has no room for another.
Keep = Callable[[Frame], bool]


@dataclass(frozen=True)
class Hole:
    """Events between these times may be lost."""

    since: datetime
    until: datetime
    reason: str


@dataclass
class Reading:
    """All events from `began_at` to `reached` were read, but for those in the `hole`."""

    began_at: datetime
    reached: datetime
    seq: int | None
    hole: Hole | None = None
    # Why it is not up to date. A silent Jetstream is no problem, and no proof either.
    problem: str | None = None
    frames: int = 0
    dropped: Counter[str] = field(default_factory=Counter)


class Reader(ABC):
    """For one round of one connection, which it opens again as often as it gets further."""

    subprotocol: ClassVar[str | None] = None
    goes_on_by_number: ClassVar[bool] = False
    # How many events in a row must agree that a time has come.
    witnesses: ClassVar[int] = 1

    def __init__(
        self, client: StreamClient, url: str, reading: Reading, keep: Keep, decode: Decode, clock: Clock
    ) -> None:
        self.reading = reading
        # Events after this are left for the next round.
        self.leave_after = END
        self.untrusted = False
        self._client, self._url, self._keep, self._decode, self._clock = client, url, keep, decode, clock
        self._started_at = clock.moment()
        self._believable = self._started_at + _CLOCKS_DIFFER
        self._times: deque[datetime] = deque(maxlen=self.witnesses)
        self._is_losing = self._is_done = False
        self._error: str | None = None
        self._until = 0.0

    async def catch_up(self, until: float) -> Reading:
        """`until` is by the event loop's clock. A failure is noted as the reading's `problem`."""
        self._until, reading, failures = until, self.reading, 0
        first_seq = reading.seq
        try:
            for _ in range(_MOST_CONNECTIONS):
                before, self._error = reading.seq, None
                try:
                    if await self._read_some():
                        break
                except TransientError:
                    failures = failures + 1 if reading.seq == before else 0
                    if failures >= _MOST_FAILURES:
                        raise
                    await self._clock.sleep(failures / 2)
            else:
                reading.problem = f"the connection ended {_MOST_CONNECTIONS} times"
        except (FetchError, StopCollectingError) as error:
            reading.problem = str(error)
        self._settle()
        if self._is_losing and self.goes_on_by_number and reading.seq != first_seq:
            # The next round begins past the loss, and would not meet it again.
            self._times.clear()
            self._reach(self._clock.moment())
        return reading

    @abstractmethod
    async def _read_some(self) -> bool:
        """Return whether the round is over."""

    @abstractmethod
    def _params(self, cursor: int | None) -> dict[str, Any]: ...

    async def _listen(self, cursor: int | None, silence_seconds: float) -> Ending:
        ending = await self._connect(cursor, self._take, silence_seconds)
        if self._error and self._error != "FutureCursor":
            raise TransientError(f"the server ended the stream with {self._error!r}")
        if ending == "out of time":
            raise FetchError(OUT_OF_TIME)
        return ending

    async def _connect(
        self, cursor: int | None, take: Callable[[bytes], float | None], silence: float
    ) -> Ending:
        if asyncio.get_running_loop().time() >= self._until:
            raise FetchError(OUT_OF_TIME)
        how = Listening(self._until, silence, self.subprotocol, self.untrusted)
        return await self._client.listen(self._url, self._params(cursor), take, how)

    async def _peek(self, cursor: int | None, silence_seconds: float) -> Frame | Notice | None:
        """The first event or error from this cursor on, if one comes."""
        found: list[Frame | Notice] = []

        def take(raw: bytes) -> float | None:
            try:
                frame = self._decode(raw)
            except MALFORMED:
                return 0
            if isinstance(frame, Frame) or (frame and frame.is_error):
                found.append(frame)
            return 0 if found else None

        await self._connect(cursor, take, silence_seconds)
        return found[0] if found else None

    async def _past_the_large_frame(self, cursor: int) -> int:
        """The first cursor from this one on that does not begin with a frame above the limit."""

        async def is_past(step: int) -> bool:
            try:
                await self._peek(cursor + step, SILENCE_SECONDS / 4)
            except TooLargeError:
                return False
            return True

        if await is_past(0):
            return cursor
        step = await _first_where(is_past, 1, 1)
        self.reading.dropped[TOO_LARGE] += 1
        self._lose(f"the stream had {TOO_LARGE}")
        return cursor + step

    def _take(self, raw: bytes) -> float | None:
        reading = self.reading
        try:
            frame = self._decode(raw)
        except MALFORMED:
            reading.dropped[MALFORMED_FRAME] += 1
            self._lose(f"the stream had {MALFORMED_FRAME}")
            return None
        if not isinstance(frame, Frame):
            return self._take_notice(frame)
        time = frame.time if frame.time and frame.time <= self._believable else None
        if time and time > self.leave_after:
            self._reach(self.leave_after)
            self._is_done = True
            return 0
        reading.frames += 1
        if reading.seq is None or frame.seq > reading.seq:
            reading.seq = frame.seq
        is_full = self._keep(frame)
        if time:
            self._times.append(time)
            if self._is_losing or time > self._started_at:
                self._settle()
                self._is_done |= len(self._times) == self.witnesses and min(self._times) > self._started_at
        if is_full:
            reading.problem, self._is_done = None if self._is_done else FULL, True
            return 0
        return LINGER_SECONDS if self._is_done else None

    def _take_notice(self, notice: Notice | None) -> float | None:
        if notice is None:
            self.reading.dropped["a frame of an unknown kind"] += 1
        elif notice.is_error:
            self._error = notice.name or "an error"
            return 0
        elif notice.name == "OutdatedCursor":
            self._lose(TOO_OLD)
        return None

    def _lose(self, reason: str) -> None:
        """All of a round's losses make one hole, which stays open until later events close it."""
        self._settle()
        self._times.clear()
        self._is_losing, reading = True, self.reading
        reading.hole = reading.hole or Hole(reading.reached, reading.reached, reason)

    def _settle(self) -> None:
        if len(self._times) == self.witnesses:
            self._reach(min(self._times))

    def _reach(self, moment: datetime) -> None:
        reading, now = self.reading, self._clock.moment()
        if self._is_losing and reading.hole:
            until = min(max(self._times, default=moment), now)
            hole = replace(reading.hole, until=max(until, reading.hole.until))
            # What was lost may be from before this reading, and so have been read already.
            reading.hole, self._is_losing = hole if hole.until > hole.since else None, False
            moment = max(moment, hole.until)
        reading.reached = max(reading.reached, min(moment, now))


class Jetstream(Reader):
    """A round begins at a time, which holds on any host. Only within a round does it go on by number."""

    subprotocol = "xrpc.v1.json"
    # Events are not quite in the order of their times.
    _OVERLAP = timedelta(seconds=10)
    _AFTER_TOO_OLD = timedelta(hours=1)
    _LONGEST_SEARCH_HOURS = 20

    def __init__(
        self,
        client: StreamClient,
        url: str,
        since: datetime,
        dids: list[str] | None,
        keep: Keep,
        clock: Clock,
    ) -> None:
        """With `dids` as None, it reads the whole network's posts."""
        assert dids is None or dids, "The server takes an empty filter for the whole network."
        super().__init__(client, url, Reading(since, since, None), keep, from_jetstream, clock)
        self._dids = dids
        self._cursor: int | None = (since - self._OVERLAP - _EPOCH) // timedelta(microseconds=1)

    def _params(self, cursor: int | None) -> dict[str, Any]:
        params = {"collections": [POSTS, PROFILES], "kinds": ["commit", "account"], "cursor": cursor}
        return {name: value for name, value in {**params, "dids": self._dids}.items() if value}

    async def _read_some(self) -> bool:
        reading, before = self.reading, self.reading.seq
        # The server may search a long backlog for a while before it finds an event of these accounts.
        hours_behind = max((self._started_at - reading.reached) / timedelta(hours=1), 1)
        try:
            ending = await self._listen(
                self._cursor, SILENCE_SECONDS * min(hours_behind, self._LONGEST_SEARCH_HOURS)
            )
        except UpgradeRefusedError as error:
            if b"CursorTooOld" not in error.reply.body or self._cursor is None:
                raise
            self._lose(TOO_OLD)
            self._cursor = None
            return False
        except TooLargeError:
            cursor = self._cursor if reading.seq == before else (reading.seq or 0) + 1
            if cursor is None:
                raise
            self._cursor = await self._past_the_large_frame(cursor)
            return False
        except TransientError:
            if reading.seq != before:
                self._cursor = reading.seq
            raise
        if ending == "silent" and self._is_losing and reading.hole and reading.hole.reason == TOO_OLD:
            # Or each round would ask for the server's whole window. Nothing is claimed beyond the hole.
            self._reach(self._started_at - self._AFTER_TOO_OLD)
        return True


class Firehose(Reader):
    """Of a relay or a PDS. A relay passes on the times of many hosts, and one of them may be wrong."""

    goes_on_by_number = True
    witnesses = 25
    # A host with fewer events than this is read from its first.
    _FEW_EVENTS = 4096

    def __init__(
        self,
        client: StreamClient,
        url: str,
        since: datetime,
        seq: int | None,
        keep: Keep,
        clock: Clock,
        is_wanted: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """Without a `seq`, it begins with the newest events."""
        decode = partial(from_firehose, is_wanted=is_wanted)
        super().__init__(client, url, Reading(since, since, seq), keep, decode, clock)
        self._stalls = 0

    def _params(self, cursor: int | None) -> dict[str, Any]:
        return {} if cursor is None else {"cursor": cursor}

    async def _read_some(self) -> bool:
        reading = self.reading
        if reading.seq is None:
            reading.seq = await self._find_the_end()
        before = reading.seq
        try:
            await self._listen(before, SILENCE_SECONDS / 4)
            if self._is_done:
                return True
            if self._error:
                # The server numbers its events anew, or has lost some.
                self._lose("the server no longer knew the last round's place in the stream")
                self._reach(self._clock.moment())
                reading.seq = None
                return False
            asked_at = min(self._clock.moment(), self.leave_after)
            if await self._is_future(reading.seq + 1):
                self._reach(asked_at)
                return True
        except TooLargeError:
            reading.seq = await self._past_the_large_frame(reading.seq or 0)
            # A server whose cursor is inclusive begins with the event that we have.
            reading.seq += reading.seq == before and self._stalls > 0
        self._stalls = self._stalls + 1 if reading.seq == before else 0
        if self._stalls >= _MOST_FAILURES:
            raise FetchError("the server has more events, and sends none that can be read")
        return False

    async def _is_future(self, cursor: int) -> bool:
        try:
            return await self._peek(cursor, SILENCE_SECONDS / 2) == Notice("FutureCursor", is_error=True)
        except TooLargeError:
            return False

    async def _find_the_end(self) -> int:
        """A cursor at or a little before the newest event."""
        if await self._is_future(self._FEW_EVENTS):
            return 0
        if isinstance(live := await self._peek(None, SILENCE_SECONDS), Frame):
            seq = max(live.seq - 1, 0)
        else:
            seq = (
                await _first_where(self._is_future, 2 * self._FEW_EVENTS, self._FEW_EVENTS) - self._FEW_EVENTS
            )
        reading, now = self.reading, self._clock.moment()
        if reading.hole:
            reading.hole = replace(reading.hole, until=now)
        else:
            reading.began_at = now
        reading.reached = now
        return max(seq, 0)


class LabelStream(Firehose):
    """A labeler dates all its labels by one clock."""

    witnesses = 1


async def _first_where(holds: Callable[[int], Awaitable[bool]], first: int, precision: int) -> int:
    """A number for which `holds` is true, at most `precision` above the greatest for which it is not."""
    low, high = 0, first
    while not await holds(high):
        low, high = high, high * 16
        if high >= 2**53:
            raise FetchError("the server accepts every cursor, so its place in the stream cannot be found")
    while high - low > precision:
        middle = (low + high) // 2
        low, high = (low, middle) if await holds(middle) else (middle, high)
    return high
