"""What `plan` tells `collect`, and the files behind the paths and URLs that a user gives."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel

from crowdtrace.core.errors import InputError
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
    # Of an index query: how far earlier runs got, as `archive_files.progress` has it.
    progress: str | None = None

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


def is_url(text: str) -> bool:
    return bool(re.match(r"https?://", text, re.IGNORECASE))


def refuse_password(url: str) -> None:
    if re.match(r"\w+://[^/?#]*@", url):
        raise InputError("An address must hold no name or password, as it is stored with the results.")


def find_inputs(given: str, base: Path) -> Iterator[Input]:
    if is_url(given):
        refuse_password(given)
        yield Input(location=given)
        return
    path = (base / Path(given).expanduser()).resolve()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    for file in _files_under(path) if path.is_dir() else [path]:
        if not file.is_file():
            raise InputError(f"{file} is not a plain file, or is a link that leads nowhere.")
        if str(file) != str(file).encode(errors="replace").decode():
            raise InputError(f"The name {str(file)!a} is not valid Unicode. Rename the file.")
        facts = file.stat()
        yield Input(location=str(file), version=f"{facts.st_size}@{facts.st_mtime_ns}", bytes=facts.st_size)


def name_for(given: str) -> str:
    """A collection's name where none is given: that of its first file, folder or site."""
    text = urlsplit(given).path.rstrip("/") or given if is_url(given) else str(Path(given).resolve())
    last = re.sub(r"(?i)(\.(warc|arc|wet|wacz|gz|zstd?))+$", "", text.rstrip("/").rpartition("/")[2])
    return safe_name(last)


def safe_name(text: str) -> str:
    return re.sub(r"[^\w. -]+", "-", text).strip("-_. ")[:64] or "archives"


def _files_under(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    seen = set()
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from ((real / name).resolve() for name in sorted(names) if not name.startswith("."))
