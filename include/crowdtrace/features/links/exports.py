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
_OF_ANY_EDITION = ("edition_pages", "edition_nodes", "graph_editions")
# A number with a leading zero, or with more digits than a double holds, is a code.
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_DECIMAL = rf"{_WHOLE}(\.\d+([eE][-+]?\d\d?)?|[eE][-+]\d\d?)?"


def read_links(home: Home, graph: LinkGraph, *, only_ranked: bool = False) -> Callable[[], Export]:
    """Returns the rest of the work, which needs no store."""
    origin = {**read_origin(graph), "only_ranked": only_ranked}
    kept = "ranked" if only_ranked else "true"
    found_on = ", found_on" if graph.edition["origin"] == "crawl" else ""
    attributes = _attributes(graph)
    queries = (
        _nodes(graph, kept, attributes),
        f"""SELECT source, target, coalesce(weight, 1) AS weight, ranked{found_on}
        FROM {graph.rows("edition_links")} WHERE {kept} ORDER BY source, target""",
        f"SELECT {PAGE_COLUMNS} FROM {graph.rows('edition_pages')} ORDER BY url",
    )
    nodes, edges, pages = (spool(home, graph.con, query) for query in queries)
    content = Graph(
        nodes,
        edges,
        origin["directed"],
        capitalised=False,
        others={"pages": pages},
        given=frozenset(attributes),
    )
    note = graph.edition["note"] if graph.edition["origin"] == "network" else None
    remarks = tuple(filter(None, (note, graph.opt_out_remark)))
    description = describe(graph.con, f"links:{graph.name}", {}, scope_of(graph))

    def finish() -> Export:
        hashed = hash_inputs(home, origin)
        # The origin's code version is that which made the graph.
        described = {**description, **hashed, "code_version": description["code_version"]}
        return Export(graph.name, content, described, hashed, remarks)

    return finish


def scope_of(graph: LinkGraph) -> Scope:
    values = {"graph": graph.name, "edition": graph.edition["edition"]}
    values["ranking"] = graph.ranking["ranking"] if graph.ranking else ""
    return Scope(frozenset({"graph_editions", "ranking_history"}), values)


def _attributes(graph: LinkGraph) -> dict[str, str]:
    """SQL for each attribute, by its exported name. One whose values are all numbers is a number."""
    kinds = graph.con.execute(
        f"""SELECT key, CASE WHEN regexp_matches(key, '(?i)(^|[ _])id$') THEN 'VARCHAR'
                WHEN bool_and(regexp_full_match(value, {literal(_WHOLE)})) THEN 'BIGINT'
                WHEN bool_and(regexp_full_match(value, {literal(_DECIMAL)})) THEN 'DOUBLE'
                ELSE 'VARCHAR' END
        FROM (SELECT unnest(map_entries(attributes), max_depth := 2) FROM {graph.rows("edition_nodes")})
        GROUP BY key ORDER BY key"""
    ).fetchall()
    taken, columns = {*map(graph.column_name, _OWN), "id", "label", "provenance", "drawn"}, {}
    for key, kind in kinds:
        name = key
        while name.casefold() in taken:
            name = f"imported {name}"
        taken.add(name.casefold())
        columns[name] = f"try_cast(attributes[{literal(key)}] AS {kind})"
    return columns


def _nodes(graph: LinkGraph, kept: str, attributes: dict[str, str]) -> str:
    columns = {graph.column_name(name): name for name in _OWN} | attributes
    listed = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    return f"""SELECT node AS id, coalesce(m.label, node) AS label, {listed}, {{
            x: x * {_DRAWING_SIZE}, y: (1 - y) * {_DRAWING_SIZE},
            size: round(4 + 36 * sqrt(urank / max(urank) OVER ()), 2)
        }} AS drawn FROM {graph.members()} m WHERE {kept} ORDER BY place, node"""


class _Options(BaseModel):
    nodes: Literal["all", "ranked"] = "all"
    edition: str | None = None


def _read_named(home: Home, con: Connection, name: str, options: _Options) -> Callable[[], Export]:
    return read_links(home, LinkGraph(con, name, options.edition), only_ranked=options.nodes == "ranked")


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("edition"):
        # The views have only the current editions.
        pages, nodes, graphs = (
            _OF_ANY_EDITION if "edition" in scope.values else ("web_pages", "nodes", "graphs")
        )
        gaps["pages_not_read"] = f"""SELECT graph, outcome, problem, count(*) AS pages
            FROM {scope.rows(pages)} WHERE problem IS NOT NULL GROUP BY ALL"""
        gaps["nodes_not_read"] = f"""SELECT graph, state, count(*) AS nodes
            FROM {scope.rows(nodes)} WHERE state IN ('failed', 'not fetched') GROUP BY ALL"""
        gaps["interactions_not_covered"] = f"""SELECT graph, interactions, interactions_covered
            FROM {scope.rows(graphs)} WHERE interactions_covered < interactions"""
    return gaps


GRAPHS = (GraphKind("links", _read_named, _Options),)
DESCRIBERS = (Describer(_gaps),)
