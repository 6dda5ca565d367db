"""A source's accounts, from its settings and its text or CSV file."""

import csv
import logging
import re
from functools import cache
from pathlib import Path

import charset_normalizer

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.platforms.protocol import Connector
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.store.erasure_register import without_erased

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 20 * 2**20
_SAMPLE_LINES = 1000
# In order of preference: an id outlasts a handle.
_HEADERS = (
    "did",
    "accountid",
    "pageid",
    "uid",
    "userid",
    "handle",
    "acct",
    "account",
    "accountaddres",
    "username",
    "screenname",
    "昵称",
    "user",
    "page",
    "pageurl",
    "profile",
    "profileurl",
    "profilelink",
    "url",
    "link",
)

Row = tuple[int, list[str]]


def accounts_of(source: Source, home: Home) -> list[str]:
    """Each account once, in its one spelling. A mistyped one stays as typed, for the harvest to report."""
    connector = CONNECTORS[source.platform]
    typed = list(source.accounts)
    if source.accounts_file:
        typed += read_accounts_file(home.path / Path(source.accounts_file).expanduser(), connector)
    accounts = [account for text in typed for account in _parsed(text, connector) or [text.strip()]]
    return without_erased(home, source.name, source.platform, list(dict.fromkeys(filter(None, accounts))))


def read_accounts_file(file: Path, connector: type[Connector]) -> list[str]:
    rows = _read_rows(file, connector)
    if _takes_words(connector) and rows:
        return _of_words(file, rows, connector)
    start = next((i for i, (_, cells) in enumerate(rows) if any(_parsed(c, connector) for c in cells)), None)
    if start is None:
        raise InputError(f"{file} holds nothing that is {connector.capabilities.account_forms}.")
    for header in reversed(range(start)):
        columns = _named_columns(rows[header][1], rows[header + 1 :], connector)
        if columns:
            return _with_header(file, rows[header][1], rows[header + 1 :], columns, connector)
    for line, cells in rows[:start]:
        log.warning("%s, line %d: %r is taken for a heading, not an account.", file, line, " ".join(cells))
    return _without_header(file, rows[start:], connector)


@cache
def _takes_words(connector: type[Connector]) -> bool:
    try:
        return bool(connector.parse_account("word"))
    except InputError:
        return False


def _of_words(file: Path, rows: list[Row], connector: type[Connector]) -> list[str]:
    """Where any word may be an account, only a header can say which cells are."""
    (_, first), body = rows[0], rows[1:]
    # Without its digits, an account such as page24 would read as a header.
    header = [cell if not re.search(r"\d", cell) else "" for cell in first]
    if columns := _named_columns(header, body, connector):
        log.info("%s: line %d is taken for the header.", file, rows[0][0])
        return [_best_cell(row, columns, connector) for _, row in body]
    if body and max(sum(map(bool, row)) for _, row in rows) > 1:
        raise InputError(
            f"{file} has several columns, and any word could be an account. Begin it with a header row that "
            "calls the right one `account`."
        )
    has_heading = body and first[0].lower() in ("name", "names", "id", "ids")
    return [cell for _, row in (body if has_heading else rows) for cell in row if cell]


def _column_name(cell: str) -> str:
    return re.sub(r"[\W\d_]|bluesky|bsky|mastodon|facebook|weibo|s$", "", cell.lower())


def _named_columns(header: list[str], body: list[Row], connector: type[Connector]) -> list[int]:
    names = [_column_name(cell) for cell in header]
    named = [names.index(name) for name in _HEADERS if name in names]
    return [column for column in named if _holds_accounts(body, column, connector)]


def _with_header(
    file: Path, header: list[str], body: list[Row], columns: list[int], connector: type[Connector]
) -> list[str]:
    for column, name in enumerate(header):
        if column not in columns and _holds_accounts(body, column, connector):
            log.warning("%s: column %d (%r) may hold accounts too, but is not read.", file, column + 1, name)
    accounts = []
    for _, row in body:
        accounts.append(_best_cell(row, columns, connector))
        accounts += [cell for cell in row[len(header) :] if _parsed(cell, connector)]
    return accounts


def _without_header(file: Path, rows: list[Row], connector: type[Connector]) -> list[str]:
    cells = [cell for _, row in rows for cell in row if cell]
    width = max(len(row) for _, row in rows)
    columns = [column for column in range(width) if _holds_accounts(rows, column, connector)]
    if all(_parsed(cell, connector) for cell in cells) or len(rows) == 1:
        return cells
    if len(columns) == 1:
        if len(cells) > len(rows):
            log.warning("%s has no header, and only column %d is taken for accounts.", file, columns[0] + 1)
        return [_best_cell(row, columns, connector) for _, row in rows]
    raise InputError(
        f"{file}: columns {columns[0] + 1} and {columns[1] + 1} could both be the accounts. "
        "Add a header row that calls the right one `handle`."
    )


def _best_cell(row: list[str], columns: list[int], connector: type[Connector]) -> str:
    cells = [row[column] for column in columns if column < len(row) and row[column]]
    return next((cell for cell in cells if _parsed(cell, connector)), " ".join(cells or row).strip())


def _holds_accounts(rows: list[Row], column: int, connector: type[Connector]) -> bool:
    return any(_parsed(cell, connector) for _, row in rows for cell in row[column : column + 1])


def _read_rows(file: Path, connector: type[Connector]) -> list[Row]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is larger than {MAX_FILE_BYTES // 2**20} MB, the limit for accounts.")
        decoded = charset_normalizer.from_path(file).best()
    except OSError as error:
        raise InputError(f"Cannot read the accounts file {file}: {error.strerror}.") from error
    if decoded is None:
        raise InputError(f"{file} is not text. Save the accounts as a text or CSV file.")
    lines = [_without_comment(line, connector) + "\n" for line in re.split(r"\r\n?|\n", str(decoded))]
    reader = csv.reader(lines, delimiter=_delimiter(lines, connector), skipinitialspace=True, strict=True)
    rows, first_line = [], 1
    try:
        for row in reader:
            rows.append((first_line, [cell.strip() for cell in row]))
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {first_line}: {error}. Check its quotation marks.") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _without_comment(line: str, connector: type[Connector]) -> str:
    """A # also begins hashtags, ranks and column names, so in a table's row it is left alone."""
    if re.fullmatch(r"\s*#( .*|(?!\d)[^,;|\t]*)", line):
        return ""
    before, found, _ = line.partition(" # ")
    return before if found and _parsed(before, connector) else line


def _delimiter(lines: list[str], connector: type[Connector]) -> str:
    """The one that sets most accounts apart. The commonest may be a decimal comma, or part of the notes."""
    sample = [line for line in lines if line.strip()][:_SAMPLE_LINES]

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [line.split(delimiter) for line in sample]
        found = sum(bool(_parsed(cell.strip('" \n'), connector)) for row in rows for cell in row)
        return found, sum(len(row) > 1 for row in rows)

    return max(",;\t|", key=merit)


def _parsed(text: str, connector: type[Connector]) -> list[str]:
    """The accounts that the text lists, or none if any part of it is something else."""
    # "BBC News" must not become the accounts bbc and news.
    parts = re.split(r"\s*[,;，\n]\s*" if _takes_words(connector) else r"[\s,;]+", text.strip())
    try:
        return [connector.parse_account(part) for part in parts if part]
    except InputError:
        return []
