"""Pacing each host (one request at a time, and pauses), and choosing which host to ask next."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from crowdtrace.core.time import Clock
from crowdtrace.store.ledger import Ledger

# A host that wants a longer pause, or fails or answers 403 this often in a row, is left for the next run.
LONGEST_WAIT_SECONDS = 15 * 60
_MOST_FAILURES = 20
_LONGEST_DELAY_SECONDS = 86400

# Minus the score, the depth, and the order of discovery. The least is the best.
Place = tuple[int, int, int]


class HostLeftError(Exception):
    pass


@dataclass(slots=True)
class _Host:
    not_before: float = 0
    # What its robots.txt asks for.
    delay_seconds: float = 0
    answered_at: float = 0
    failures: int = 0
    # How many of those failures in a row were HTTP 403.
    refusals: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Hosts:
    """Also the HTTP client's meter, through which it reports what the headers ask for."""

    def __init__(self, ledger: Ledger, delay_seconds: float, clock: Clock) -> None:
        self._ledger, self._delay_seconds, self._clock = ledger, delay_seconds, clock
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self.requests = 0
        for name, until in ledger.paused_hosts(clock.now()).items():
            self._hosts[name].not_before = until
        # Since an earlier run, of this crawl or another.
        self.resting = list(self._hosts)

    @asynccontextmanager
    async def turn(self, name: str) -> AsyncIterator[None]:
        """The frontier offers only hosts that are free, but another's robots.txt may redirect to this one."""
        host = self._hosts[name]
        async with host.lock:
            while (wait := max(host.not_before - self._clock.now(), 0) or self._take_turn(name)) > 0:
                if wait > LONGEST_WAIT_SECONDS:
                    host.not_before = self._clock.now() + wait
                    raise HostLeftError
                await self._clock.sleep(wait)
            try:
                yield
            finally:
                host.answered_at = self._clock.now()
                self.pause(name, host.answered_at + max(self._delay_seconds, host.delay_seconds))

    def _take_turn(self, name: str) -> float:
        """Other crawls, on any machine, may be visiting the host too. Return the seconds to wait for them."""
        if not (delay := max(self._delay_seconds, self._hosts[name].delay_seconds)):
            return 0
        with self._ledger.transaction():
            return self._ledger.take_turn(name, self._clock.now(), delay, urgent=False)

    def slow_down(self, name: str, delay_seconds: float) -> None:
        host = self._hosts[name]
        if delay_seconds > host.delay_seconds:
            host.delay_seconds = min(delay_seconds, _LONGEST_DELAY_SECONDS)
            self.pause(name, host.answered_at + host.delay_seconds)

    def note_result(self, name: str, failed: bool, refused: bool) -> None:
        host = self._hosts[name]
        host.failures = host.failures + 1 if failed or refused else 0
        host.refusals = host.refusals + 1 if refused else 0

    def is_failing(self, name: str) -> bool:
        return self._hosts[name].failures >= _MOST_FAILURES

    def free_at(self, name: str) -> float:
        return self._hosts[name].not_before

    def why_left(self, name: str) -> str | None:
        host = self._hosts[name]
        if self.is_failing(name):
            what = "answered HTTP 403" if host.refusals >= _MOST_FAILURES else "failed"
            return f"{what} {_MOST_FAILURES} times in a row"
        if (wait := host.not_before - self._clock.now()) > max(LONGEST_WAIT_SECONDS, self._delay_seconds):
            return f"asks for a pause of {wait / 60:,.0f} minutes"
        return None

    def admit(self, host: str, now: float, interval_seconds: float) -> float:
        self.requests += 1
        return 0

    def pause(self, host: str, until: float) -> None:
        name = host.removeprefix("www.")
        if until > self._hosts[name].not_before:
            self._hosts[name].not_before = until
            # Starting another run takes longer than a short pause.
            if until > self._clock.now() + 1:
                self._ledger.pause(name, until)

    def note_quota(self, host: str, remaining: int, resets_at: float, now: float) -> None:
        if remaining <= 0:
            self.pause(host, resets_at)


class HostScheduler:
    def __init__(self, heads: dict[str, Place], away: Iterable[str]) -> None:
        self._heads = heads
        self._resting: list[tuple[float, str]] = []
        self._away = set(away)
        self._refill()

    def offer(self, host: str, place: Place) -> None:
        head = self._heads.get(host)
        if head is None or place < head:
            self._heads[host] = place
            if host not in self._away:
                heapq.heappush(self._ready, (place, host))
                # Outdated entries are passed over when they come up, but must not pile up until then.
                if len(self._ready) > 1.5 * len(self._heads) + 1000:
                    self._refill()

    def take(self, now: float, least_score: int) -> str | None:
        """The host with the best address, among those not busy or resting. It is busy until `give_back`."""
        while self._resting and self._resting[0][0] <= now:
            _, host = heapq.heappop(self._resting)
            self._away.discard(host)
            if host in self._heads:
                heapq.heappush(self._ready, (self._heads[host], host))
        while self._ready and -self._ready[0][0][0] >= least_score:
            place, host = heapq.heappop(self._ready)
            if host not in self._away and self._heads.get(host) == place:
                self._away.add(host)
                return host
        return None

    def give_back(self, host: str, head: Place | None, until: float) -> None:
        if head:
            self._heads[host] = head
        else:
            self._heads.pop(host, None)
        heapq.heappush(self._resting, (until, host))

    def next_waking(self) -> float | None:
        return self._resting[0][0] if self._resting else None

    def is_worth_waiting(self, least_score: int) -> bool:
        heads = self._heads
        return any(host in heads and -heads[host][0] >= least_score for _, host in self._resting)

    def _refill(self) -> None:
        self._ready = [(place, host) for host, place in self._heads.items() if host not in self._away]
        heapq.heapify(self._ready)
