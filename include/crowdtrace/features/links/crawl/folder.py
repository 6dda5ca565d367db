"""A crawl's folder of WARC files, and its saved state. One run writes to it at a time, on any machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from filelock import Timeout
from pydantic import BaseModel, ValidationError

from crowdtrace.core.damaged import set_aside
from crowdtrace.core.deployment import ConfirmLock, Mirror
from crowdtrace.core.files import write_atomically
from crowdtrace.core.home import Home
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.pipeline.batch import Batch

_FILE = ".crawl.json"

Limit = Literal["max_pages", "max_depth", "max_pages_per_site"]


class CrawlState(BaseModel):
    format: int = 1
    crawl_id: str
    settings: WebCrawl
    # False from the start of a run until one ends for another reason than time.
    finished: bool = False
    # The last run that took the crawl further, and its batch.
    run_id: str | None = None
    batch_id: str | None = None
    # The limits that kept that run from some addresses. None in folders that did not record them.
    stopped_by: list[Limit] | None = None
    # The hosts that it left before their last address, and whether any of them had asked for a pause.
    left_hosts: list[str] = []
    paused: bool = False

    def folder(self, home: Home) -> Path:
        return home.folder("crawls", self.settings.name.casefold(), self.crawl_id)

    def save(self, home: Home) -> None:
        with write_atomically(self.folder(home) / _FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")


def new_crawl_id(now: datetime, latest: CrawlState | None) -> str:
    """Ids sort by age, even after one that a fast clock gave."""
    crawl_id = f"{now:%Y%m%d-%H%M%S-%f}"
    if latest and latest.crawl_id >= crawl_id:
        return f"{latest.crawl_id[: len(crawl_id)]}-{crawl_id}"
    return crawl_id


def latest_crawl(home: Home, name: str) -> CrawlState | None:
    for file in sorted((home.path / "crawls" / name.casefold()).glob(f"*/{_FILE}"))[-1:]:
        try:
            return CrawlState.model_validate_json(file.read_bytes())
        except ValidationError:
            set_aside(home, [file], f"{file} is damaged", "That crawl is begun anew; its WARC files stay.")
            # An older crawl supplies its settings, and is not continued.
            if older := latest_crawl(home, name):
                return older.model_copy(update={"finished": True, "stopped_by": [], "left_hosts": []})
    return None


def crawl_lock(home: Home, name: str) -> AbstractContextManager[ConfirmLock]:
    """Raises `Timeout` instead of waiting."""
    return home.deployment.lock("crawls", name.casefold(), wait=False)


@contextmanager
def crawling(home: Home, name: str, crawl_id: str) -> Iterator[None]:
    """Hold a crawl's folder, with all that any machine has fetched for it."""
    with crawl_lock(home, name) as confirm_lock:
        mirror = _mirror(home, name, crawl_id)
        mirror.pull()
        try:
            with mirror.pushing(confirm_lock, ["*"]):
                yield
        finally:
            mirror.push(confirm_lock)


def upload_crawl(home: Home, name: str, crawl_id: str) -> None:
    """Let a worker go on with what the home has of a crawl. A running crawl is uploaded already."""
    if home.deployment.has_workers:
        with suppress(Timeout), crawling(home, name, crawl_id):
            pass


def download_crawl(home: Home, name: str) -> None:
    """Fetch what workers have crawled under this name. A running crawl does so when it is published."""
    if mirrors := _mirrors(home, name):
        with suppress(Timeout), crawl_lock(home, name):
            for mirror in mirrors:
                mirror.pull()


def unshare_if_finished(home: Home, name: str) -> None:
    """Move a crawl that no run needs any more from the staging area to the home."""
    if _mirrors(home, name):
        with suppress(Timeout), crawl_lock(home, name):
            planned = {(b.manifest.stage, b.manifest.source.casefold()) for b in Batch.unfinished(home)}
            if ("webcrawl", name.casefold()) not in planned:
                for mirror in _mirrors(home, name):
                    mirror.pull()
                    mirror.remove()


def stop_sharing(home: Home, name: str) -> None:
    for mirror in _mirrors(home, name):
        mirror.remove()


def _mirrors(home: Home, name: str) -> list[Mirror]:
    # A name that a user typed becomes part of a path only if the staging area lists it.
    if name.casefold() not in home.deployment.mirror_names("_crawls"):
        return []
    return [_mirror(home, name, id_) for id_ in home.deployment.mirror_names(f"_crawls/{name.casefold()}")]


def _mirror(home: Home, name: str, crawl_id: str) -> Mirror:
    place = f"crawls/{name.casefold()}/{crawl_id}"
    # The frontier is rebuilt from the WARC files.
    return home.deployment.mirror(f"_{place}", home.path / place, private=".frontier.*")
