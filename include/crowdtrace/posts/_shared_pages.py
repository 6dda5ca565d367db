"""Feed pages that runs hand to each other.

A feed can only be read from its newest post down, so each window of a backfill would pay again for all the
pages above it. With this, the first run to need a page fetches it, and a whole backfill is one pass.
"""

import hashlib
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta

from filelock import AsyncFileLock
from pydantic import AwareDatetime, BaseModel

from crowdtrace._files import write_atomically
from crowdtrace._home import Home
from crowdtrace._time import utc_now
from crowdtrace.platforms._records import Page, Post

OLDEST_SHARED = timedelta(hours=6)


class SeenPage(BaseModel):
    page: Page[Post]
    observed_at: AwareDatetime


async def read_shared(
    home: Home,
    feed: str,
    cursor: str | None,
    not_before: datetime,
    fetch: Callable[[], Awaitable[Page[Post]]],
) -> SeenPage:
    folder = home.folder("staging", "_pages") / _digest(f"{feed} {cursor}")
    oldest = _file_name(max(not_before, utc_now() - OLDEST_SHARED))
    async with AsyncFileLock(home.folder("locks", "feeds") / _digest(feed)):
        # The oldest copy that will do: its cursor leads to the pages that were fetched along with it.
        if copies := sorted(file for file in folder.glob("*.json") if file.name >= oldest):
            return SeenPage.model_validate_json(copies[0].read_bytes())
        seen = SeenPage(page=await fetch(), observed_at=utc_now())
        folder.mkdir(exist_ok=True)
        with write_atomically(folder / _file_name(seen.observed_at)) as draft:
            draft.write_text(seen.model_dump_json(), encoding="utf-8")
        return seen


def clear_expired(home: Home) -> None:
    expired = (utc_now() - OLDEST_SHARED - timedelta(hours=1)).timestamp()
    for folder in home.folder("staging", "_pages").iterdir():
        with suppress(FileNotFoundError):
            for file in folder.iterdir():
                if file.stat().st_mtime < expired:
                    file.unlink()
            if folder.stat().st_mtime < expired:
                shutil.rmtree(folder)


def _file_name(observed_at: datetime) -> str:
    return f"{observed_at:%Y%m%d-%H%M%S-%f}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
