"""What the reader of an export must know, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from crowdtrace.exports.cells import is_text
from crowdtrace.exports.content import Export, Rows


def remarks_on(export: Export, tables: Mapping[str, Rows], form: str) -> Iterator[str]:
    if export.simulated:
        yield "It holds simulated data."
    yield from export.remarks
    yield from _of_the_collection(export.description)
    if form == "csv" and (columns := [name for rows in tables.values() for name in _long_ids(rows)]):
        yield (
            f"Excel and pandas would round the long ids in {', '.join(columns)}. For Excel, export to .xlsx; "
            "in pandas, give dtype=str or export to .parquet."
        )


def _of_the_collection(description: dict[str, Any]) -> Iterator[str]:
    if kinds := [kind.replace("_", " ") for kind, gaps in description.get("gaps", {}).items() if gaps]:
        yield f"The description lists gaps in the collection: {', '.join(kinds)}."
    if stopped := description.get("quality", {}).get("stopped_batches"):
        yield f"The quality checks stopped batches, which the description lists: {len(stopped):,}."
    if description.get("quality", {}).get("removed_from_store"):
        yield "Retention or erasure has removed data from the store. The description counts it."


def _long_ids(rows: Rows) -> list[str]:
    """The columns of text that look like numbers of over the 15 digits that Excel keeps."""
    unknown = [field.name for field in rows.schema if is_text(field.type) or pa.types.is_uint64(field.type)]
    found = []
    for batch in rows.batches():
        for name in [name for name in unknown if name not in found]:
            if pc.any(
                pc.match_substring_regex(batch[name].cast(pa.large_string()), r"^-?[0-9]{16,}$")
            ).as_py():
                found.append(name)
    return found
