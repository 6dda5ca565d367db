"""GEXF 1.2, static or with spells, with the origin as its description."""

from typing import IO

import polars as pl

from crowdtrace.exports.content import Graph, Rows
from crowdtrace.exports.markup import (
    DECLARATION,
    Attribute,
    attributes,
    escaped,
    joined,
    nested_column,
    write_elements,
)

_GEXF = "http://www.gexf.net/1.2draft"
# The key of the weight in each spell. Gephi takes an edge attribute "weight" for the edge's dynamic weight.
_IN_A_SPELL = {"node": "window_weight", "edge": "weight"}


def write_gexf(file: IO[bytes], graph: Graph, origin: str) -> None:
    (node, label, *of_nodes), (source, target, weight, *of_edges) = attributes(graph)
    dynamic = nested_column(graph.edges, "list") is not None
    mode = 'mode="dynamic" timeformat="date"' if dynamic else 'mode="static"'
    file.write(
        (
            f'{DECLARATION}<gexf xmlns="{_GEXF}" xmlns:viz="{_GEXF}/viz" version="1.2">\n'
            f"<meta><description>{escaped(origin)}</description></meta>\n"
            f'<graph defaultedgetype="{"directed" if graph.directed else "undirected"}" {mode}>\n'
            f"{_declared('node', of_nodes, dynamic)}{_declared('edge', of_edges, dynamic)}<nodes>\n"
        ).encode()
    )
    start = joined('<node id="', node.value, '" label="', pl.coalesce(label.value, node.value), '">')
    inside = (*_values("node", graph.nodes, of_nodes), *_drawing(graph.nodes))
    write_elements(file, graph.nodes, joined(start, *inside, "</node>\n", optional=True))
    file.write(b"</nodes><edges>\n")
    start = joined(
        '<edge id="', pl.col("number"), '" source="', source.value, '" target="', target.value, '"'
    )
    inside = (joined(' weight="', weight.value, '"'), pl.lit(">"), *_values("edge", graph.edges, of_edges))
    write_elements(file, graph.edges, joined(start, *inside, "</edge>\n", optional=True))
    file.write(b"</edges></graph></gexf>\n")


def _declared(owner: str, listed: list[Attribute], dynamic: bool) -> str:
    modes = {
        "static": [(each.key, each.title, each.kind) for each in listed],
        "dynamic": [(_IN_A_SPELL[owner], "window_weight", "double")] if dynamic else [],
    }
    return "".join(
        f'<attributes class="{owner}" mode="{mode}">'
        + "".join('<attribute id="{}" title="{}" type="{}"/>'.format(*column) for column in columns)
        + "</attributes>\n"
        for mode, columns in modes.items()
        if columns
    )


def _values(owner: str, rows: Rows, listed: list[Attribute]) -> list[pl.Expr]:
    values = [joined(f'<attvalue for="{each.key}" value="', each.value, '"/>') for each in listed]
    after = []
    if (spells := nested_column(rows, "list")) is not None:
        start, end, weight = (pl.element().struct.field(name) for name in ("start", "end", "weight"))
        span = joined('start="', start, '" end="', end, '"/>')
        weighed = joined(f'<attvalue for="{_IN_A_SPELL[owner]}" value="', weight, '" ', span)
        values.append(spells.list.eval(weighed).list.join(""))
        after = [joined("<spells>", spells.list.eval(joined("<spell ", span)).list.join(""), "</spells>")]
    return [joined("<attvalues>", *values, "</attvalues>", optional=True), *after] if values else []


def _drawing(nodes: Rows) -> list[pl.Expr]:
    if (drawn := nested_column(nodes, "struct")) is None:
        return []
    x, y, size = (drawn.struct.field(name) for name in ("x", "y", "size"))
    return [joined('<viz:position x="', x, '" y="', y, '" z="0"/>'), joined('<viz:size value="', size, '"/>')]
