"""What an export's description says of its columns."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from crowdtrace.exports.cells import is_text
from crowdtrace.exports.content import Rows


def describe_columns(tables: Mapping[str, Rows]) -> dict[str, Any]:
    return {
        name: {"rows": rows.count, "columns": [_column(field) for field in rows.schema]}
        for name, rows in tables.items()
    }


def _column(field: pa.Field) -> dict[str, Any]:
    return {"name": field.name, "type": _type(field.type)}


def _type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "time in UTC" if kind.tz else "time"
    words = (
        (is_text, "text"),
        (pa.types.is_boolean, "boolean"),
        (pa.types.is_integer, "integer"),
        (pa.types.is_floating, "number"),
        (pa.types.is_decimal, "number"),
        (pa.types.is_date, "date"),
        (pa.types.is_nested, "nested"),
    )
    return next((word for test, word in words if test(kind)), str(kind))
