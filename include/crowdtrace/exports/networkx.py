"""An export as a networkx graph."""

from collections.abc import Iterator
from typing import Any

import networkx as nx

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.graph_tables import graph_of


def to_networkx(home: Home, export: Export) -> nx.Graph:
    graph = export.content if isinstance(export.content, Graph) else graph_of(home, export.content)
    network = nx.DiGraph() if graph.directed else nx.Graph()
    network.graph.update(export.description)
    network.add_nodes_from((row.pop("id"), row) for row in _records(graph.nodes))
    network.add_edges_from((row.pop("source"), row.pop("target"), row) for row in _records(graph.edges))
    if repeats := graph.edges.count - network.number_of_edges():
        raise InputError(
            f"{repeats:,} of the rows repeat a pair, and a graph would keep only one of each. Add them up "
            "with GROUP BY source, target."
        )
    return network


def _records(rows: Rows) -> Iterator[dict[str, Any]]:
    """Without nulls, which networkx's writers refuse, and without a node's place in the drawing."""
    for batch in rows.batches():
        for row in batch.to_pylist():
            yield {name: value for name, value in row.items() if not isinstance(value, dict | None)}
