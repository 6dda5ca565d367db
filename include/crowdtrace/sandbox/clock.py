"""A clock that runs fast, so that days of watching take seconds."""

import asyncio
import time
from datetime import datetime, timedelta

from crowdtrace.core.time import Clock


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
