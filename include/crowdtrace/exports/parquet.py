"""Parquet, with the description in its metadata."""

from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from crowdtrace.exports.cells import with_text
from crowdtrace.exports.content import Rows

_ROW_GROUP_BYTES = 32 * 2**20


def write_parquet(file: IO[bytes], rows: Rows, description: str) -> None:
    schema = pa.schema(
        [field if _fits(field.type) else field.with_type(pa.string()) for field in rows.schema]
    )
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        writer.add_key_value_metadata({"crowdtrace": description})
        group: list[pa.Table] = []
        for table in with_text(rows, _fits):
            group.append(table)
            if sum(part.nbytes for part in group) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group.clear()
        if group:
            writer.write_table(pa.concat_tables(group))


def _fits(kind: pa.DataType) -> bool:
    if pa.types.is_interval(kind) or pa.types.is_union(kind):
        return False
    return all(_fits(kind.field(number).type) for number in range(kind.num_fields))
