"""A link graph with its scores, and a crawl's pages."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export, Graph, spool
from crowdtrace.exports.description import Describer, Scope, describe
from crowdtrace.exports.tables import GraphKind
from crowdtrace.features.links.graph import LinkGraph, hash_inputs, read_origin
from crowdtrace.features.links.options import MEASURES
from crowdtrace.store.sql import Connection, identifier, literal

_OWN = ("state", "ranked", "place", *MEASURES, "out_degree", "community")
PAGE_COLUMNS = """url, status, depth, outcome, problem, detail, node, found_on, redirects_to, title,
    content_type, bytes, wordpress, fields, strftime(fetched_at, '%Y-%m-%dT%H:%M:%SZ') AS fetched_at,
    warc_file, record_id"""
_DRAWING_SIZE = 2000


def read_links(home: Home, graph: LinkGraph, *, only_ranked: bool = False) -> Callable[[], Export]:
    """Returns the rest of the work, which needs no store."""
    origin = {**read_origin(graph), "only_ranked": only_ranked}
    kept = "ranked" if only_ranked else "true"
    found_on = ", found_on" if graph.edition["origin"] == "crawl" else ""
    queries = (
        _nodes(graph, kept),
        f"""SELECT source, target, coalesce(weight, 1) AS weight, ranked{found_on}
        FROM {graph.rows("edition_links")} WHERE {kept} ORDER BY source, target""",
        f"SELECT {PAGE_COLUMNS} FROM {graph.rows('edition_pages')} ORDER BY url",
    )
    nodes, edges, pages = (spool(home, graph.con, query) for query in queries)
    content = Graph(nodes, edges, origin["directed"], capitalised=False, others={"pages": pages})
    description = describe(graph.con, f"links:{graph.name}", {}, scope_of(graph))

    def finish() -> Export:
        hashed = hash_inputs(home, origin)
        # The origin's code version is that which made the graph.
        described = {**description, **hashed, "code_version": description["code_version"]}
        return Export(graph.name, content, described, hashed)

    return finish


def scope_of(graph: LinkGraph) -> Scope:
    values = {"graph": graph.name, "edition": graph.edition["edition"]}
    values["ranking"] = graph.ranking["ranking"] if graph.ranking else ""
    return Scope(frozenset({"graph_editions", "ranking_history"}), values)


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
    listed = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    return f"""SELECT node AS id, coalesce(m.label, node) AS label, {listed}, {{
            x: x * {_DRAWING_SIZE}, y: (1 - y) * {_DRAWING_SIZE},
            size: round(4 + 36 * sqrt(urank / max(urank) OVER ()), 2)
        }} AS drawn FROM {graph.members()} m WHERE {kept} ORDER BY place, node"""


class _Options(BaseModel):
    nodes: Literal["all", "ranked"] = "all"


def _read_named(home: Home, con: Connection, name: str, options: _Options) -> Callable[[], Export]:
    return read_links(home, LinkGraph(con, name), only_ranked=options.nodes == "ranked")


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("edition"):
        gaps["pages_not_read"] = f"""SELECT graph, outcome, problem, count(*) AS pages
            FROM {scope.rows("web_pages")} WHERE problem IS NOT NULL GROUP BY ALL"""
        gaps["nodes_not_read"] = f"""SELECT graph, state, count(*) AS nodes
            FROM {scope.rows("nodes")} WHERE state IN ('failed', 'not fetched') GROUP BY ALL"""
    return gaps


GRAPHS = (GraphKind("links", _read_named, _Options),)
DESCRIBERS = (Describer(_gaps),)
