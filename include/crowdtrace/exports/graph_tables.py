"""A graph as the tables that Gephi imports or as a networkx graph, and a table of edges as a graph."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export, Graph, Rows, spool
from crowdtrace.exports.table_formats import text_of
from crowdtrace.store.sql import identifier, scalar, scratch

if TYPE_CHECKING:
    import networkx as nx


def tables_of(graph: Graph) -> dict[str, Rows]:
    direction = pa.scalar("Directed" if graph.directed else "Undirected")

    def edges(batch: pa.RecordBatch) -> pa.RecordBatch:
        typed = _flat(batch).add_column(2, "type", pa.repeat(direction, batch.num_rows))
        return typed.rename_columns([name.title() for name in typed.column_names])

    def nodes(batch: pa.RecordBatch) -> pa.RecordBatch:
        names = (flat := _flat(batch)).column_names
        return flat.rename_columns([n.title() if graph.capitalised or n in names[:2] else n for n in names])

    return {"edges": graph.edges.mapped(edges), "nodes": graph.nodes.mapped(nodes), **graph.others}


def _flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select([n for n, kind in enumerate(batch.schema.types) if not pa.types.is_nested(kind)])


def graph_of(home: Home, rows: Rows) -> Graph:
    """Each row is a directed edge from `source` to `target`. Its other columns are its attributes."""
    fields = {field.name.casefold(): field for field in rows.schema}
    if not {"source", "target"} <= fields.keys():
        raise InputError(
            "A graph needs the columns `source` and `target`, and may have `weight`. Name them with AS, or "
            "export people:COLLECTION, links:GRAPH or network:ACCOUNT."
        )
    source, target = (f"{identifier(fields.pop(end).name)}::VARCHAR" for end in ("source", "target"))
    weight = "1.0"
    if given := fields.pop("weight", None):
        if not any(
            test(given.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        ):
            raise InputError("The column `weight` must hold numbers.")
        weight = identifier(given.name)
    # Gephi keeps these names for itself.
    renamed = {
        f: f"edge {f.name}" if key in ("id", "type", "timeset") else f.name for key, f in fields.items()
    }
    others = "".join(
        f", {text_of(identifier(f.name), f.type) if pa.types.is_nested(f.type) else identifier(f.name)}"
        f" AS {identifier(name)}"
        for f, name in renamed.items()
    )
    with scratch(home) as con:
        con.register("given", rows.reader())
        con.execute(
            f"""CREATE TABLE edges AS
            SELECT {source} AS source, {target} AS target, {weight}::DOUBLE AS weight{others} FROM given"""
        )
        if loose := scalar(con, "SELECT count(*) FROM edges WHERE source IS NULL OR target IS NULL"):
            raise InputError(
                f"`source` or `target` is null in {loose:,} of the rows. Leave those out with WHERE."
            )
        ends = "SELECT source AS id FROM edges UNION SELECT target FROM edges"
        nodes = spool(home, con, f"SELECT id, id AS label FROM ({ends}) ORDER BY id")
        return Graph(nodes, spool(home, con, "FROM edges"), directed=True)


def to_networkx(home: Home, export: Export) -> "nx.Graph":
    import networkx as nx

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
