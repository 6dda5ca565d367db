"""Reading a user's list of seeds: one a line, or a table with a column of them."""

import csv
import os
import re
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.features.links.crawl.urls import typed
from crowdtrace.tabular.text_file import read_text

_TABLES = (".csv", ".tsv")
_MOST_BYTES = 50 * 2**20
_HEADER = re.compile(r"(?i)\W*(seed|start|blog|site)?[ _-]?(url|address|link|website|domain|seed)(e?s)?\W*")
_ADDRESS = re.compile(r"""(?i)["'<]?(https?://\S+|[\w-]+(\.[\w-]+)*\.[^\W\d][\w-]+(:\d+)?([/?]\S*)?>?)""")
_NOTE = re.compile(r"\s*(#(?![,;|\t])|sep=.$)")
_PADDING = " \t\xa0\ufeff\u200b\x1a"

Row = tuple[int, list[str]]


def is_seed_file(given: str) -> bool:
    """A page that was saved under its site's name is no list of seeds."""
    named = given.lower().endswith((".txt", ".xlsx", ".xls", *_TABLES)) or not _ADDRESS.fullmatch(given)
    return named and os.path.isfile(given)  # noqa: PTH113 (Path.is_file raises on a long name)


def read_seed_file(file: Path) -> tuple[list[str], int]:
    """The addresses, and how many rows below the header have none."""
    rows = _rows(file, _lines(file))
    first = next((at for at, (_, cells) in enumerate(rows) if any(map(_ADDRESS.fullmatch, cells))), None)
    if first is None:
        raise InputError(f"{file} holds no web address. Put one on each line.")
    start, column = _find_column(file, rows, first)
    addresses, rows_without = [], 0
    for line, cells in rows[start:]:
        if not (cell := "".join(cells[column : column + 1])):
            rows_without += 1
        elif _ADDRESS.fullmatch(cell):
            try:
                addresses.append(typed(cell))
            except InputError as error:
                raise InputError(f"{file}, line {line}: {error}") from None
        elif not _HEADER.fullmatch(cell):
            raise InputError(f"{file}, line {line}: {cell[:80]!r} is not one web address.")
    return addresses, rows_without


def _lines(file: Path) -> list[str]:
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file} is larger than the limit of {_MOST_BYTES // 2**20} MB for seeds.")
    text = read_text(file, holding="the addresses")
    lines = text.splitlines()
    return ["" if _NOTE.match(line) else line.partition(" # ")[0] for line in lines]


def _rows(file: Path, lines: list[str]) -> list[Row]:
    """An address may hold a comma, so a mark separates columns only if most lines with a dot have it."""
    dotted = [re.sub(r'"[^"]*"', "", line) for line in lines if "." in line]
    marks = "\t;|," if file.suffix.lower() in _TABLES else "\t"
    counts = {mark: sum(mark in line for line in dotted) for mark in marks}
    separator = max(counts, key=counts.__getitem__)
    if 2 * counts[separator] <= len(dotted):
        separator = "\t"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip(_PADDING) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}. Check its quotation marks.") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _find_column(file: Path, rows: list[Row], first: int) -> tuple[int, int]:
    """The row where the addresses begin, and their column. `first` is the first row that has any."""
    for at, (_, header) in enumerate(rows[:50]):
        named = [column for column, cell in enumerate(header) if _HEADER.fullmatch(cell)]
        if len(named) == 1 and not any(map(_ADDRESS.fullmatch, header)) and (at < first or len(header) > 1):
            if wide := next((line for line, cells in rows[at + 1 :] if any(cells[len(header) :])), None):
                raise InputError(f"{file}, line {wide}: there are more cells than headers. Check its quotes.")
            return at + 1, named[0]
    columns = {at for _, cells in rows[first:] for at, cell in enumerate(cells) if _ADDRESS.fullmatch(cell)}
    if len(columns) > 1:
        raise InputError(f"{file} has addresses in several columns. Call just one of them 'url'.")
    return first, columns.pop()
