"""GML, read as a stream. networkx refuses repeated links and any text that is not ASCII."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.features.imports.graphs.records import (
    GraphRows,
    as_graph,
    check_shape,
    link_row,
    load_records,
    node_row,
)
from crowdtrace.tabular.table import Reading, Row
from crowdtrace.tabular.unpack import LONGEST_LINE_CHARACTERS, Text, open_text, readable

_TOKEN = re.compile(r'\n|#.*|"[^"]*"?|[\[\]]|[^\s\[\]"]+')
_KEY = re.compile(r"[^\W\d][\w.-]*")
# Without its semicolon, the `&copy` of an address is no entity.
_ENTITY = re.compile(r"&#?\w{1,32};")


@dataclass
class _List:
    key: str
    line: int
    values: dict[str, str] = field(default_factory=dict)


def read_gml(reading: Reading, plain: Path) -> GraphRows:
    graphs: list[_List] = []
    with open_text(reading.file, plain, reading.encoding) as text:
        table = load_records(reading, _rows(reading.file, text, graphs))
    if len(graphs) != 1:
        raise InputError(
            f"{reading.file} holds {len(graphs) or 'no'} graphs. It must have one `graph [ … ]`."
        )
    said = {name.lower(): value.lower() for name, value in graphs[0].values.items()}
    directed = said.get("directed") in ("1", "true")
    return as_graph(table, "directed" if directed else "undirected")


def _rows(file: Path, text: Text, graphs: list[_List]) -> Iterator[Row]:
    inside, key = [_List("", 0)], None
    for line, token in _tokens(file, text):
        if key is None and token == "]" and len(inside) > 1:
            ended = inside.pop()
            if len(inside) == 1 and ended.key == "graph":
                graphs.append(ended)
            elif len(inside) == 2 and inside[1].key == "graph" and ended.key in ("node", "edge"):
                yield _record(file, ended)
        elif key is None and _KEY.fullmatch(token):
            key = token
        elif key is None or token == "]":
            wanted = f"a value for {key}" if key else "a name such as node, id or label"
            raise InputError(
                f"{file}, line {line}: GML has {wanted} here, not {readable(token[:40])!r}. "
                "Check the quotes and brackets above it."
            )
        elif token == "[":
            inside.append(_List(key.lower(), line))
            check_shape(f"{file}, line {line}", len(inside), 0)
            key = None
        else:
            value = token.strip('"')
            if "&" in value:
                value = _ENTITY.sub(lambda entity: html.unescape(entity[0]), value)
            # A key that is repeated makes a list.
            values = inside[-1].values
            values[key] = f"{values[key]}, {value}" if key in values else value
            key = None
    if key or len(inside) > 1:
        raise InputError(f"{file} is cut short: it ends within `{key or inside[-1].key}`. Export it again.")


def _record(file: Path, record: _List) -> Row:
    check_shape(f"{file}, line {record.line}", 0, len(record.values))
    named = {name.lower(): name for name in record.values}
    if record.key == "node":
        return node_row(record.line, record.values.pop(named.get("id", ""), None), record.values)
    source, target, directed = (record.values.get(named.get(n, "")) for n in ("source", "target", "directed"))
    return link_row(record.line, source, target, record.values, directed)


def _tokens(file: Path, text: Text) -> Iterator[tuple[int, str]]:
    line, unclosed = 1, ""
    while len(unclosed) <= LONGEST_LINE_CHARACTERS and (block := text.block()):
        tokens = _TOKEN.findall(unclosed + block)
        # A block ends with a line, so its last token is a line break unless a string goes on.
        unclosed = tokens.pop() if tokens[-1] != "\n" else ""
        for token in tokens:
            if token != "\n" and token[0] != "#":
                yield line, token
            line += token.count("\n")
    if unclosed:
        raise InputError(f"{file}, line {line}: a quote is never closed. The file may be cut short.")
