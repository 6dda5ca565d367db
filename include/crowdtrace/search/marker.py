"""The index's marker, written last: its format, its files, and the state of the store that it reflects."""

import time
import unicodedata
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from crowdtrace.core.files import flush, write_atomically
from crowdtrace.core.home import Home
from crowdtrace.search.documents import FORMAT

# The coarsest file times in use. A file written more recently could change again without showing it.
SETTLE_SECONDS = 2
_NAME = "marker.json"
# Case folding follows Python's version of Unicode.
_FORMAT = f"{FORMAT}; Unicode {unicodedata.unidata_version}; tantivy {version('tantivy')}"

# A file's size, and when it was modified and changed.
Signature = tuple[int, int, int]
Stamp = dict[str, Signature | None]


class Marker(BaseModel):
    format: str
    files: Stamp
    store: Stamp | None


def read_marker(folder: Path) -> Marker | None:
    """The marker, if the index has today's format and every file is just as it was left."""
    try:
        marker = Marker.model_validate_json((folder / _NAME).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    intact = all(_signature(folder / name) == signature for name, signature in marker.files.items())
    return marker if intact and marker.format == _FORMAT else None


def write_marker(folder: Path, store: Stamp | None) -> None:
    # tantivy's dot files are locks and bookkeeping, which a writer touches long before it commits.
    files = {
        file.name: _signature(file)
        for file in folder.iterdir()
        if file.is_file() and file.name != _NAME and not file.name.startswith(".")
    }
    # A power cut can leave zeros in a file whose size and times are as noted.
    flush(*(folder / name for name in files))
    with write_atomically(folder / _NAME) as draft:
        draft.write_text(Marker(format=_FORMAT, files=files, store=store).model_dump_json(), encoding="utf-8")


def remove_marker(folder: Path) -> None:
    if (folder / _NAME).exists():
        (folder / _NAME).unlink(missing_ok=True)
        flush(folder)


def store_stamp(home: Home) -> Stamp | None:
    """A value that any write to the store changes, or None while it is too fresh to be sure of that.

    Opening the store takes longer than a search, so a search that finds the same stamp leaves it closed.
    """
    files = (home.store_file, home.store_file.with_name(f"{home.store_file.name}.wal"))
    settled_before = time.time_ns() - SETTLE_SECONDS * 10**9
    stamp = {file.name: _signature(file) for file in files}
    return stamp if all(signature[2] < settled_before for signature in stamp.values() if signature) else None


def _signature(file: Path) -> Signature | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
