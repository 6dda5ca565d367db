"""Sharing a graph: its shape and its figures, with a pseudonym for each node."""

from dataclasses import replace

import polars as pl
import pyarrow as pa

from crowdtrace.core.home import Home
from crowdtrace.exports.cells import is_text
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.shared.description import shared_description
from crowdtrace.exports.spool import spool
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms, each
from crowdtrace.store.sql import scratch

# Each becomes the pseudonym of that column. Any other column of text is left out.
_NAMES_OF_NODES = {"id": "id", "label": "id"}
_NAMES_OF_EDGES = {"source": "source", "target": "target"}


def share_graph(home: Home, export: Export, key: Pseudonyms) -> Export:
    graph = export.content
    assert isinstance(graph, Graph)
    # The order of the rows, and of an undirected edge's ends, would tell the alphabetical order of the names.
    ends = (
        ""
        if graph.directed
        else "REPLACE (least(source, target) AS source, greatest(source, target) AS target)"
    )
    nodes = _select(home, _renamed(graph.nodes, _NAMES_OF_NODES, key), "* FROM given ORDER BY id")
    edges = _select(home, _renamed(graph.edges, _NAMES_OF_EDGES, key), f"* {ends} FROM given ORDER BY 1, 2")
    omitted = {*graph.nodes.schema.names} - {*nodes.schema.names}
    omitted |= {*graph.edges.schema.names} - {*edges.schema.names}
    remarks = [*export.remarks, "A graph's shape can still identify its best-known nodes."]
    if omitted:
        remarks.append(f"These columns are not shared: {', '.join(sorted(omitted))}.")
    kind = export.description["what"].partition(":")[0]
    description = shared_description({**export.description, "what": kind}, key)
    return Export(
        kind, replace(graph, nodes=nodes, edges=edges, others={}), description, None, tuple(remarks)
    )


def _renamed(rows: Rows, names: dict[str, str], key: Pseudonyms) -> Rows:
    def rename(batch: pa.RecordBatch) -> pa.RecordBatch:
        made = {name: each(pl.Series(batch[given]), key.name).to_arrow() for name, given in names.items()}
        return pa.record_batch(made | {f.name: batch[f.name] for f in batch.schema if not is_text(f.type)})

    return rows.mapped(rename)


def _select(home: Home, rows: Rows, query: str) -> Rows:
    with scratch(home) as con:
        con.register("arriving", rows.reader())
        con.execute("CREATE TABLE given AS FROM arriving")
        return spool(home, con, f"SELECT {query}")
