"""GraphML and GEXF, read as a stream. networkx holds the whole tree, and refuses mixed directions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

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
from crowdtrace.tabular.unpack import LONGEST_LINE_CHARACTERS

HYPEREDGE = "a hyperedge, which is no link between two nodes"


@dataclass
class _Element:
    tag: str
    given: dict[str, str]
    line: int
    text: list[str] = field(default_factory=list)
    # Of a node or an edge, by their names.
    values: dict[str, str] = field(default_factory=dict)


def read_graph_xml(reading: Reading, plain: Path) -> GraphRows:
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
