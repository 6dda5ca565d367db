"""Whose turn it is: the host with the best address, among those that are neither busy nor resting."""

import heapq
from collections.abc import Iterable

# Minus the score, the depth, and the order of discovery. The least is the best.
Place = tuple[int, int, int]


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
        """The host is away until it is given back."""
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
