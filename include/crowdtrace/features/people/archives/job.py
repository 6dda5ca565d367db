"""What a run is asked for, and what `plan` tells `collect`."""

import hashlib
from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field

from crowdtrace.core.setting_types import SourceName, Strict, UrlFilter
from crowdtrace.core.settings import Collection, Period
from crowdtrace.core.time import BEGINNING, END, Window
from crowdtrace.features.people.names.extract import ExtractOptions
from crowdtrace.pipeline.batch import Batch


def _lines(value: object) -> object:
    """A form gives text with a path on each line, or a list that may have blank entries."""
    lines = value.splitlines() if isinstance(value, str) else value
    if isinstance(lines, list) and all(isinstance(line, str) for line in lines):
        return [line.strip() for line in lines if line.strip()]
    return value


class Options(Period):
    """The command's options and the DAG's form. What is not given comes from the collection's settings."""

    name: SourceName | None = None
    paths: Annotated[list[str], BeforeValidator(_lines)] = Field([])
    cdx: str | None = None
    cdx_files: str | None = None
    url_filter: UrlFilter | None = None
    accurate: bool | None = None
    max_pattern_words: int | None = None
    names_file: str | None = None
    names_only: bool | None = None
    requests_per_second: float | None = None
    simulated: bool | None = None
    replace: bool = False
    processes: Annotated[int, Field(ge=1)] | None = None


class Run(Strict):
    id: str
    started_at: datetime
    options: Options
    # A backfill's day. Its files are read whole and kept, for the other days to draw on.
    day: Window | None = None


class Input(BaseModel):
    """A file, the URL of one, or a URL pattern for an index."""

    location: str
    # What tells that a file has changed.
    version: str = ""
    bytes: int | None = None

    @property
    def is_url(self) -> bool:
        return self.bytes is None


class Job(BaseModel):
    collection: Collection
    extraction: ExtractOptions
    fingerprint: str
    inputs: list[Input]
    window: Window
    shares_readings: bool = False
    processes: int | None = None

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls.model_validate(batch.manifest.job)

    @property
    def reading_window(self) -> Window:
        return self.collection.window if self.shares_readings else self.window

    @property
    def selection(self) -> str:
        return short_hash(self.window.since, self.window.until, self.collection.url_filter)

    def file_row(self, given: Input) -> dict[str, object]:
        # A changed file gets a row of its own, so that earlier captures keep the hash of what they came from.
        return {
            "collection": self.collection.name,
            "location": given.location,
            "selection": short_hash(self.selection, given.version),
            "since": None if self.window.since == BEGINNING else self.window.since,
            "until": None if self.window.until == END else self.window.until,
            "url_filter": self.collection.url_filter,
        }


def short_hash(*parts: object) -> str:
    return hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=12).hexdigest()
