"""GML, GraphML and GEXF, read as streams into rows of text for their nodes and links."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.table import MOST_COLUMNS, UNDECODABLE, Loader, Reading, Row, TextTable
from crowdtrace.tabular.unpack import LONGEST_LINE_CHARACTERS, Text, open_text, readable

MOST_RECORDS = 20_000_000
DEEPEST_NESTING = 50

_HEADERS = ("kind", "id or source", "label or target", "weight", "direction", "attributes")

_TOKEN = re.compile(r'\n|#.*|"[^"]*"?|[\[\]]|[^\s\[\]"]+')
_KEY = re.compile(r"[^\W\d][\w.-]*")
# Without its semicolon, the `&copy` of an address is no entity.
_ENTITY = re.compile(r"&#?\w{1,32};")

HYPEREDGE = "a hyperedge, which is no link between two nodes"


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


@dataclass
class _List:
    key: str
    line: int
    values: dict[str, str] = field(default_factory=dict)


def read_gml(reading: Reading, plain: Path) -> GraphRows:
    """networkx refuses repeated links, and any text that is not ASCII."""
    graphs: list[_List] = []
    with open_text(reading.file, plain, reading.encoding_of(plain)) as text:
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


@dataclass
class _Element:
    tag: str
    given: dict[str, str]
    line: int
    text: list[str] = field(default_factory=list)
    # Of a node or an edge, by their names.
    values: dict[str, str] = field(default_factory=dict)


def read_graph_xml(reading: Reading, plain: Path) -> GraphRows:
    """networkx holds the whole tree in memory, and refuses mixed directions."""
    # GraphML must say which it is, and GEXF is undirected unless it says otherwise.
    return as_graph(load_records(reading, _Reader(reading.file).rows(plain)), "undirected")


class _Reader:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._open: list[_Element] = []
        self._rows: list[Row] = []
        self._graphs = 0
        # For nodes and for edges: the name of each attribute's id, and the default of each name.
        self._names: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self._defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = self._refuse_entity
        self._last_tag_at = 0

    def rows(self, plain: Path) -> Iterator[Row]:
        try:
            with plain.open("rb") as stream:
                while block := stream.read(2**20):
                    self._parser.Parse(block)
                    if stream.tell() - self._last_tag_at > LONGEST_LINE_CHARACTERS:
                        raise self._refusal(f"no tag ends within {LONGEST_LINE_CHARACTERS:,} bytes")
                    yield from self._rows
                    self._rows.clear()
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise self._refusal(
                f"the XML is damaged or cut short ({expat.ErrorString(error.code)})"
            ) from error
        except (LookupError, ValueError) as error:
            raise self._refusal(f"the declared encoding cannot be read ({error})") from error
        yield from self._rows

    def _start(self, name: str, given: dict[str, str]) -> None:
        tag, line = name.rpartition(":")[2].lower(), self._parser.CurrentLineNumber
        self._last_tag_at = self._parser.CurrentByteIndex
        if not self._open and tag not in ("graphml", "gexf"):
            raise self._refusal(f"it starts with <{name[:40]}>, so it is neither GraphML nor GEXF")
        if tag == "graph" and len(self._open) == 1:
            self._graphs += 1
            if self._graphs > 1:
                raise self._refusal("a second graph begins, and a file may hold only one")
        self._open.append(_Element(tag, given, line))
        check_shape(f"{self._file}, line {line}", len(self._open), len(self._names["node"]))

    def _text(self, text: str) -> None:
        if self._open[-1].tag in ("data", "default", "nodelabel", "label.text"):
            self._open[-1].text.append(text)

    def _end(self, _: str) -> None:
        ended = self._open.pop()
        given, text = ended.given, "".join(ended.text)
        if not self._open:
            return
        parent = self._open[-1]
        match ended.tag:
            case "node" | "edge" if parent.tag in ("graph", "nodes", "edges"):
                self._rows.append(self._record(ended))
            case "hyperedge":
                self._rows.append((ended.line, ["link"], HYPEREDGE, f"<hyperedge> {given.get('id', '')}"))
            case "key" | "attribute":
                self._declare(ended, given.get("for") or parent.given.get("class", "all"))
            case "default":
                parent.values["default"] = text
            case "data":
                self._set(given.get("key", ""), text)
            case "attvalue":
                self._set(given.get("for") or given.get("id", ""), given.get("value", ""))
            # yEd keeps a node's label in its drawing.
            case "nodelabel" | "label.text" if text.strip() and (node := self._nearest("node")):
                node.values.setdefault("label", text)

    def _declare(self, declaration: _Element, scope: str) -> None:
        given = declaration.given
        name = given.get("attr.name") or given.get("title") or given.get("id", "")
        for kind in [kind for kind in self._names if scope in (kind, "all")]:
            self._names[kind][given.get("id", "")] = name
            if "default" in declaration.values:
                self._defaults[kind][name] = declaration.values["default"]

    def _set(self, key: str, value: str) -> None:
        """Of an attribute that changes over time, the last value stays."""
        if value.strip() and (owner := self._nearest("node", "edge", "graph", "port")):
            owner.values[self._names.get(owner.tag, {}).get(key, key)] = value

    def _record(self, element: _Element) -> Row:
        given = element.given
        own: dict[str, str] = {name: given[name] for name in ("label", "weight") if name in given}
        values = {**self._defaults[element.tag], **element.values, **own}
        if element.tag == "node":
            return node_row(element.line, given.get("id"), values)
        graph = self._nearest("graph")
        usual = (graph.given.get("edgedefault") or graph.given.get("defaultedgetype")) if graph else None
        direction = given.get("directed") or given.get("type") or usual
        return link_row(element.line, given.get("source"), given.get("target"), values, direction)

    def _nearest(self, *tags: str) -> _Element | None:
        return next((element for element in reversed(self._open) if element.tag in tags), None)

    def _refuse_entity(self, *_: object) -> None:
        raise self._refusal("an entity declaration is not allowed")

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self._file}, line {self._parser.CurrentLineNumber}: {cause}. Export it again.")
