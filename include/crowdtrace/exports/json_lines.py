"""JSON Lines: one object for each row."""

from typing import IO

import polars as pl
import pyarrow as pa

from crowdtrace.exports.cells import is_plain, selected, text_of
from crowdtrace.exports.content import Rows
from crowdtrace.store.sql import connect, literal


def write_json_lines(file: IO[bytes], rows: Rows) -> None:
    pairs = (f"{literal(field.name)}, {_value(f'c{n}', field.type)}" for n, field in enumerate(rows.schema))
    line = f"json_object({', '.join(pairs)})::VARCHAR || chr(10) AS line"
    with connect() as con:
        for batch in rows.batches():
            file.write(pl.DataFrame(selected(con, batch, [line]))["line"].str.join().item().encode())


def _value(column: str, kind: pa.DataType) -> str:
    if pa.types.is_floating(kind):
        # JSON has no infinity and no NaN.
        return f"if(isfinite({column}), {column}, NULL)"
    if pa.types.is_decimal(kind):
        return f"{column}::VARCHAR::JSON"
    return column if is_plain(kind) or pa.types.is_nested(kind) else text_of(column, kind)
