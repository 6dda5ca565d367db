"""Values as text, for the formats that have no type for them."""

from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa

from crowdtrace.exports.content import Rows
from crowdtrace.store.sql import Connection, connect


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_plain(kind: pa.DataType) -> bool:
    """Whether every format can hold it as it is."""
    return (
        is_text(kind) or pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)
    )


def text_of(column: str, kind: pa.DataType) -> str:
    """SQL for a column of `selected` as text."""
    if pa.types.is_nested(kind):
        return f"to_json({column})::VARCHAR"
    if pa.types.is_timestamp(kind):
        # A fixed number of digits, as pandas expects all of a column's times to look like the first.
        return f"strftime({column}, '%Y-%m-%d %H:%M:%S.%f{'+00:00' if kind.tz else ''}')"
    return f"{column}::VARCHAR"


def selected(con: Connection, batch: pa.RecordBatch, columns: list[str]) -> pa.Table:
    """Work out SQL expressions over a batch, whose columns are called c0, c1 and so on."""
    # All times are in UTC, and DuckDB formats them much faster without a zone.
    arrays = [
        a.view(pa.timestamp(a.type.unit)) if pa.types.is_timestamp(a.type) else a for a in batch.columns
    ]
    numbered = pa.table({f"c{number}": array for number, array in enumerate(arrays)})
    return con.from_arrow(numbered).project(", ".join(columns)).to_arrow_table()


def with_text(rows: Rows, keep: Callable[[pa.DataType], bool]) -> Iterator[pa.Table]:
    """Each batch, with text in the columns of the types that are not kept."""
    places = [place for place, kind in enumerate(rows.schema.types) if not keep(kind)]
    columns = [text_of(f"c{number}", rows.schema.types[place]) for number, place in enumerate(places)]
    with connect() as con:
        for batch in rows.batches():
            table = pa.table(batch)
            texts = selected(con, batch.select(places), columns).columns if places else []
            for place, text in zip(places, texts, strict=True):
                table = table.set_column(place, table.field(place).name, text)
            yield table


def numbered_frame(table: pa.Table) -> pl.DataFrame:
    """With the names c0, c1 and so on, as polars would take some of a user's names for patterns."""
    return pl.DataFrame(table.rename_columns([f"c{number}" for number in range(table.num_columns)]))
