"""A source's accounts, from its settings and its text or CSV file."""

import logging
import re
from functools import cache
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.platforms.protocol import Connector
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.store.erasure_register import without_erased
from crowdtrace.tabular.lists import ListKind, Row, UserList, read_list

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 20 * 2**20
# In order of preference: an id outlasts a handle.
_HEADERS = (
    *("did", "accountid", "pageid", "uid", "userid"),
    *("handle", "acct", "account", "accountaddres", "username", "screenname", "昵称", "user", "page"),
    *("pageurl", "profile", "profileurl", "profilelink", "url", "link"),
)


def accounts_of(source: Source, home: Home) -> list[str]:
    """Each account once, in its one spelling. A mistyped one stays as typed, for the harvest to report."""
    connector = CONNECTORS[source.platform]
    typed = list(source.accounts)
    if source.accounts_file:
        typed += read_accounts_file(home.path / Path(source.accounts_file).expanduser(), connector)
    accounts = [account for text in typed for account in _parsed(text, connector) or [text.strip()]]
    return without_erased(home, source.name, source.platform, list(dict.fromkeys(filter(None, accounts))))


def read_accounts_file(file: Path, connector: type[Connector]) -> list[str]:
    kind = ListKind(
        "the accounts file",
        lambda cells: _named_columns(cells, connector),
        lambda cell: _parsed(cell, connector),
        separators=",;\t|",
        has_hashtags=True,
        most_bytes=MAX_FILE_BYTES,
    )
    table = read_list(file, kind)
    if not table.value_columns():
        raise InputError(f"{file} holds nothing that is {connector.capabilities.account_forms}.")
    if table.header:
        return _with_header(table, connector)
    return _of_words(table) if _takes_words(connector) else _without_header(table, connector)


@cache
def _takes_words(connector: type[Connector]) -> bool:
    """Whether any word may be an account. Only a header can then say which cells are accounts."""
    try:
        return bool(connector.parse_account("word"))
    except InputError:
        return False


def _named_columns(header: list[str], connector: type[Connector]) -> list[int]:
    if _takes_words(connector):
        # Without its digits, an account such as page24 would read as a header.
        header = ["" if re.search(r"\d", cell) else cell for cell in header]
    elif any(_parsed(cell, connector) for cell in header):
        return []
    names = [re.sub(rf"[\W\d_]|bsky|{'|'.join(CONNECTORS)}|s$", "", cell.lower()) for cell in header]
    return [names.index(name) for name in _HEADERS if name in names]


def _with_header(table: UserList, connector: type[Connector]) -> list[str]:
    if _takes_words(connector):
        log.info("%s: %r is taken for the header.", table.file, " ".join(table.header))
        return [_best_cell(row, table.columns, connector) for row in table.rows]
    for column in table.value_columns():
        if column not in table.columns and column < len(table.header):
            named = (table.file, column + 1, table.header[column])
            log.warning("%s: column %d (%r) may hold accounts too, but is not read.", *named)
    accounts = []
    for row in table.rows:
        accounts.append(_best_cell(row, table.columns, connector))
        accounts += [cell for cell in row.cells[len(table.header) :] if _parsed(cell, connector)]
    return accounts


def _of_words(table: UserList) -> list[str]:
    rows = [row.cells for row in table.rows]
    if len(rows) > 1 and max(sum(map(bool, row)) for row in rows) > 1:
        raise InputError(
            f"{table.file} has several columns, and any word could be an account. Begin it with a header row "
            "that calls the right one `account`."
        )
    has_heading = len(rows) > 1 and rows[0][0].lower() in ("name", "names", "id", "ids")
    return [cell for row in rows[has_heading:] for cell in row if cell]


def _without_header(table: UserList, connector: type[Connector]) -> list[str]:
    file, columns = table.file, table.value_columns()
    table.drop_titles()
    cells = [cell for row in table.rows for cell in row.cells if cell]
    if all(_parsed(cell, connector) for cell in cells) or len(table.rows) == 1:
        return cells
    if len(columns) > 1:
        raise InputError(
            f"{file}: columns {columns[0] + 1} and {columns[1] + 1} could both be the accounts. "
            "Add a header row that calls the right one `handle`."
        )
    if len(cells) > len(table.rows):
        log.warning("%s has no header, and only column %d is taken for accounts.", file, columns[0] + 1)
    return [_best_cell(row, columns, connector) for row in table.rows]


def _best_cell(row: Row, columns: list[int], connector: type[Connector]) -> str:
    cells = list(filter(None, map(row.cell, columns)))
    return next((cell for cell in cells if _parsed(cell, connector)), " ".join(cells or row.cells).strip())


def _parsed(text: str, connector: type[Connector]) -> list[str]:
    """The accounts that the text lists, or none if any part of it is something else."""
    # "BBC News" must not become the accounts bbc and news.
    parts = re.split(r"\s*[,;，\n]\s*" if _takes_words(connector) else r"[\s,;]+", text.strip())
    try:
        return [connector.parse_account(part) for part in parts if part]
    except InputError:
        return []
