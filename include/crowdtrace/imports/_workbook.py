"""Excel workbooks. Cells are read with their types, since a number cannot hold a long id."""

import zipfile
import zlib
from datetime import date, time
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from crowdtrace._errors import InputError
from crowdtrace.imports._table import HEADER_WITHIN_ROWS, Loader, Reading, TextTable
from crowdtrace.imports._workbook_limits import check_workbook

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
