"""Edge lists with no header, or with spaces between the nodes, as SNAP, igraph and networkx write them."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.delimited import STRAY_QUOTE, WRONG_WIDTH
from crowdtrace.tabular.table import HEADER_WITHIN_ROWS, UNDECODABLE, Loader, Reading, Row, TextTable
from crowdtrace.tabular.unpack import Text, open_text, readable

_SEPARATORS = "\t;,|"
# A hashtag is a node.
_NO_LINK = re.compile(r"[#%]+(\s|$)|[\s,;|]*$|\"?sep=.\"?\s*$")
_NETWORKX_DATA = re.compile(r"[ \t;,|]\{(?=['}])(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}\s*$")


def has_header(reading: Reading, plain: Path, is_header: Callable[[list[str]], bool]) -> bool:
    """Whether one of the first lines is a header with a separator other than the space."""
    with open_text(reading.file, plain, reading.encoding) as text:
        lines = list(islice(iter(text.line, ""), HEADER_WITHIN_ROWS))
    return any(is_header(_split(line, mark, strict=False) or []) for line in lines for mark in _SEPARATORS)


def read_edge_lines(reading: Reading, plain: Path) -> TextTable:
    """The first line is both the header and a row. Only the rest of the file can tell which it really is."""
    with open_text(reading.file, plain, reading.encoding) as text:
        lines = _numbered(text)
        if (first := next(lines, None)) is None:
            raise InputError(f"{reading.file} is empty.")
        if "\0" in first[1]:
            raise InputError(f"{reading.file} is not text. Give it the ending of its format, such as .xlsx.")
        unquoted = re.sub(r'"[^"]*"|\{.*\}', "", first[1])
        separator = next((mark for mark in _SEPARATORS if mark in unquoted), " ")
        headers = [readable(cell) for cell in _split(first[1], separator) or [first[1]]]
        with Loader(reading, headers) as loader:
            loader.add_rows(_row(*line, separator, len(headers)) for line in chain([first], lines))
    return loader.table()


def _numbered(text: Text) -> Iterator[tuple[int, str]]:
    return ((text.lines_read, line[:-1]) for line in iter(text.line, "") if not _NO_LINK.match(line))


def _row(number: int, line: str, separator: str, width: int) -> Row:
    cells = _split(line, separator)
    if cells is None or len(cells) != width:
        return number, (), STRAY_QUOTE if cells is None else WRONG_WIDTH, readable(line)
    if not line.isascii() and readable(line) != line:
        return number, (), UNDECODABLE, readable(line)
    return number, cells, None, None


def _split(line: str, separator: str, strict: bool = True) -> list[str] | None:
    line = _NETWORKX_DATA.sub(lambda data: f"{data[0][0]}{data[1] or 1}", line)
    if separator == " ":
        line = line.strip()
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict))
    return None
