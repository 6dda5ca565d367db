"""GraphML, with the origin as an attribute of the graph."""

from typing import IO

import polars as pl

from crowdtrace.exports.content import Graph
from crowdtrace.exports.markup import DECLARATION, Attribute, attributes, escaped, joined, write_elements


def write_graphml(file: IO[bytes], graph: Graph, origin: str) -> None:
    (node, *of_nodes), (source, target, weight, *of_edges) = attributes(graph)
    keys = [
        ("provenance", "graph", "provenance", "string"),
        (weight.key, "edge", weight.title, "double"),
        *((each.key, "edge", each.title, each.kind) for each in of_edges),
        *((each.key, "node", each.title, each.kind) for each in of_nodes),
    ]
    file.write(
        (
            f'{DECLARATION}<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
            + "".join('<key id="{}" for="{}" attr.name="{}" attr.type="{}"/>\n'.format(*key) for key in keys)
            + f'<graph edgedefault="{"directed" if graph.directed else "undirected"}">\n'
            + f'<data key="provenance">{escaped(origin)}</data>\n'
        ).encode()
    )
    write_elements(file, graph.nodes, joined('<node id="', node.value, '">', _data(of_nodes), "</node>\n"))
    ends = joined('<edge source="', source.value, '" target="', target.value, '">')
    write_elements(file, graph.edges, joined(ends, _data([weight, *of_edges]), "</edge>\n"))
    file.write(b"</graph></graphml>\n")


def _data(listed: list[Attribute]) -> pl.Expr:
    return joined(*(joined(f'<data key="{a.key}">', a.value, "</data>") for a in listed), optional=True)
