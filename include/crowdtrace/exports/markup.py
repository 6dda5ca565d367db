"""What GEXF and GraphML share. Both are written a batch at a time, as a graph may not fit in memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import polars as pl
import pyarrow as pa

from crowdtrace.exports.cells import is_plain, numbered_frame, with_text
from crowdtrace.exports.content import Graph, Rows

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
# XML cannot hold control characters, even escaped. Their pictures keep two such names apart.
_ESCAPES = {
    **{chr(code): chr(0x2400 + code) for code in range(32)},
    **dict.fromkeys("\ufffe\uffff", "\ufffd"),
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
}
_IN_QUOTES = {**_ESCAPES, '"': "&quot;"}


@dataclass(frozen=True)
class Attribute:
    key: str
    # Escaped, as is the value.
    title: str
    # GEXF and GraphML have the same words for these types.
    kind: str
    value: pl.Expr


def attributes(graph: Graph) -> tuple[list[Attribute], list[Attribute]]:
    """Those of the nodes and of the edges, from `id` and from `source` on. No two have one key."""
    taken = {"provenance"}

    def declared(rows: Rows, prefix: str) -> Iterator[Attribute]:
        for number, field in enumerate(rows.schema):
            if not pa.types.is_nested(field.type):
                usable = re.fullmatch(r"[A-Za-z_]+", field.name) and field.name not in taken
                taken.add(key := field.name if usable else f"{prefix}{number}")
                yield Attribute(
                    key, field.name.translate(str.maketrans(_IN_QUOTES)), *_typed(number, field.type)
                )

    of_edges = list(declared(graph.edges, "e"))
    return list(declared(graph.nodes, "n")), of_edges


def _typed(number: int, kind: pa.DataType) -> tuple[str, pl.Expr]:
    text = pl.col(f"c{number}").cast(pl.String)
    if pa.types.is_boolean(kind):
        return "boolean", text
    if pa.types.is_integer(kind) and not pa.types.is_uint64(kind):
        return "long", text
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "double", text.str.replace("inf", "Infinity")
    return "string", text.str.replace_many(_IN_QUOTES)


def nested_column(rows: Rows, kind: str) -> pl.Expr | None:
    """The "struct" or the "list" that `Graph` describes, if there is one."""
    for number, field in enumerate(rows.schema):
        if pa.types.is_nested(field.type) and pa.types.is_struct(field.type) == (kind == "struct"):
            return pl.col(f"c{number}")
    return None


def escaped(text: str) -> str:
    return text.translate(str.maketrans(_ESCAPES))


def joined(*parts: str | pl.Expr, optional: bool = False) -> pl.Expr:
    """Null if any part is, unless the parts are `optional`."""
    return pl.concat_str([pl.lit(p) if isinstance(p, str) else p for p in parts], ignore_nulls=optional)


def write_elements(file: IO[bytes], rows: Rows, element: pl.Expr) -> None:
    """`element` may use the column `number`, which counts the rows from 0."""
    written = 0
    for table in with_text(rows, lambda kind: is_plain(kind) or pa.types.is_nested(kind)):
        frame = numbered_frame(table).with_columns(number=pl.int_range(written, written + table.num_rows))
        file.write(frame.select(element.str.join()).item().encode())
        written += table.num_rows
