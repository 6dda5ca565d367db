"""The nodes and links of a graph file as rows of text, whatever its format."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.table import MOST_COLUMNS, UNDECODABLE, Loader, Reading, Row, TextTable
from crowdtrace.tabular.unpack import readable

MOST_RECORDS = 20_000_000
DEEPEST_NESTING = 50

_HEADERS = ("kind", "id or source", "label or target", "weight", "direction", "attributes")


@dataclass(frozen=True)
class GraphRows:
    """SQL for the nodes and the links. Each row has its `position` and `problem` in the table it is from."""

    # With `id`, `label` and `attributes`. None if the file only has links.
    nodes: tuple[TextTable, str] | None
    # With `source`, `target`, `weight` and `direction`, all as the file spells them.
    links: tuple[TextTable, str]


def node_row(line: int, identity: str | None, attributes: Mapping[str, str]) -> Row:
    """The label is among the attributes. igraph and Cytoscape call it `name`."""
    rest = dict(attributes)
    names = {name.casefold(): name for name in rest if rest[name].strip()}
    label = rest.pop(names.get("label") or names.get("name", ""), None)
    return _row(line, ["node", identity, label, None, None, json.dumps(rest, ensure_ascii=False)])


def link_row(
    line: int, source: str | None, target: str | None, attributes: Mapping[str, str], direction: str | None
) -> Row:
    """Older files call the weight `value`."""
    named = {name.casefold(): value for name, value in attributes.items()}
    return _row(line, ["link", source, target, named.get("weight", named.get("value")), direction, None])


def _row(line: int, cells: list[str | None]) -> Row:
    text = "".join(filter(None, cells))
    if text.isascii() or readable(text) == text:
        return line, cells, None, None
    return line, [cell and readable(cell) for cell in cells], UNDECODABLE, None


def load_records(reading: Reading, rows: Iterable[Row]) -> TextTable:
    with Loader(reading, _HEADERS) as loader:
        loader.add_rows(rows)
    return loader.table()


def as_graph(table: TextTable, direction: str) -> GraphRows:
    """`direction` is that of the links that name none."""
    nodes = f"""SELECT position, problem, bare(c1) AS id, c2 AS label,
        c5::JSON::MAP(VARCHAR, VARCHAR) AS attributes FROM {table.rows} WHERE c0 = 'node'"""
    links = f"""SELECT position, problem, bare(c1) AS source, bare(c2) AS target, c3 AS weight,
        coalesce(c4, '{direction}') AS direction FROM {table.rows} WHERE c0 = 'link'"""
    return GraphRows((table, nodes), (table, links))


def check_records(file: Path, records: int) -> None:
    if records > MOST_RECORDS:
        raise InputError(f"{file} has more than {MOST_RECORDS:,} nodes and links, which is the limit.")


def check_shape(place: str, depth: int, attributes: int) -> None:
    if depth > DEEPEST_NESTING:
        raise InputError(f"{place}: this is nested more than {DEEPEST_NESTING} deep, which is the limit.")
    if attributes > MOST_COLUMNS:
        raise InputError(f"{place}: there are more than {MOST_COLUMNS:,} attributes, which is the limit.")
