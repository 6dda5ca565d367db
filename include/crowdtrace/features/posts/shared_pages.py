"""Feed pages that runs hand to each other.

A feed can only be read from its newest post down, so each window of a backfill would pay again for all the
pages above it. With this, the first run to need a page fetches it, and a whole backfill is one pass.
"""

import asyncio
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta

from filelock import Timeout
from pydantic import AwareDatetime, BaseModel, ValidationError

from crowdtrace.core.damaged import set_aside
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.clock_errors import TOLERANCE
from crowdtrace.platforms.records import Page, Post
from crowdtrace.privacy.erasing.caches import ErasedPeople

OLDEST_SHARED = timedelta(hours=6)
_FOLDER = "_pages"
# Raised when pages gain fields, so that no run takes an earlier release's pages for whole.
_FORMAT = 2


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
    staging, folder = home.deployment.staging, f"{_FOLDER}/{_digest(f'{_FORMAT} {feed} {cursor}')}"
    oldest = _file_name(max(not_before, utc_now() - OLDEST_SHARED))
    async with _feed_lock(home, feed):
        # The oldest copy that will do: its cursor leads to the pages that were fetched along with it.
        for name in staging.names(folder):
            # One from the future was fetched under a fast clock, and may be of any age.
            if oldest <= name <= _file_name(utc_now() + TOLERANCE) and (
                seen := _read(home, f"{folder}/{name}")
            ):
                return seen
        seen = SeenPage(page=await fetch(), observed_at=utc_now())
        if fit := _without_erased(home, seen):
            staging.write(f"{folder}/{_file_name(seen.observed_at)}", fit.model_dump_json().encode())
        return seen


def clear_expired(home: Home) -> None:
    staging, expired = home.deployment.staging, utc_now() - OLDEST_SHARED - timedelta(hours=1)
    in_use = set()
    for name, written_at in (files := staging.written_at(_FOLDER)).items():
        if not expired <= written_at <= utc_now() + TOLERANCE:
            staging.remove_file(name)
        else:
            in_use.add(name.rpartition("/")[0])
    for folder in {name.rpartition("/")[0] for name in files} - in_use:
        staging.remove_folder(folder)


def _clear_for_erasure(home: Home, by_name: bool, removed: Counter[str]) -> None:
    home.deployment.staging.remove_folder(_FOLDER)


def _without_erased(home: Home, seen: SeenPage) -> SeenPage | None:
    """None if it cannot be kept. Reposts of their posts are not stored, so a page can do without those."""
    if not (erased := ErasedPeople(home)):
        return seen
    reposts = [
        replace(repost, original_id="", author_id=None, author_handle=None)
        if erased.in_text(repost.original_id) or erased.among([repost.author_id or ""])
        else repost
        for repost in seen.page.reposts
    ]
    lost = sum(old.author_id != new.author_id for old, new in zip(seen.page.reposts, reposts, strict=True))
    skipped = seen.page.skipped + Counter({"a repost of an erased person": lost})
    page = seen.page.model_copy(update={"reposts": reposts, "skipped": skipped})
    named = (
        erased.among([*(post.author_id for post in page.items), *(repost.user_id for repost in reposts)])
        or erased.in_text(page.model_dump_json())
        or any(erased.in_record(faulty.record) for faulty in page.faulty)
    )
    return None if named else seen.model_copy(update={"page": page})


@asynccontextmanager
async def _feed_lock(home: Home, feed: str) -> AsyncIterator[None]:
    """Other feeds are read while this one is waited for."""
    with ExitStack() as held:
        while True:
            with suppress(Timeout):
                held.enter_context(home.deployment.lock("feeds", _digest(feed), wait=False))
                break
            await asyncio.sleep(0.1)
        yield


def _read(home: Home, name: str) -> SeenPage | None:
    staging = home.deployment.staging
    if (copy := staging.read(name)) is None:
        return None
    try:
        return SeenPage.model_validate_json(copy)
    except ValidationError:
        # With workers, the staging area is not in the home.
        kept = home.folder("tmp") / name.replace("/", "-")
        kept.write_bytes(copy)
        set_aside(home, [kept], f"The staged feed page {name} is damaged", "It is fetched again.")
        staging.remove_file(name)
        return None


def _file_name(observed_at: datetime) -> str:
    return f"{observed_at:%Y%m%d-%H%M%S-%f}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


CACHES = (_clear_for_erasure,)
