"""What `plan` tells `collect`."""

import hashlib

from pydantic import BaseModel

from crowdtrace.core.time import BEGINNING, END, Window
from crowdtrace.features.people.names.extract import ExtractOptions
from crowdtrace.features.people.settings import Collection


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
