"""CSV, in which collected text stays text in a spreadsheet."""

import json
from codecs import BOM_UTF8
from typing import IO, Any

import polars as pl

from crowdtrace.exports.cells import is_plain, is_text, numbered_frame, with_text
from crowdtrace.exports.content import Rows

_FORMULA = r"^([\t\r]|\s*[=+@-])"
# Some platforms' ids are negative.
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?$"
_LONGEST_CELL = 32_000  # Excel's limit is a little more.


def write_csv(
    file: IO[bytes], rows: Rows, origin: dict[str, Any] | None = None, *, mark: bool = True
) -> None:
    """A line above the header would break Gephi's import, so an `origin` is a cell of the first row."""
    # Without the byte order mark, Excel misreads UTF-8.
    file.write(BOM_UTF8 if mark else b"")
    names = [*rows.schema.names, *(() if origin is None else ("Provenance",))]
    _write_lines(file, pl.DataFrame([names], orient="row").select(_inert(pl.all())))
    texts = [f"c{number}" for number, kind in enumerate(rows.schema.types) if is_text(kind)]
    note = None if origin is None else _in_a_cell(origin)
    for table in with_text(rows, is_plain):
        frame = numbered_frame(table).with_columns(
            _inert(pl.col(texts)), pl.col(pl.Boolean).cast(pl.String).str.to_titlecase()
        )
        if origin is not None and len(frame):
            frame = frame.with_columns(
                note=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(note, pl.String))
            )
            note = None
        _write_lines(file, frame)


def _write_lines(file: IO[bytes], frame: pl.DataFrame) -> None:
    # Readers skip an empty line, which is what a lone null would be.
    null = '""' if frame.width == 1 else ""
    # Writing by itself, polars would pass over the file's buffer.
    file.write(frame.write_csv(include_header=False, line_terminator="\r\n", null_value=null).encode())


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet would run text that starts like a formula."""
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return pl.when(formula).then("'" + text).otherwise(text).name.keep()


def _in_a_cell(origin: dict[str, Any]) -> str:
    note = json.dumps(origin)
    if len(note) > _LONGEST_CELL:
        return json.dumps({**origin, "inputs": "Too many for a cell. The description lists them."})
    return note
