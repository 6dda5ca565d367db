"""Excel workbooks, and limits on their size. Cells keep their types, since a number cannot hold a long id."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.table import HEADER_WITHIN_ROWS, Loader, Reading, TextTable
from crowdtrace.tabular.unpack import check_size, open_member

_EXACT_BELOW = 1e15


def read_workbook(reading: Reading, plain: Path) -> TextTable:
    try:
        check_workbook(reading.file, plain)
        with plain.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            name, skipped = _find_table(reading, book)
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{reading.file} is not a readable workbook ({error}). Save it again as .xlsx, with no password."
        ) from error
    numbered = islice(enumerate(rows, 1), skipped + 1, None)
    with Loader(reading, [_as_text(cell) for cell in rows[skipped]]) as loader:
        loader.add_rows((number, [_as_text(cell) for cell in row], None, None) for number, row in numbered)
    return loader.table(f"sheet {name}, row", [[_as_text(cell) for cell in row] for row in rows[:skipped]])


def _find_table(reading: Reading, book: CalamineWorkbook) -> tuple[str, int]:
    """The sheet that holds the table, and the number of rows above its header."""
    names = book.sheet_names
    if reading.sheet is not None:
        names = [name for name in names if name.casefold() == reading.sheet.casefold()]
        if not names:
            raise InputError(
                f"{reading.file} has no sheet {reading.sheet!r}. Its sheets: {', '.join(book.sheet_names)}."
            )
    headers = []
    for name in names:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False, nrows=HEADER_WITHIN_ROWS)
        scores = [reading.score([_as_text(cell) for cell in row]) for row in rows]
        if scores and (best := max(scores))[1]:
            headers.append((best, name, scores.index(best)))
    if not headers:
        raise InputError(f"{reading.file} is empty, or has no header in its first {HEADER_WITHIN_ROWS} rows.")
    (most_known, _), name, skipped = max(headers)
    tables = [name for (known, _), name, _ in headers if known > max(1, most_known / 2)]
    if len(tables) > 1:
        raise InputError(
            f"{reading.file} has tables on the sheets {', '.join(tables)}. Pick one with --sheet."
        )
    return name, skipped


def _as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        # A spreadsheet keeps 15 digits. Past them the number is written as it shows there, so no id passes.
        if not abs(cell) < _EXACT_BELOW:
            return f"{cell:.14E}"
        return str(int(cell)) if cell == int(cell) else f"{cell:.10f}"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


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
