"""Where a graph's crawls lie, and what each was told."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from crowdtrace.core.damaged import set_aside
from crowdtrace.core.files import write_atomically
from crowdtrace.core.home import Home
from crowdtrace.features.links.settings import WebCrawl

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
            # An older crawl lends its settings, and is not continued.
            if older := latest_crawl(home, name):
                return older.model_copy(update={"finished": True, "stopped_by": [], "left_hosts": []})
    return None
