"""A file's `language` cells. Shared files carry them as they are, so they must not hold names or text."""

import pycld2

from crowdtrace.core.text import counted
from crowdtrace.features.imports.job import Job
from crowdtrace.store.sql import literal
from crowdtrace.tabular.table import TextTable

_CODE = r"([a-z]{2,3}|[A-Z]{2,3})([-_]([A-Z][a-z]{3}|han[st]))?([-_]([A-Za-z]{2}|\d{3}))?"
_NAMES = sorted({name.replace("_", " ") for name, _ in pycld2.LANGUAGES if name[:2] != "X_"})
_PATTERN = literal(f"{_CODE}|(?i:{'|'.join(_NAMES)})")


def check_languages(job: Job, table: TextTable, column: int, is_kept: bool) -> str | None:
    """SQL for the cells that may be taken, or None if all may. The others are counted in a remark."""
    filled, unfit = job.con.execute(
        f"""SELECT coalesce(sum(cells), 0), coalesce(sum(cells) FILTER (NOT {_fits("cell")}), 0)
        FROM (SELECT c{column} AS cell, count(*) AS cells FROM {table.rows} WHERE problem IS NULL GROUP BY 1)
        WHERE NOT is_absent(cell)"""
    ).fetchall()[0]
    if not unfit:
        return None
    # In a column of names, the few that fit do so by chance.
    if unfit > filled / 2:
        unfit = filled
    job.remark(
        f"Left {counted(unfit, 'cell')} out of `language`, which shared files show, as they may hold "
        f"something else.{' The column is kept in `attributes`.' * is_kept}"
    )
    return "NULL::VARCHAR" if unfit == filled else f"if({_fits(f'c{column}')}, c{column}, NULL)"


def _fits(cell: str) -> str:
    return f"regexp_full_match(optional_id_of({cell}), {_PATTERN})"
