"""Writing a person graph for Gephi, networkx and spreadsheets."""

import io
import json
from typing import Any, Literal
from xml.etree.ElementTree import SubElement

import networkx as nx
from networkx.readwrite.gexf import GEXFWriter

from crowdtrace.graphs._drawing import communities
from crowdtrace.graphs._export_text import FOR_XML, as_csv
from crowdtrace.graphs._weights import PersonGraph, Weights

Format = Literal["gexf", "dynamic.gexf", "graphml", "edges.csv", "nodes.csv", "provenance.json"]

_MEASURES = ("weight", "normalised", "entries")
_WINDOW_WEIGHT = "window_weight"


def export_graph(graph: PersonGraph, min_edge: float, origin: dict[str, Any], form: Format) -> bytes:
    if form == "provenance.json":
        return json.dumps(origin, indent=2).encode()
    if form == "dynamic.gexf":
        return _gexf(_dynamic_network(graph, min_edge), origin)
    network = _network(graph.static.at_least(min_edge))
    if form == "gexf":
        return _gexf(network, origin)
    if form == "graphml":
        network.graph["provenance"] = json.dumps(origin)
        nx.write_graphml_xml(network, written := io.BytesIO(), named_key_ids=True)
        return written.getvalue()
    if form == "nodes.csv":
        columns = (*_MEASURES, "community")
        nodes = ([name, name, *map(data.get, columns)] for name, data in network.nodes(data=True))
        return as_csv(["Id", "Label", *map(str.title, columns)], nodes, origin)
    edges = ([*pair, "Undirected", *map(data.get, _MEASURES)] for *pair, data in network.edges(data=True))
    return as_csv(["Source", "Target", "Type", *map(str.title, _MEASURES)], edges, origin)


def _network(weights: Weights) -> nx.Graph:
    weights, community = weights.heaviest_first(), communities(weights.edges)
    network = nx.Graph()
    for node in weights.nodes.iter_rows(named=True):
        name = node["name"].translate(FOR_XML)
        network.add_node(name, label=name, **_measures(node), community=community[node["name"]])
    for edge in weights.edges.iter_rows(named=True):
        network.add_edge(*_pair(edge), **_measures(edge))
    return network


def _dynamic_network(graph: PersonGraph, min_edge: float) -> nx.Graph:
    """One edge for a pair, with a spell for each window that it is in."""
    dynamic = graph.dynamic.at_least(min_edge).heaviest_first()
    network = _network(
        graph.static.keeping(graph.static.edges.join(dynamic.edges, ["source", "target"], "semi"))
    )
    network.graph["mode"] = "dynamic"
    spells = [(first.isoformat(), last.isoformat()) for first, last in graph.windows]
    parts = [
        *((network.nodes[row["name"].translate(FOR_XML)], row) for row in dynamic.nodes.to_dicts()),
        *((network.edges[_pair(row)], row) for row in dynamic.edges.to_dicts()),
    ]
    for data, row in parts:
        data.setdefault("spells", []).append(spells[row["window"]])
        data.setdefault(_WINDOW_WEIGHT, []).append((row["weight"], *spells[row["window"]]))
    return network


def _pair(edge: dict[str, Any]) -> tuple[str, str]:
    return edge["source"].translate(FOR_XML), edge["target"].translate(FOR_XML)


def _measures(row: dict[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in _MEASURES}


def _gexf(network: nx.Graph, origin: dict[str, Any]) -> bytes:
    writer = GEXFWriter(network)
    meta = writer.xml.find("meta")
    # Today's date would make two exports of one graph differ.
    meta.attrib.clear()
    SubElement(meta, "description").text = json.dumps(origin)
    # GEXF's dynamic edge weight is the attribute with the id "weight", which networkx has no way to ask for.
    for column in writer.xml.iterfind(f".//attributes[@class='edge']/attribute[@title='{_WINDOW_WEIGHT}']"):
        for value in writer.xml.findall(f".//edge/attvalues/attvalue[@for='{column.get('id')}']"):
            value.set("for", "weight")
        column.set("id", "weight")
    writer.write(written := io.BytesIO())
    return written.getvalue()
