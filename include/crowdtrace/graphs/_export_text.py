"""Keeping collected names as text in the files that graphs are written to."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

# XML cannot hold control characters, even escaped. Their pictures keep two such names apart.
FOR_XML = {**{code: 0x2400 + code for code in range(32)}, 0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}

_LONGEST_CELL = 32_000  # Excel's limit is a little more.


def as_csv(header: list[str], rows: Iterable[Iterable[Any]], origin: dict[str, Any]) -> bytes:
    """A line above the header would break Gephi's import, so the provenance is a cell of the first row."""
    note = json.dumps(origin)
    if len(note) > _LONGEST_CELL:
        note = json.dumps({**origin, "inputs": "Too many for a cell. The provenance download lists them."})
    writer = csv.writer(written := io.StringIO())
    writer.writerow([*map(as_text, header), "Provenance"])
    writer.writerows([*map(as_text, row), "" if number else note] for number, row in enumerate(rows))
    # Without the byte order mark, Excel misreads UTF-8.
    return written.getvalue().encode("utf-8-sig")


def as_text(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
