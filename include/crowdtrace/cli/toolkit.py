"""Printing rows as a table, CSV or JSON. Collected text stays text in a terminal and in a spreadsheet."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import click
from tabulate import tabulate

from crowdtrace.core.home import Home
from crowdtrace.core.terminal import printable, printable_json, unescaped_stdout

FORMATS = ("table", "csv", "json")
TABLE_ROWS = 1000
_FORMULA = re.compile(r"[\t\r]|\s*[=+@-](?![\d.]*$)")

Row = Sequence[Any]


def print_rows(names: list[str], rows: Iterable[Row], form: str = "table") -> None:
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[form](names, rows)


def _print_table(names: list[str], rows: Iterable[Row]) -> None:
    rest = iter(rows)
    shown = list(islice(rest, TABLE_ROWS))
    cells = [[printable(_text(value)) for value in row] for row in shown]
    align = ["right" if isinstance(value, int | float) else "left" for value in shown[0]] if shown else None
    click.echo(tabulate(cells, [*map(printable, names)], disable_numparse=True, colalign=align))
    if more := sum(1 for _ in rest):
        click.echo(f"{more:,} more rows are not shown. Use --format csv or json for all of them.", err=True)


def _print_csv(names: list[str], rows: Iterable[Row]) -> None:
    # CSV has no escapes, so it is exact in a pipe or a file, and escaped only on a terminal.
    writer, on_terminal = csv.writer(unescaped_stdout()), sys.stdout.isatty()
    for row in chain([names], rows):
        cells = (f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else _text(v) for v in row)
        writer.writerow(map(printable, cells) if on_terminal else cells)


def _print_json(names: list[str], rows: Iterable[Row]) -> None:
    separator = ""
    sys.stdout.write("[")
    for row in rows:
        sys.stdout.write(separator + printable_json(_json(dict(zip(names, row, strict=True)))))
        separator = ",\n"
    sys.stdout.write("]\n")


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        return _json(value)
    return "" if value is None else str(_plain(value))


def _json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: object) -> object:
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case date() | time():
            return value.isoformat()
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
        case _:
            return str(value)


def current_home() -> Home:
    return Home.find(click.get_current_context().find_root().params["home"])
