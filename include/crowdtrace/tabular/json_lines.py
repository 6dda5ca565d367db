"""JSON Lines. A nested field is a column named by its dotted path."""

import json
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import without_half_characters
from crowdtrace.store.sql import literal
from crowdtrace.tabular.table import UNDECODABLE, Loader, Reading, TextTable, check_width
from crowdtrace.tabular.unpack import open_text, readable

NOT_AN_OBJECT = "not a JSON object"
DEEPEST_NESTING = 100

_AROUND_A_RECORD = " \t,\ufeff"

FieldPath = tuple[str, ...]


def read_json_lines(reading: Reading, plain: Path) -> TextTable:
    con, lines = reading.con, reading.into
    _load_lines(reading, plain)
    _check_nesting(reading)
    paths = _find_paths(reading)
    headers = [".".join(path) for path in paths]
    known = [index for index, header in enumerate(headers) if reading.keeps_all or reading.knows(header)]
    # The last path is only there so that a record is parsed even when no column is known.
    pointers = ", ".join([*(literal(_pointer(paths[index])) for index in known), "'/'"])
    cells = "".join(f", found[{place}] AS c{index}" for place, index in enumerate(known, 1))
    con.execute(
        f"""
        CREATE OR REPLACE TABLE {lines} AS
        SELECT position, line, raw,
            coalesce(problem, CASE WHEN found IS NULL THEN '{NOT_AN_OBJECT}' END) AS problem {cells}
        FROM (
            SELECT rowid + 1 AS position, line, problem, c0 AS raw,
                CASE WHEN c0 ^@ '{{' AND json_valid(c0) THEN json_extract_string(c0, [{pointers}]) END
                    AS found
            FROM {lines}
        )
        """
    )
    return TextTable(reading.file, headers, lines, "raw")


def _load_lines(reading: Reading, plain: Path) -> None:
    with open_text(reading.file, plain, reading.encoding) as text, Loader(reading, ["line"]) as loader:
        first = 1
        while block := without_half_characters(text.block()):
            try:
                lines = pc.split_pattern(pa.scalar(block[:-1]), "\n").values
            except UnicodeEncodeError:
                loader.add_rows(
                    (number, [_bare(readable(line))], UNDECODABLE if readable(line) != line else None, None)
                    for number, line in enumerate(block[:-1].split("\n"), first)
                )
            else:
                bare = pc.utf8_trim(lines, _AROUND_A_RECORD)
                loader.add_columns(pa.array(np.arange(first, first + len(lines))), [bare])
            first = text.lines_read + 1


def _bare(line: str) -> str:
    return line.strip(_AROUND_A_RECORD)


def _check_nesting(reading: Reading) -> None:
    # DuckDB walks JSON by recursion, so the depth is measured on the brackets alone.
    result = reading.con.execute(
        rf"""
        SELECT min(line), regexp_replace(c0, '"(?:\\.|[^"\\])*"|[^"\[\]{{}}]+', '', 'g') FROM {reading.into}
        WHERE strlen(c0) - strlen(replace(replace(c0, '[', ''), '{{', '')) > {DEEPEST_NESTING}
        GROUP BY 2 ORDER BY 1
        """
    )
    while row := result.fetchone():
        line, brackets = row
        if max(accumulate(1 if mark in "[{" else -1 for mark in brackets), default=0) > DEEPEST_NESTING:
            raise InputError(
                f"{reading.file}, line {line}: the record is nested more than {DEEPEST_NESTING} deep. "
                "Remove it, or flatten it."
            )


def _find_paths(reading: Reading) -> list[FieldPath]:
    """Every path to a value in any record, since a sample would miss fields that begin late in the file."""
    result = reading.con.execute(
        f"SELECT json_structure(c0) FROM {reading.into} WHERE CASE WHEN c0 ^@ '{{' THEN json_valid(c0) END "
        "GROUP BY 1 ORDER BY min(line)"
    )
    paths: dict[FieldPath, None] = {}
    while row := result.fetchone():
        paths.update(dict.fromkeys(_leaves(json.loads(row[0]))))
        check_width(reading.file, len(paths))
    if not paths:
        raise InputError(
            f"{reading.file} has no line that is one JSON object. "
            "To turn a JSON array into JSON Lines, run: jq -c '.[]' FILE"
        )
    return list(paths)


def _leaves(shape: dict[str, Any], parent: FieldPath = ()) -> Iterator[FieldPath]:
    for key, value in shape.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*parent, key))
        else:
            yield (*parent, key)


def _pointer(path: FieldPath) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
