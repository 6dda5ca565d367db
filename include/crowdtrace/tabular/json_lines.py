"""JSON records as a table. A nested field is a column named by its dotted path."""

import json
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import without_half_characters
from crowdtrace.store.sql import literal
from crowdtrace.tabular.json_records import (
    AROUND_A_RECORD,
    DEEPEST_NESTING,
    NOT_AN_OBJECT,
    FieldPath,
    JsonFile,
    leaves,
    too_deep,
)
from crowdtrace.tabular.table import UNDECODABLE, Loader, Reading, TextTable, check_width
from crowdtrace.tabular.unpack import open_text, readable


def read_json_table(reading: Reading, plain: Path, file: JsonFile | None = None) -> TextTable:
    con, lines, file = reading.con, reading.into, file or JsonFile(reading, plain)
    if file.is_json_lines:
        _load_lines(reading, plain)
    else:
        with Loader(reading, ["record"]) as loader:
            loader.add_rows(((each.number, [each.raw], each.problem, None) for each in file), piece_rows=2000)
    _check_nesting(reading, file.unit)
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
    return TextTable(reading.file, headers, lines, "raw", file.unit, paths=paths)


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
                bare = pc.utf8_trim(lines, AROUND_A_RECORD)
                loader.add_columns(pa.array(np.arange(first, first + len(lines))), [bare])
            first = text.lines_read + 1


def _bare(line: str) -> str:
    return line.strip(AROUND_A_RECORD)


def _check_nesting(reading: Reading, unit: str) -> None:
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
            raise too_deep(f"{reading.file}, {unit} {line}")


def _find_paths(reading: Reading) -> list[FieldPath]:
    """Every path to a value in any record, since a sample would miss fields that begin late in the file."""
    result = reading.con.execute(
        f"SELECT json_structure(c0) FROM {reading.into} WHERE CASE WHEN c0 ^@ '{{' THEN json_valid(c0) END "
        "GROUP BY 1 ORDER BY min(line)"
    )
    paths: dict[FieldPath, object] = {}
    while row := result.fetchone():
        paths.update(leaves(json.loads(row[0])))
        check_width(reading.file, len(paths))
    if not paths:
        raise InputError(
            f"{reading.file} has no record that is a JSON object. Check that the export finished."
        )
    return list(paths)


def _pointer(path: FieldPath) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
