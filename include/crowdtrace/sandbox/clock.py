"""Simulated time: a clock that runs fast, so that days of watching take seconds, and scripted events."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from crowdtrace.core.time import BEGINNING, Clock


class FastClock(Clock):
    """Runs at `speed` times real time from `start`. Waiting takes no real time: the clock jumps ahead."""

    def __init__(self, start: datetime, speed: float = 1) -> None:
        self._start = start.timestamp()
        self._speed = speed
        self._started = time.monotonic()

    def now(self) -> float:
        return self._start + (time.monotonic() - self._started) * self._speed

    def advance(self, by: timedelta) -> None:
        self._start += by.total_seconds()

    async def sleep(self, seconds: float) -> None:
        self._start += seconds
        await asyncio.sleep(0)


class Script:
    """Changes to the simulated world, each at its time."""

    def __init__(self) -> None:
        self._events: list[tuple[datetime, Callable[[], object]]] = []
        # The time of the change that is being played, or up to which the script has played.
        self.moment = BEGINNING

    def at(self, moment: datetime, action: Callable[..., object], *arguments: object) -> None:
        self._events.append((moment, partial(action, *arguments)))

    def play_until(self, now: datetime) -> None:
        while self._events and (due := min(self._events, key=lambda event: event[0]))[0] <= now:
            self._events.remove(due)
            self.moment = due[0]
            due[1]()
        self.moment = now
