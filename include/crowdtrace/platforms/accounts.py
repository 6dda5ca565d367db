"""A source's accounts and lists, from its settings and its text or CSV file."""

import json
import logging
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.platforms.protocol import Connector
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.store.connection import reading
from crowdtrace.store.erasure_register import without_erased
from crowdtrace.store.sql import Connection, first_column
from crowdtrace.tabular.lists import ListKind, Row, UserList, read_list

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 20 * 2**20
# In order of preference: an id outlasts a handle.
_HEADERS = (
    *("did", "accountid", "pageid", "uid", "userid"),
    *("handle", "acct", "account", "accountaddres", "username", "screenname", "昵称", "user", "page"),
    *("pageurl", "profile", "profileurl", "profilelink", "url", "link"),
)


# An attribute has all its values where several rows give one.
BETWEEN_VALUES = "; "
# SQL for the `account_id` of each account that is named, with `Named.parameters`. Until the id is known, the
# spelling stands in for it.
NAMED_IDS = """(
    SELECT coalesce(account_id, given_as) AS account_id
    FROM (SELECT unnest($accounts::JSON::VARCHAR[]) AS given_as)
    LEFT JOIN (FROM source_accounts WHERE source = $source AND platform = $platform) USING (given_as)
)"""

Attributes = dict[str, str]


@dataclass(frozen=True)
class Named:
    """What a source's settings and its file name, each once and in its one spelling."""

    source: str
    platform: str
    # One that is mistyped stays as typed, for the harvest to report.
    accounts: list[str]
    lists: list[str]
    # For each account or list in the file, the other columns of its row.
    attributes: dict[str, Attributes]

    @property
    def parameters(self) -> dict[str, str]:
        return {"source": self.source, "platform": self.platform, "accounts": json.dumps(self.accounts)}

    def with_members(self, con: Connection) -> list[str]:
        """The accounts, and then the ids of the lists' other members as last read."""
        if not self.lists:
            return self.accounts
        query = f"""SELECT DISTINCT account_id FROM list_members ANTI JOIN {NAMED_IDS} USING (account_id)
            WHERE platform = $platform AND is_member AND list_contains($lists, list) ORDER BY 1"""
        return self.accounts + first_column(con, query, {**self.parameters, "lists": self.lists})


def accounts_of(source: Source, home: Home) -> list[str]:
    """With the members of its lists. This opens the store; if that is open, use `Named.with_members`."""
    if not (named := named_by(source, home)).lists:
        return named.accounts
    with reading(home) as con:
        return named.with_members(con)


def named_by(source: Source, home: Home) -> Named:
    connector = CONNECTORS[source.platform]
    typed: list[tuple[str, Attributes | None]] = [(text, None) for text in source.accounts]
    if source.accounts_file:
        typed += read_accounts_file(home.path / Path(source.accounts_file).expanduser(), connector)
    # Each name stands for a person: a list for its owner.
    people: dict[str, str] = {}
    rows = defaultdict(list)
    for text, given in typed:
        for name in filter(None, names_in(text, connector) or [text.strip()]):
            people[name] = name.split("/")[2] if connector.parse_list(name) else name
            if given is not None:
                rows[name].append(given)
    wanted = set(without_erased(home, source.name, source.platform, list(dict.fromkeys(people.values()))))
    names = [name for name in people if people[name] in wanted]
    return Named(
        source.name,
        source.platform,
        [name for name in names if people[name] == name],
        [name for name in names if people[name] != name],
        {name: _joined(rows[name]) for name in names if name in rows},
    )


def _joined(rows: list[Attributes]) -> Attributes:
    columns = dict.fromkeys(column for row in rows for column in row)
    return {name: BETWEEN_VALUES.join(sorted({row[name] for row in rows if name in row})) for name in columns}


def read_accounts_file(file: Path, connector: type[Connector]) -> list[tuple[str, Attributes]]:
    """Each cell that is to name accounts, with its row's attributes, which only a header can name."""
    kind = ListKind(
        "the accounts file",
        lambda cells: _named_columns(cells, connector),
        lambda cell: names_in(cell, connector),
        separators=",;\t|",
        has_hashtags=True,
        most_bytes=MAX_FILE_BYTES,
    )
    table = read_list(file, kind)
    if not table.value_columns():
        raise InputError(f"{file} holds nothing that is {connector.capabilities.account_forms}.")
    if table.header:
        return _with_header(table, connector)
    cells = _of_words(table) if _takes_words(connector) else _without_header(table, connector)
    return [(cell, {}) for cell in cells]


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
    elif any(names_in(cell, connector) for cell in header):
        return []
    names = [re.sub(rf"[\W\d_]|bsky|{'|'.join(CONNECTORS)}|s$", "", cell.lower()) for cell in header]
    return [names.index(name) for name in _HEADERS if name in names]


def _with_header(table: UserList, connector: type[Connector]) -> list[tuple[str, Attributes]]:
    names = _attribute_names(table)

    def attributes(row: Row) -> Attributes:
        return {name: row.cell(column) for column, name in names.items() if row.cell(column)}

    if _takes_words(connector):
        log.info("%s: %r is taken for the header.", table.file, " ".join(table.header))
        return [(_best_cell(row, table.columns, connector), attributes(row)) for row in table.rows]
    for column in table.value_columns():
        if column not in table.columns and column < len(table.header):
            named = (table.file, column + 1, table.header[column])
            log.warning("%s: column %d (%r) may hold accounts too, but is read only as an attribute.", *named)
    accounts = []
    for row in table.rows:
        accounts.append((_best_cell(row, table.columns, connector), attributes(row)))
        accounts += [(cell, {}) for cell in row.cells[len(table.header) :] if names_in(cell, connector)]
    return accounts


def _attribute_names(table: UserList) -> dict[int, str]:
    """By column. One whose heading is empty or repeated is told apart by its number."""
    names: dict[int, str] = {}
    for column, name in enumerate(table.header):
        if column not in table.columns:
            is_unique = name and name not in names.values()
            names[column] = name if is_unique else f"{name or 'column'} {column + 1}"
    return names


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
    if all(names_in(cell, connector) for cell in cells) or len(table.rows) == 1:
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
    return next((cell for cell in cells if names_in(cell, connector)), " ".join(cells or row.cells).strip())


def names_in(text: str, connector: type[Connector]) -> list[str]:
    """The accounts and lists that the text names, or none if any part of it is something else."""
    # "BBC News" must not become the accounts bbc and news.
    parts = re.split(r"\s*[,;，\n]\s*" if _takes_words(connector) else r"[\s,;]+", text.strip())
    try:
        return [connector.parse_list(part) or connector.parse_account(part) for part in parts if part]
    except InputError:
        return []
