"""A look into archives before they are read: whether they are archives, and what they begin with."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.people.archives.parts import find_parts
from crowdtrace.features.people.archives.records import Record, read_records

# Of each part of a file, only so many records are looked at.
_FIRST_RECORDS = 50
_CAPTURES = ("response", "resource", "conversion", "revisit")


def first_captures(home: Home, files: list[Path], most: int) -> list[dict[str, str]]:
    """Raises InputError for a file in which no record is found."""
    captures = []
    for file in files:
        try:
            found = list(_first_records(home, file))
        except InputError as error:
            raise InputError(f"{file} cannot be read: {error}.") from error
        if not found:
            raise InputError(f"{file} does not begin with a WARC or ARC record that can be read.")
        captures += [
            {"file": file.name, "url": at.get("warc-target-uri", ""), "captured_at": at.get("warc-date", "")}
            for at in found
            if at.get("warc-type") in _CAPTURES
        ]
    return captures[:most]


def _first_records(home: Home, file: Path) -> Iterator[dict[str, str]]:
    with TemporaryDirectory(dir=home.folder("tmp")) as workspace:
        for part in find_parts(file, file.name, Path(workspace)):
            with part.open() as stream:
                first = islice(read_records(stream, part.size, part.size), _FIRST_RECORDS)
                yield from (item.headers for item in first if isinstance(item, Record))
