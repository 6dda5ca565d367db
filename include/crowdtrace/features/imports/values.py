"""SQL macros that read ids, counts, flags and text from cells, and the refusals that need a whole column.

Each macro tries the plain spelling first. DuckDB runs a CASE's later branches only on the rows left over.
"""

from collections.abc import Iterable

from crowdtrace.store.sql import Connection, scalar
from crowdtrace.tabular.table import TextTable

# What `count_of` gives for a cell that holds something else. Null is a count that is not known.
UNREADABLE = -1
# Spreadsheets and floats keep this many digits.
_EXACT_DIGITS = 15

_MACROS = rf"""
CREATE MACRO bare(cell) AS CASE
    WHEN cell = '' THEN NULL
    WHEN ord(cell) BETWEEN 33 AND 126 AND ord(right(cell, 1)) BETWEEN 33 AND 126 THEN cell
    ELSE nullif(regexp_replace(cell, '^[\s\pZ\x{{feff}}]+|[\s\pZ]+$', '', 'g'), '')
END;

CREATE MACRO is_absent(cell) AS
    regexp_full_match(coalesce(cell, ''), '(?i)[\s\pZ]*(|#?n/?a|<na>|nan|nat|null|none|\\N|[-–—])[\s\pZ]*');

CREATE MACRO id_of(cell) AS CASE
    WHEN regexp_full_match(cell, '\w[\w:/-]*') THEN cell
    -- Exports write ="123" or '123 to protect an id from a spreadsheet, and pandas writes 123.0.
    ELSE regexp_replace(bare(cell), '^(?:="(.+)"|''(\d[\d_]*)|(\d+)\.0+)$', '\1\2\3')
END;

CREATE MACRO optional_id_of(cell) AS CASE WHEN NOT is_absent(cell) THEN id_of(cell) END;

CREATE MACRO is_mangled(cell) AS regexp_full_match(
    cell,
    '[\s\pZ]*-?(\d([.,]\d+[eE]\+?|[eE]\+)\d+|\d{{{_EXACT_DIGITS + 1},}}[.,]0+'
        || '|\d{{1,3}}([,.\pZ]\d{{3}}){{5,}}([.,]0+)?)[\s\pZ]*'
);

CREATE MACRO whole(number) AS
    CASE WHEN number = floor(number) AND number < 1e{_EXACT_DIGITS} THEN number::BIGINT ELSE {UNREADABLE} END;

CREATE MACRO spelled_count(cell, three_decimals) AS CASE
    WHEN three_decimals AND regexp_full_match(cell, '\d+[.,]000') THEN whole(cell[:-5]::DOUBLE)
    WHEN regexp_full_match(
        cell, '[1-9]\d{{0,2}}((,\d{{3}})+|(\.\d{{3}})+|([\pZ''’]\d{{3}})+|(,\d\d)+,\d{{3}})([.,]00?)?'
    ) THEN whole(regexp_replace(cell, '[.,]00?$|\D', '', 'g')::DOUBLE)
    WHEN regexp_full_match(cell, '\+?\d+([.,]\d*)?([eE][-+]?\d\d?)?')
        THEN whole(try_cast(replace(cell, ',', '.') AS DOUBLE))
    ELSE {UNREADABLE}
END;

CREATE MACRO count_of(cell, three_decimals) AS CASE
    WHEN regexp_full_match(cell, '\d{{1,{_EXACT_DIGITS}}}(\.0)?') THEN try_cast(cell AS BIGINT)
    WHEN NOT is_absent(cell) THEN list_transform(
        [translate(bare(cell), '０１２３４５６７８９', '0123456789')],
        lambda it: spelled_count(it, three_decimals)
    )[1]
END;

-- Null for a cell that says neither yes nor no. Spreadsheets write TRUE and FALSE in their own language.
CREATE MACRO flag_of(cell) AS CASE
    WHEN cell = '' OR is_absent(cell) THEN false
    WHEN regexp_full_match(bare(cell), '(?i)t|true|y|yes|1([.,]0+)?|是|真|wahr|vrai|verdadero') THEN true
    WHEN regexp_full_match(bare(cell), '(?i)f|false|n|no|0([.,]0+)?|否|假|falsch|faux|falso') THEN false
END;

CREATE MACRO text_of(cell) AS CASE
    WHEN contains(cell, chr(13)) THEN regexp_replace(cell, '\r\n?', chr(10), 'g')
    ELSE nullif(cell, '')
END;
"""


def define_value_macros(con: Connection) -> None:
    con.execute(_MACROS)


def first_cell(con: Connection, table: TextTable, column: int, condition: str) -> tuple[int, str] | None:
    """The line and content of the first sound cell that meets the condition, in which it is `cell`."""
    line, cell = con.execute(
        f"SELECT min(line), arg_min(cell, line) FROM (SELECT line, c{column} AS cell FROM {table.rows} "
        f"WHERE problem IS NULL) WHERE {condition}"
    ).fetchall()[0]
    return None if line is None else (line, cell.strip())


def refuse_mangled_ids(con: Connection, table: TextTable, columns: Iterable[int], remedy: str = "") -> None:
    for column in dict.fromkeys(columns):
        if found := first_cell(con, table, column, "is_mangled(cell)") or _zeroed(con, table, column):
            table.refuse(
                found[0],
                f"the id {found[1]} in column {table.headers[column]!r} has lost digits, as happens in a "
                "spreadsheet or a float. Import the original file, or export it again with that column as "
                f"text{remedy}.",
            )


def _zeroed(con: Connection, table: TextTable, column: int) -> tuple[int, str] | None:
    """Find ids like 1294030472427830000, if every long id is so and there are too many for chance."""
    zeroed = rf"ends_with(cell, '0') AND regexp_full_match(cell, '\d{{{_EXACT_DIGITS}}}0+')"
    cells = f"SELECT DISTINCT cell FROM (SELECT c{column} AS cell FROM {table.rows}) WHERE {zeroed}"
    if (scalar(con, f"SELECT sum(strlen(cell) - {_EXACT_DIGITS}) FROM ({cells})") or 0) < 8:
        return None
    intact = rf"regexp_full_match(cell, '\d{{{_EXACT_DIGITS},}}[1-9]0*')"
    return None if first_cell(con, table, column, intact) else first_cell(con, table, column, zeroed)


def count_sql(con: Connection, table: TextTable, column: int) -> str:
    """SQL for a column's counts. Whether 12.000 is twelve depends on how the rest of it is written."""
    round_number = (
        r"strlen(cell) > 4 AND contains(cell, '000') AND regexp_full_match(cell, '\s*\d+[.,]000\s*')"
    )
    found, three_decimals = first_cell(con, table, column, round_number), False
    if found:
        no_thousands = rf"{round_number} AND regexp_matches(cell, '^\s*(0|\d{{4}})')"
        three_decimals = bool(first_cell(con, table, column, no_thousands))
        other = f"NOT ({round_number}) AND NOT is_absent(cell)"
        if "." in found[1] and not three_decimals and not first_cell(con, table, column, other):
            table.refuse(
                found[0],
                f"{found[1]} in column {table.headers[column]!r} could be {found[1][:-4]} or "
                f"{found[1].replace('.', '')}. Save the counts as plain whole numbers.",
            )
    return f"count_of(c{column}, {three_decimals})"
