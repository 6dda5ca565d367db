"""Writing a link graph for Gephi, networkx and spreadsheets.

The XML is written as a stream: networkx's writers hold the whole tree, which a crawl's links outgrow.
"""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
from lxml import etree

from crowdtrace._home import Home
from crowdtrace.graphs._export_text import FOR_XML, as_csv
from crowdtrace.graphs._link_graph import LinkGraph
from crowdtrace.graphs._link_provenance import hash_inputs, read_origin
from crowdtrace.graphs._rank_options import MEASURES
from crowdtrace.store._sql import literal
from crowdtrace.store._store import reading

Format = Literal["gexf", "graphml", "edges.csv", "nodes.csv", "pages.csv", "provenance.json"]

_OWN = ("state", "ranked", "place", *MEASURES, "out_degree", "community")
_PAGE_COLUMNS = """url, status, depth, outcome, problem, detail, node, found_on, redirects_to, title,
    content_type, bytes, wordpress, fields, strftime(fetched_at, '%Y-%m-%dT%H:%M:%SZ') AS fetched_at,
    warc_file, record_id"""
_DRAWING_SIZE = 2000


@dataclass(frozen=True)
class Export:
    file_name: str
    content: bytes


@dataclass(frozen=True)
class _Network:
    # `Id`, `Label` and the attributes.
    nodes: pl.DataFrame
    # `x`, `y` and `size` for each of the nodes, which are null where the page draws none.
    places: pl.DataFrame
    links: pl.DataFrame
    direction: str
    origin: str


def export_links(home: Home, name: str, form: Format, only_ranked: bool = False) -> Export:
    with reading(home) as con:
        graph = LinkGraph(con, name)
        origin = {**read_origin(graph), "only_ranked": only_ranked}
        kept = "ranked" if only_ranked else "true"
        found_on = ", found_on" if graph.edition["origin"] == "crawl" else ""
        queries = {
            "nodes": _nodes(graph, kept),
            "edges": f"""SELECT source, target, coalesce(weight, 1) AS weight, ranked{found_on}
                FROM {graph.rows("edition_links")} WHERE {kept} ORDER BY source, target""",
            "pages": f"SELECT {_PAGE_COLUMNS} FROM {graph.rows('edition_pages')} ORDER BY url",
        }
        needed = ("nodes", "edges") if form in ("gexf", "graphml") else (form.partition(".")[0],)
        tables = {table: con.sql(sql).pl() for table, sql in queries.items() if table in needed}
    file_name = f"{graph.name}{'-simulated' if origin['simulated'] else ''}.{form}"
    return Export(file_name, _write(form, tables, hash_inputs(home, origin)))


def _nodes(graph: LinkGraph, kept: str) -> str:
    columns = {graph.column_name(name): name for name in _OWN}
    taken = {*columns, "id", "label", "provenance", "drawn"}
    keys = f"SELECT DISTINCT unnest(map_keys(attributes)) FROM {graph.rows('edition_nodes')} ORDER BY 1"
    for (key,) in graph.con.execute(keys).fetchall():
        name = key
        while name.casefold() in taken:
            name = f"imported {name}"
        taken.add(name.casefold())
        columns[name] = f"attributes[{literal(key)}]"
    listed = ", ".join(f"""{sql} AS "{name.replace('"', '""')}" """ for name, sql in columns.items())
    return f"""SELECT node AS Id, coalesce(m.label, node) AS Label, {listed}, {{
            x: x * {_DRAWING_SIZE}, y: (1 - y) * {_DRAWING_SIZE},
            size: round(4 + 36 * sqrt(urank / max(urank) OVER ()), 2)
        }} AS drawn FROM {graph.members()} m WHERE {kept} ORDER BY place, node"""


def _write(form: Format, tables: dict[str, pl.DataFrame], origin: dict[str, Any]) -> bytes:
    direction = "directed" if origin["directed"] else "undirected"
    if form == "provenance.json":
        return json.dumps(origin, indent=2).encode()
    if form == "edges.csv":
        rows = tables["edges"].insert_column(2, pl.lit(direction.title()).alias("type"))
        return as_csv([*map(str.title, rows.columns)], rows.iter_rows(), origin)
    if form.endswith(".csv"):
        rows = tables[form.partition(".")[0]].drop("drawn", strict=False)
        return as_csv(rows.columns, rows.iter_rows(), origin)
    nodes, places = tables["nodes"].drop("drawn"), tables["nodes"]["drawn"].struct.unnest()
    network = _Network(nodes, places, tables["edges"], direction, json.dumps(origin))
    with etree.xmlfile(written := io.BytesIO(), encoding="utf-8") as xml:
        xml.write_declaration()
        (_gexf if form == "gexf" else _graphml)(xml, network)
    return written.getvalue()


def _gexf(xml: Any, network: _Network) -> None:
    viz = "http://www.gexf.net/1.2draft/viz"
    with xml.element("gexf", {"version": "1.2"}, {None: "http://www.gexf.net/1.2draft", "viz": viz}):
        with xml.element("meta"), xml.element("description"):
            xml.write(network.origin)
        with xml.element("graph", defaultedgetype=network.direction, mode="static"):
            with xml.element("attributes", {"class": "node"}):
                for number, (title, kind) in enumerate(_declared(network.nodes)[2:]):
                    xml.write(etree.Element("attribute", id=str(number), title=title, type=kind))
            with xml.element("attributes", {"class": "edge"}):
                for title, kind in (of_links := dict(_declared(network.links)[3:])).items():
                    xml.write(etree.Element("attribute", id=title, title=title, type=kind))
            with xml.element("nodes"):
                for (node, label, *values), (x, y, size) in zip(
                    _texts(network.nodes), _texts(network.places), strict=True
                ):
                    with xml.element("node", id=node, label=label):
                        xml.write(_attvalues({str(number): value for number, value in enumerate(values)}))
                        if x:
                            xml.write(
                                etree.Element(f"{{{viz}}}position", x=x, y=y, z="0", nsmap={"viz": viz})
                            )
                        if size:
                            xml.write(etree.Element(f"{{{viz}}}size", value=size, nsmap={"viz": viz}))
                    xml.write("\n")
            with xml.element("edges"):
                for number, (source, target, weight, *values) in enumerate(_texts(network.links)):
                    with xml.element("edge", id=str(number), source=source, target=target, weight=weight):
                        xml.write(_attvalues(dict(zip(of_links, values, strict=True))))
                    xml.write("\n")


def _attvalues(values: dict[str, str | None]) -> etree._Element:
    element = etree.Element("attvalues")
    for key, value in values.items():
        if value is not None:
            etree.SubElement(element, "attvalue", {"for": key, "value": value})
    return element


def _graphml(xml: Any, network: _Network) -> None:
    def data(key: str, value: str | None) -> None:
        if value is not None:
            with xml.element("data", key=key):
                xml.write(value)

    of_links = [(name, "edge", name, kind) for name, kind in _declared(network.links)[2:]]
    of_nodes = [
        ("label", "node", "label", "string"),
        *((f"n{number}", "node", *column) for number, column in enumerate(_declared(network.nodes)[2:])),
    ]
    with xml.element("graphml", nsmap={None: "http://graphml.graphdrawing.org/xmlns"}):
        for key in (("provenance", "graph", "provenance", "string"), *of_links, *of_nodes):
            xml.write(
                etree.Element("key", dict(zip(("id", "for", "attr.name", "attr.type"), key, strict=True)))
            )
        with xml.element("graph", edgedefault=network.direction):
            data("provenance", network.origin)
            for node, *values in _texts(network.nodes):
                with xml.element("node", id=node):
                    for key, value in zip(of_nodes, values, strict=True):
                        data(key[0], value)
                xml.write("\n")
            for source, target, *values in _texts(network.links):
                with xml.element("edge", source=source, target=target):
                    for key, value in zip(of_links, values, strict=True):
                        data(key[0], value)
                xml.write("\n")


def _declared(table: pl.DataFrame) -> list[tuple[str, str]]:
    """Each column's name and type. GEXF and GraphML have the same words for these types."""
    kinds = {str: "string", bool: "boolean", int: "long", float: "double"}
    return [(name.translate(FOR_XML), kinds[kind.to_python()]) for name, kind in table.schema.items()]


def _texts(table: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    pictures = {chr(code): chr(picture) for code, picture in FOR_XML.items()}
    return table.select(pl.all().cast(pl.String).str.replace_many(pictures)).iter_rows()
