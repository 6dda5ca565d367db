"""Refusing a workbook that would not fit in memory, from a quick pass over its XML."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crowdtrace._errors import InputError
from crowdtrace._unpacking import open_member
from crowdtrace.imports._unpack import check_size

# A sheet is held in memory as one rectangle, empty cells included.
MOST_CELLS = 30_000_000
MOST_WORKBOOK_BYTES = 2 * 10**9
# A workbook stores each text once, and memory holds it for every cell that shows it.
MOST_TEXT_EXPANSION = 50
ANY_TEXT_BYTES = 100 * 10**6

_FILLED_CELL = re.compile(rb"""c\b[^<>]*?\sr=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>""")
_SHARED_STRINGS = re.compile(rb"<(?:[\w.-]+:)?sst[\s>]")
_SHARED_STRING = re.compile(rb"<(?:[\w.-]+:)?si[\s>/]")
# A cell that shows a shared string, and that string's number if it is written as usual.
_STRING_CELL = re.compile(rb"""t\s*=\s*["']s["'][^<>]*(?<!/)>\s*(?:<(?:[\w.-]+:)?v>(\d{1,9})<)?""")


def check_workbook(file: Path, plain: Path) -> None:
    with zipfile.ZipFile(plain) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_size(file, size)
        if size > MOST_WORKBOOK_BYTES:
            raise InputError(f"{file} holds more than {MOST_WORKBOOK_BYTES // 10**9} GB. Save it as CSV.")
        lengths = _shared_string_lengths(archive)
        for part in archive.infolist():
            _check_sheet(file, _blocks(archive, part, b"c>"), lengths)


def _check_sheet(file: Path, blocks: Iterator[bytes], lengths: NDArray[np.int64]) -> None:
    most_text = min(max(ANY_TEXT_BYTES, MOST_TEXT_EXPANSION * file.stat().st_size), MOST_WORKBOOK_BYTES)
    # A cell whose number cannot be read counts as showing the longest string.
    lengths = np.append(lengths, lengths.max(initial=0))
    width = height = text = 0
    for block in blocks:
        if found := _FILLED_CELL.findall(block):
            letters, numbers = map(set, zip(*found, strict=True))
            width = max(width, *map(_column_number, letters))
            height = max(height, *map(int, numbers))
        shown = np.array([int(number or len(lengths)) for number in _STRING_CELL.findall(block)], dtype=int)
        text += int(lengths.take(shown, mode="clip").sum())
        if text > most_text:
            raise InputError(
                f"{file} has a sheet whose cells hold more than {most_text // 10**6:,} MB of text, the "
                "limit for its size. Remove columns that repeat a long text, or save it as CSV."
            )
    if width * height > MOST_CELLS:
        raise InputError(
            f"{file} has a sheet of {height:,} rows by {width:,} columns, and the limit is "
            f"{MOST_CELLS:,} cells. Clear stray cells far from the table, or save it as CSV."
        )


def _shared_string_lengths(archive: zipfile.ZipFile) -> NDArray[np.int64]:
    """In bytes, with their markup."""
    for part in archive.infolist():
        with open_member(archive, part) as stream:
            if not (
                part.filename.lower().endswith("sharedstrings.xml")
                or _SHARED_STRINGS.search(stream.read(4096))
            ):
                continue
        starts, offset = [], 0
        for block in _blocks(archive, part, b">"):
            starts.append(np.fromiter((offset + m.start() for m in _SHARED_STRING.finditer(block)), np.int64))
            offset += len(block)
        return np.diff(np.concatenate([*starts, np.array([offset])]))
    return np.zeros(0, np.int64)


def _blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo, ending: bytes) -> Iterator[bytes]:
    """The part's bytes, cut after `ending` where there is one."""
    rest = b""
    with open_member(archive, part) as stream:
        while block := stream.read(2**22):
            head, found, tail = (rest + block).rpartition(ending)
            yield head + found if found else tail
            rest = tail if found else b""
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
