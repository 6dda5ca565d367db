"""CSV, TSV and their kin.

The fast parsers repair bad quoting in silence and know no line numbers. So each block of text is first
matched against the strict grammar; Arrow parses a block that conforms, and `csv` the rest, row by row.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.table import (
    HEADER_WITHIN_ROWS,
    MOST_COLUMNS,
    UNDECODABLE,
    Loader,
    Reading,
    Row,
    TextTable,
)
from crowdtrace.tabular.unpack import LONGEST_LINE_CHARACTERS, Text, open_text, readable

WRONG_WIDTH = "wrong number of cells"
STRAY_QUOTE = "unbalanced quote"

_SEPARATORS = ",\t;|"
_SAMPLE_LINES = 500
# The most repeats that Arrow's regular expressions allow.
_WIDEST_FAST = 1000
_SPARE_REREADS = 100_000


def read_delimited(reading: Reading, plain: Path) -> TextTable:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE_CHARACTERS))
    encoding = reading.encoding_of(plain)
    with open_text(reading.file, plain, encoding) as text:
        sample = list(islice(StringIO(text.block()), _SAMPLE_LINES))
    separator, skipped = _find_header(reading, sample)
    with open_text(reading.file, plain, encoding) as text:
        for _ in range(skipped):
            text.line()
        parser = _Parser(reading.file, text, separator, sample[skipped:])
        with Loader(reading, parser.headers) as loader:
            first_line = text.lines_read + 1
            while block := parser.block():
                if parsed := parser.parse_whole(block, first_line):
                    loader.add_columns(*parsed)
                else:
                    loader.add_rows(parser.parse_by_row(block))
                first_line = text.lines_read + 1
    above = [[cell.strip('" \r\n') for cell in line.split(separator)] for line in sample[:skipped]]
    return loader.table(above=above)


def _find_header(reading: Reading, lines: list[str]) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE) if lines else None
    best, found = (0, 0), None
    for start in range(1 if declared else 0, min(len(lines), HEADER_WITHIN_ROWS)):
        for separator in declared[1] if declared else _SEPARATORS:
            with suppress(csv.Error, ValueError):
                cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
                if (score := reading.score(cells[:MOST_COLUMNS])) > best:
                    best, found = score, (separator, start)
    if found is None:
        raise InputError(
            f"{reading.file} is empty, or has no header in its first {HEADER_WITHIN_ROWS} lines."
        )
    if "\0" in lines[found[1]]:
        raise InputError(
            f"{reading.file} is not text. Give it the ending of its format, such as .xlsx or .gz."
        )
    return found


def _count_line_breaks(cells: pa.StringArray) -> NDArray[np.intp]:
    # Several times as fast as Arrow's count_substring, which takes the cells one by one.
    _, offsets, content = cells.buffers()
    breaks = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    return np.diff(breaks.searchsorted(np.frombuffer(offsets, np.int32, len(cells) + 1)))


def _quotes_pair_up(data: bytes, separator: str) -> bool:
    """Whether each quote opens a cell, closes one or is doubled. It is ten times as fast as the grammar."""
    content = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(content == ord('"'))
    is_edge = np.isin(np.arange(256), list(f'"\n{separator}'.encode()))
    # A block ends with a line break, so index -1 stands for the one before it.
    return len(quotes) % 2 == 0 and bool(is_edge[content[[quotes[::2] - 1, quotes[1::2] + 1],]].all())


class _Parser:
    def __init__(self, file: Path, text: Text, separator: str, sample: list[str]) -> None:
        """`text` and `sample` both start at the header."""
        self._file, self._text, self._separator = file, text, separator
        self._pending: deque[str] = deque()
        self._rereads = 0
        self._padded = f"{separator} " in re.sub(r'"[^"]*"', "x", sample[0])
        mark = re.escape(separator)
        self._space_after_quote = re.compile(rf'(?<!")("(?:"")*) +(?={mark}|$)')
        self._date_cell = re.compile(rf"[{mark}\n]\d{{1,4}}[-/.]\d\d?[-/.]\d")
        header = next(csv.reader(iter(text.line, ""), delimiter=separator, skipinitialspace=True))
        self.headers = [readable(cell) for cell in header]

        # Some programs end the header, or every row but the header, with a separator. One row that does
        # so alone has had its cells shifted.
        named = max(index for index, cell in enumerate(header, 1) if cell.strip())
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            for cells in csv.reader(sample, delimiter=separator, skipinitialspace=self._padded):
                widths[len(cells)] += len(cells) >= named and not "".join(cells[len(header) :]).strip()
        self._width = max(widths, key=lambda width: (widths[width], width), default=len(header))
        self._widths = {self._width, *range(named, len(header) + 1)}

        cell = rf'(?:"(?:[^"]|"")*"|[^"\n{mark}][^\n{mark}]*|)'
        self._grammar = rf"\A(?:{cell}(?:{mark}{cell}){{{self._width - 1}}}\n)*\z"
        self._fast = separator in _SEPARATORS and not self._padded
        self._fast &= self._width <= min(len(header), _WIDEST_FAST)

    def block(self) -> str:
        """The next lines, ending outside quotes if that is near."""
        pieces = [self._text.block()]
        quotes, room = pieces[0].count('"'), 50_000
        while quotes % 2 and room > 0 and (line := self._text.line()):
            pieces.append(line)
            quotes += line.count('"')
            room -= len(line)
        return "".join(pieces)

    def parse_whole(self, block: str, first_line: int) -> tuple[pa.Array, list[pa.Array]] | None:
        """Each row's line, and the columns; or None unless every row is beyond doubt."""
        try:
            data = block.encode()
        except UnicodeEncodeError:
            return None
        if not self._fast or not (
            _quotes_pair_up(data, self._separator)
            or pc.match_substring_regex(pa.scalar(data), self._grammar).as_py()
        ):
            return None
        names = [str(index) for index in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            # A row of another width.
            return None
        heights = np.ones(table.num_rows, np.int64)
        for column in table.columns:
            breaks = _count_line_breaks(column.chunk(0))
            if not breaks.any():
                continue
            heights += breaks
            tall = column.filter(breaks > 0)
            dated = pc.match_substring_regex(tall, self._date_cell.pattern)
            if any(map(self._holds_rows, tall.filter(dated).to_pylist())):
                return None
        return pa.array(first_line + heights.cumsum() - heights), table.columns

    def parse_by_row(self, block: str) -> Iterator[Row]:
        self._pending.extend(StringIO(block))
        while self._pending:
            line = self._text.lines_read - len(self._pending) + 1
            taken: list[str] = []
            cells = self._parse(self._take(taken))
            swallowed = cells is None or (len(taken) > 1 and self._swallowed(cells, taken))
            if swallowed:
                self._put_back(taken[1:], line)
                del taken[1:]
                cells = taken[0].removesuffix("\n").split(self._separator)
            assert cells is not None
            if not any(map(str.strip, cells)):
                continue
            raw = "".join(taken).removesuffix("\n")
            # Most tab-separated files are written without quoting, so a quote in them is just text.
            if swallowed and not (self._separator == "\t" and self._fits(cells)):
                yield line, (), STRAY_QUOTE, readable(raw)
            elif not self._fits(cells):
                yield line, (), WRONG_WIDTH, readable(raw)
            elif not raw.isascii() and readable(raw) != raw:
                yield line, [readable(cell) for cell in cells], UNDECODABLE, readable(raw)
            else:
                yield line, cells, None, None

    def _parse(self, lines: Iterator[str]) -> list[str] | None:
        if self._padded:
            lines = (self._space_after_quote.sub(r"\1", line) for line in lines)
        try:
            return next(
                csv.reader(lines, delimiter=self._separator, strict=True, skipinitialspace=self._padded)
            )
        except csv.Error:
            return None

    def _take(self, taken: list[str]) -> Iterator[str]:
        while line := self._pending.popleft() if self._pending else self._text.line():
            taken.append(line)
            yield line

    def _put_back(self, lines: list[str], line: int) -> None:
        self._pending.extendleft(reversed(lines))
        self._rereads += len(lines)
        if self._rereads > _SPARE_REREADS + 5 * self._text.lines_read:
            raise InputError(f"{self._file}, line {line}: too many quotes are unbalanced. Export it again.")

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) in self._widths and not "".join(cells[len(self.headers) :]).strip()

    def _swallowed(self, cells: list[str], lines: list[str]) -> bool:
        """Whether a record of several lines is in truth several rows, joined by two stray quotes."""
        if self._fits(cells):
            return any(map(self._holds_rows, cells))
        return any(self._fits(self._parse(iter([line])) or []) for line in lines[1:])

    def _holds_rows(self, cell: str) -> bool:
        """Whether a cell is exactly the end of one row, any whole rows, and the start of another."""
        if "\n" not in cell or not self._date_cell.search(cell):
            return False
        first, *whole, last = cell.split("\n")
        rows = [last + first, *filter(None, whole)]
        return all(row.count(self._separator) == self._width - 1 for row in rows)
