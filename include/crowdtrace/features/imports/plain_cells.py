"""The cells that shared files carry as they are: `language` and `platform`.

A wrongly matched column would put names or text there, so a cell is taken only if it looks like such a value.
"""

import pycld2

from crowdtrace.core.text import counted
from crowdtrace.features.imports.job import Job
from crowdtrace.store.sql import literal
from crowdtrace.tabular.table import TextTable

_LANGUAGE_CODE = r"([a-z]{2,3}|[A-Z]{2,3})([-_]([A-Z][a-z]{3}|han[st]))?([-_]([A-Za-z]{2}|\d{3}))?"
_LANGUAGE_NAMES = sorted({name.replace("_", " ") for name, _ in pycld2.LANGUAGES if name[:2] != "X_"})
# Any other two words could be a person's name.
_PLATFORMS_IN_WORDS = (
    "truth social|hacker news|stack (exchange|overflow)|sina weibo|google (plus|maps)|tik tok|you tube",
    r"(facebook|instagram|telegram|whatsapp|youtube) (page|group|profile|channel|reel|short)s?",
    r"(twitter|x) ?(/ ?(twitter|x)|\((twitter|x)\))",
)
_PATTERNS = {
    "language": f"{_LANGUAGE_CODE}|(?i:{'|'.join(_LANGUAGE_NAMES)})",
    "platform": rf"[\pL\pN][\pL\pM\pN_.+-]{{0,39}}|(?i:{'|'.join(_PLATFORMS_IN_WORDS)})",
}
PLAIN_FIELDS = tuple(_PATTERNS)
# A user name looks like a platform's name, but a file has more users than platforms.
_MOST_VALUES = {"platform": 50}


def check_plain_cells(job: Job, table: TextTable, field: str, column: int, is_kept: bool) -> str | None:
    """SQL for the cells that may be taken, or None if all may. The others are counted in a remark."""

    def fits(cell: str) -> str:
        return f"regexp_full_match(optional_id_of({cell}), {literal(_PATTERNS[field])})"

    filled, unfit, values = job.con.execute(
        f"""SELECT coalesce(sum(cells), 0), coalesce(sum(cells) FILTER (NOT {fits("cell")}), 0),
            count(DISTINCT lower(bare(cell)))
        FROM (SELECT c{column} AS cell, count(*) AS cells FROM {table.rows} WHERE problem IS NULL GROUP BY 1)
        WHERE NOT is_absent(cell)"""
    ).fetchall()[0]
    # In a column of names, the few that fit do so by chance.
    if unfit > filled / 2 or values > _MOST_VALUES.get(field, values):
        unfit = filled
    if not unfit:
        return None
    job.remark(
        f"Left {counted(unfit, 'cell')} out of `{field}`, which shared files show, as they may hold "
        f"something else.{' The column is kept in `attributes`.' * is_kept}"
    )
    return "NULL::VARCHAR" if unfit == filled else f"if({fits(f'c{column}')}, c{column}, NULL)"
