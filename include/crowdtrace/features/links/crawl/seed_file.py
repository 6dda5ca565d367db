"""Reading a user's list of seeds: one a line, or a table with a column of them."""

import os
import re
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.features.links.crawl.urls import typed
from crowdtrace.tabular.lists import ListKind, read_list

_TABLES = (".csv", ".tsv")
_HEADER = re.compile(r"(?i)\W*(seed|start|blog|site)?[ _-]?(url|address|link|website|domain|seed)(e?s)?\W*")
_ADDRESS = re.compile(r"""(?i)["'<]?(https?://\S+|[\w-]+(\.[\w-]+)*\.[^\W\d][\w-]+(:\d+)?([/?]\S*)?>?)""")


def is_seed_file(given: str) -> bool:
    """A page that was saved under its site's name is no list of seeds."""
    named = given.lower().endswith((".txt", ".xlsx", ".xls", *_TABLES)) or not _ADDRESS.fullmatch(given)
    return named and os.path.isfile(given)  # noqa: PTH113 (Path.is_file raises on a long name)


def read_seed_file(file: Path) -> tuple[list[str], int]:
    """The addresses, and how many rows below the header have none."""
    separators = "\t;|," if file.suffix.lower() in _TABLES else "\t"
    kind = ListKind("the seeds", _named_column, _ADDRESS.fullmatch, separators, values_hold_separators=True)
    table = read_list(file, kind)
    columns = table.columns or table.value_columns()
    if not (columns and table.rows):
        raise InputError(f"{file} holds no web address. Put one on each line.")
    if len(columns) > 1:
        raise InputError(f"{file} has addresses in several columns. Call just one of them 'url'.")
    if not table.header:
        table.drop_titles()
    addresses, rows_without = [], 0
    for row in table.rows:
        if table.header and any(row.cells[len(table.header) :]):
            table.refuse(row, "there are more cells than headers. Check its quotes.")
        if not (cell := row.cell(columns[0])):
            rows_without += 1
        elif _ADDRESS.fullmatch(cell):
            try:
                addresses.append(typed(cell))
            except InputError as error:
                table.refuse(row, error)
        elif not _HEADER.fullmatch(cell):
            table.refuse(row, f"{cell[:80]!r} is not one web address.")
    return addresses, rows_without


def _named_column(header: list[str]) -> list[int]:
    named = [column for column, cell in enumerate(header) if _HEADER.fullmatch(cell)]
    return named if len(named) == 1 and not any(map(_ADDRESS.fullmatch, header)) else []
