"""A person graph, whole or by windows."""

from collections.abc import Callable

import polars as pl

from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.description import describe
from crowdtrace.exports.scope import Scope
from crowdtrace.features.people.graph.corpus import Corpus
from crowdtrace.features.people.graph.drawing import communities
from crowdtrace.features.people.graph.entries import read_entries
from crowdtrace.features.people.graph.provenance import describe_origin
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.people.graph.weights import PAIR, PersonGraph, build_graph

_MEASURES = ("weight", "normalised", "entries")


def read_people(corpus: Corpus, query: GraphQuery, *, dynamic: bool = False) -> Callable[[], Export]:
    """Returns the rest of the work, which needs no store."""
    entries = read_entries(corpus, query)
    origin = describe_origin(corpus, query, entries)
    scope = Scope(frozenset({"collections", "archive_files"}), {"collection": corpus.name})
    description = {**describe(corpus.con, f"people:{corpus.name}", {}, scope), **origin}
    remarks = []
    if len(entries.rows) < entries.matching:
        remarks.append(
            f"It is a sample: {len(entries.rows):,} of {entries.matching:,} entries. Raise max_entries."
        )

    def finish() -> Export:
        graph = _graph(build_graph(entries.rows, query), query.min_edge, dynamic)
        return Export(corpus.name, graph, description, origin, tuple(remarks))

    return finish


def _graph(graph: PersonGraph, min_edge: float, dynamic: bool) -> Graph:
    """If `dynamic`, a pair is still one edge, with a spell for each window that it is in."""
    windows = graph.dynamic.at_least(min_edge)
    whole = graph.static.at_least(min_edge)
    if dynamic:
        whole = graph.static.keeping(graph.static.edges.join(windows.edges, PAIR, "semi"))
    whole = whole.heaviest_first()
    community = pl.col("name").replace_strict(communities(whole.edges), return_dtype=pl.Int64)
    nodes = whole.nodes.select(
        *(pl.col("name").alias(n) for n in ("id", "label")), *_MEASURES, community=community
    )
    edges = whole.edges.select(*PAIR, *_MEASURES)
    if dynamic:
        nodes = _with_spells(nodes, windows.nodes.rename({"name": "id"}), graph, "id")
        edges = _with_spells(edges, windows.edges, graph, *PAIR)
    counted = pl.col("entries").cast(pl.Int64)
    return Graph(Rows.of(nodes.with_columns(counted)), Rows.of(edges.with_columns(counted)), directed=False)


def _with_spells(whole: pl.DataFrame, by_window: pl.DataFrame, graph: PersonGraph, *key: str) -> pl.DataFrame:
    days = pl.DataFrame(graph.windows, {"start": pl.Date, "end": pl.Date}, orient="row")
    dated = by_window.sort("window")
    spells = dated.hstack(days[dated["window"]]).group_by(key).agg(spells=pl.struct("start", "end", "weight"))
    return whole.join(spells, key, "left", maintain_order="left")
