"""The time as collecting sees it. The sandbox replaces it with a faster one."""

import asyncio
import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> float:
        return time.time()

    def moment(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
