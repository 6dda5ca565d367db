"""The Links page: who links to whom in a crawl, a network or an imported graph, and how that ranks them."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import AfterValidator, PositiveInt

from crowdtrace.features.links.exports import read_links
from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES, SAMPLED
from crowdtrace.features.links.ranking.groups import (
    COMMUNITY,
    WITHIN_SHARE,
    links_between,
    list_attributes,
    require_grouping,
)
from crowdtrace.features.links.ranking.layout import MOST_DRAWN
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import records, scalar
from crowdtrace.web.toolkit.charts import MOST_SERIES, Chart, chart, label, trace
from crowdtrace.web.toolkit.context import CurrentHome, Parameters
from crowdtrace.web.toolkit.downloads import AskedDownload
from crowdtrace.web.toolkit.paging import Paged, Row, matching, read_page
from crowdtrace.web.toolkit.render import render

_ROWS_SHOWN = 15
# A crawl looks for one at every WordPress blog, and most have none.
_UNFOUND_FILE = "outcome = 'skipped' AND problem = 'no blogroll file'"
_NAMED = "contains(lower(node), lower(trim($q))) OR contains(lower(label), lower(trim($q)))"


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(f"give one of {', '.join(MEASURES)}")
    return name


class View(Parameters):
    # By default, the graph that was made last.
    graph: str | None = None
    # By default, as in the ranking.
    group_by: str | None = None
    q: str | None = None
    sort: Annotated[str, AfterValidator(_measure)] = "urank"
    show: Literal["ranked", "dead_ends", "unranked"] = "ranked"
    problem: str | None = None
    page: PositiveInt = 1
    errors_page: PositiveInt = 1


class NodeView(Parameters):
    graph: str
    node: str
    incoming_page: PositiveInt = 1
    outgoing_page: PositiveInt = 1
    saved_page: PositiveInt = 1


class DownloadView(Parameters):
    graph: str
    nodes: Literal["all", "ranked"] = "all"


@dataclass(frozen=True)
class Groups:
    name: str
    # The largest, which have colours. Each has its `name`, `tone`, `nodes`, `leaders` and `urank_share`.
    largest: list[Row]
    smaller: int
    ungrouped_nodes: int
    # The links from one of the largest to another, by their names.
    links: dict[tuple[str, str], int]
    within: int
    # The links whose ends both have a group.
    grouped_links: int
    within_share: float | None

    def tone(self, group: str | None) -> str:
        return next((row["tone"] for row in self.largest if row["name"] == group), "neutral")


def read_groups(graph: LinkGraph, grouping: str) -> Groups:
    con, members = graph.con, f"(FROM {graph.members(grouping)} WHERE ranked)"
    shown = "coalesce(label, node)" if graph.known_by_labels else "node"
    sizes = f"""SELECT node_group AS name, count(*) AS nodes, arg_min({shown}, (place, node), 3) AS leaders,
        sum(urank) / sum(sum(urank)) OVER () AS urank_share FROM {members} GROUP BY 1"""
    # Of equal groups, community 2 comes before community 10.
    order = f"nodes DESC, length(name), name LIMIT {MOST_SERIES}"
    largest = records(con, f"FROM ({sizes}) WHERE name IS NOT NULL ORDER BY {order}")
    count, ungrouped = con.execute(
        f"SELECT count(DISTINCT node_group), count(*) - count(node_group) FROM {members}"
    ).fetchall()[0]
    share, within, grouped, pairs = con.execute(
        f"""SELECT {WITHIN_SHARE}, sum(links) FILTER (source_group = target_group),
            sum(links) FILTER (source_group IS NOT NULL AND target_group IS NOT NULL),
            list((source_group, target_group, links))
                FILTER (list_contains($names, source_group) AND list_contains($names, target_group))
        FROM ({links_between(graph.ranked_links, members, graph.edition["directed"])})""",
        {"names": [row["name"] for row in largest]},
    ).fetchall()[0]
    links = {(source, target): number for source, target, number in pairs or []}
    if not graph.edition["directed"]:
        links |= {(target, source): number for (source, target), number in links.items()}
    coloured = [{**row, "tone": f"series-{place}"} for place, row in enumerate(largest, 1)]
    return Groups(
        grouping, coloured, count - len(largest), ungrouped, links, within or 0, grouped or 0, share
    )


def count_unranked(graph: LinkGraph) -> Row:
    """What the ranking leaves out, and the dead ends that are such only because of that."""
    trimmed = f"(FROM {graph.rows('edition_links')} WHERE NOT ranked)"
    return records(
        graph.con,
        f"""SELECT (SELECT count(*) FROM {graph.rows("edition_nodes")} WHERE NOT ranked) AS nodes,
            (SELECT count(*) FROM {trimmed}) AS links,
            (SELECT count(*) FROM {graph.rows("ranking_scores")} SEMI JOIN {trimmed} ON node = source
                WHERE out_degree = 0) AS dead_ends""",
    )[0]


def read_nodes(graph: LinkGraph, grouping: str, view: View) -> Paged:
    named, given = matching({"q": _NAMED}, {"q": view.q})
    if view.show == "unranked":
        counts = (
            f"SELECT target AS node, count(*) AS linked_from FROM {graph.rows('edition_links')} GROUP BY 1"
        )
        query = f"""SELECT node, label, state, coalesce(linked_from, 0) AS linked_from
            FROM {graph.rows("edition_nodes")} LEFT JOIN ({counts}) USING (node)
            WHERE NOT ranked AND {named}"""
        order = "linked_from DESC, node"
    else:
        shown = "out_degree = 0" if view.show == "dead_ends" else "ranked"
        query = f"SELECT * EXCLUDE (attributes) FROM {graph.members(grouping)} WHERE {shown} AND {named}"
        order = "place, node" if view.sort == "urank" else f"{view.sort} DESC, place, node"
    return read_page(graph.con, query, order, given, view.page, _ROWS_SHOWN)


def read_correlations(graph: LinkGraph) -> dict[tuple[str, str], float | None]:
    rows = graph.con.execute(
        f"SELECT measure, other, tau FROM {graph.rows('ranking_correlations')}"
    ).fetchall()
    return {pair: tau for one, other, tau in rows for pair in ((one, other), (other, one))}


def read_errors(graph: LinkGraph, view: View) -> Row:
    con, pages = graph.con, graph.rows("edition_pages")
    troubled = f"FROM {pages} WHERE outcome IN ('failed', 'skipped') AND NOT ({_UNFOUND_FILE})"
    kinds = f"SELECT outcome, problem, count(*) AS addresses {troubled} GROUP BY ALL ORDER BY 1, 3 DESC, 2"
    chosen, given = matching({"problem": "problem = $problem"}, {"problem": view.problem})
    query = f"SELECT url, status, outcome, problem, detail, found_on {troubled} AND {chosen}"
    return {
        "addresses": scalar(con, f"SELECT count(*) FROM {pages}"),
        "unfound_files": scalar(con, f"SELECT count(*) FROM {pages} WHERE {_UNFOUND_FILE}"),
        "kinds": records(con, kinds),
        "listed": read_page(con, query, "outcome, problem, url", given, view.errors_page, _ROWS_SHOWN),
    }


def read_node(graph: LinkGraph, view: NodeView) -> Row | None:
    con, given, pages = graph.con, {"node": view.node}, graph.rows("edition_pages")
    found = records(con, f"FROM {graph.members()} WHERE node = $node", given)
    if not found:
        return None

    def linked(near: str, far: str, page: int) -> Paged:
        query = f"""SELECT node, label, state, place, weight, l.ranked, found_on, warc_file, record_id
            FROM {graph.rows("edition_links")} l JOIN {graph.members()} ON node = {far}
            LEFT JOIN (SELECT url AS found_on, warc_file, record_id FROM {pages}) USING (found_on)
            WHERE $node IN ({near})"""
        return read_page(con, query, "place, node", given, page, _ROWS_SHOWN)

    if graph.edition["directed"]:
        links = {
            "incoming": linked("target", "source", view.incoming_page),
            "outgoing": linked("source", "target", view.outgoing_page),
        }
    else:
        links = {
            "outgoing": linked("source, target", "if(source = $node, target, source)", view.outgoing_page)
        }
    # A blogroll file belongs to the page on which it was found.
    saved = f"""FROM {pages} WHERE node = $node
        OR outcome = 'blogroll file' AND found_on IN (SELECT url FROM {pages} WHERE node = $node)"""
    return {
        **found[0],
        "links": links,
        "saved": read_page(con, saved, "depth, url", given, view.saved_page, _ROWS_SHOWN),
    }


MOST_LINKS_DRAWN = 30_000
MOST_POINTS = 2000

_ITERATION_AXIS = {"title": {"text": "Iteration"}, "tickformat": ",d", "showgrid": False}
_SCHEME = re.compile(r"https?://(www\.)?")


def compose_drawing(graph: LinkGraph, groups: Groups) -> Row:
    """The nodes come best first, and each link is the numbers of its two ends."""
    drawn = f"""(SELECT node, label, node_group, place, urank, x, y,
            row_number() OVER (ORDER BY place, node) - 1 AS n
        FROM {graph.members(groups.name)} WHERE x IS NOT NULL)"""
    links = graph.con.execute(
        f"""SELECT s.n, t.n FROM {graph.ranked_links}
        JOIN {drawn} s ON s.node = source JOIN {drawn} t ON t.node = target
        ORDER BY greatest(s.n, t.n), s.n, t.n LIMIT {MOST_LINKS_DRAWN}"""
    ).fetchall()
    rows = records(graph.con, f"FROM {drawn} ORDER BY n")
    nodes = [
        {
            **{name: row[name] for name in ("node", "place", "urank", "x", "y")},
            "name": name,
            "group": row["node_group"],
            "tone": groups.tone(row["node_group"]),
        }
        for row, name in zip(rows, _short_names(graph, rows), strict=True)
    ]
    return {"nodes": nodes, "links": links, "directed": graph.edition["directed"]}


def _short_names(graph: LinkGraph, rows: list[Row]) -> list[str]:
    """The pages of one site begin alike, so their paths tell more than their first letters."""
    names = [_SCHEME.sub("", row["node"], 1).removesuffix("/") for row in rows]
    if graph.known_by_labels:
        return [row["label"] or name for row, name in zip(rows, names, strict=True)]
    if len({name.partition("/")[0] for name in names}) == 1:
        return [f"/{path}" if (path := name.partition("/")[2]) else name for name in names]
    return names


def iteration_charts(graph: LinkGraph) -> dict[str, Chart | None]:
    steps = records(graph.con, f"FROM {graph.rows('ranking_iterations')} ORDER BY iteration")

    def lines(column: str) -> list[Row]:
        # A change of 0 has no place on a logarithmic axis.
        shown = [step for step in steps if step[column] > 0]
        return [
            trace(
                "scatter",
                MEASURES[measure],
                [(step["iteration"], step[column]) for step in shown if step["measure"] == measure],
                mode="lines+markers" if len(shown) < 60 else "lines",
            )
            for measure in ("urank", "pagerank")
        ]

    change_axis = {
        "type": "log",
        "title": {"text": "Summed absolute change"},
        "tickformat": ".0e",
        "hoverformat": ".2e",
    }
    total_axis = {"title": {"text": "Sum of the scores"}, "range": [0, 1.05], "hoverformat": ".6f"}
    return {
        "change": chart(lines("change"), _ITERATION_AXIS, change_axis, hovermode="x unified"),
        "total": chart(lines("total"), _ITERATION_AXIS, total_axis, hovermode="x unified"),
    }


def measure_charts(graph: LinkGraph) -> dict[str, Chart | None]:
    """Of a large graph, the best nodes and others at even steps down the ranking, half of the points each."""
    half = MOST_POINTS // 2
    rows = records(
        graph.con,
        f"""SELECT node, {", ".join(MEASURES)} FROM (
            SELECT *, row_number() OVER (ORDER BY place, node) - {half} AS n,
                count(*) OVER () - {half} AS rest
            FROM {graph.rows("ranking_scores")}
        ) WHERE n <= 0 OR n * {half} // rest > (n - 1) * {half} // rest ORDER BY n""",
    )
    names = [label(_SCHEME.sub("", row["node"], 1)) for row in rows]
    style = {
        "mode": "markers",
        "marker": {"size": 4, "opacity": 0.5} if len(rows) > 200 else {"size": 7, "opacity": 0.7},
        "text": names,
        "hovertemplate": "%{text}<br>%{y:.4~g}, Urank %{x:.4~g}<extra></extra>",
    }
    urank_axis: Row = {
        "type": "log",
        "title": {"text": "Urank (logarithmic)"},
        "tickformat": ".2~g",
        "nticks": 5,
    }
    if rows[0]["urank"] > 30 * rows[-1]["urank"]:
        urank_axis["dtick"] = 1
    return {
        name: chart(
            [trace("scatter", title, [(r["urank"], r[name]) for r in rows if r[name] is not None], **style)],
            urank_axis,
            {"rangemode": "tozero", "tickformat": ",d" if name.endswith("degree") else ".3~g"},
        )
        for name, title in MEASURES.items()
        if name != "urank"
    }


router = APIRouter()


@router.get("")
def links(request: Request, home: CurrentHome, view: Annotated[View, Query()]) -> Response:
    with reading(home) as con:
        newest_first = con.execute("SELECT graph FROM graphs ORDER BY observed_at DESC, graph").fetchall()
        names = [name for (name,) in newest_first]
        if not names:
            return render(request, "links_empty.html")
        graph = LinkGraph(con, view.graph or names[0])
        analysis = _analysis(graph, view)
        unranked = count_unranked(graph)
        errors = read_errors(graph, view) if graph.edition["origin"] == "crawl" else None
    return render(
        request,
        "links.html",
        view=view,
        names=sorted(names, key=str.casefold),
        graph=graph,
        analysis=analysis,
        unranked=unranked,
        errors=errors,
        measures=_measure_titles(graph),
        most_drawn=MOST_DRAWN,
        most_points=MOST_POINTS,
    )


@router.get("/node")
def node(request: Request, home: CurrentHome, view: Annotated[NodeView, Query()]) -> Response:
    with reading(home) as con:
        graph = LinkGraph(con, view.graph)
        found = read_node(graph, view)
    if not found:
        raise HTTPException(404, f"{graph.name} has no such node.")
    return render(request, "links_node.html", graph=graph, node=found, measures=_measure_titles(graph))


@router.get("/download")
def download(home: CurrentHome, view: Annotated[DownloadView, Query()], file: AskedDownload) -> Response:
    return file.of(
        lambda con: read_links(home, LinkGraph(con, view.graph), only_ranked=view.nodes == "ranked")
    )


def _analysis(graph: LinkGraph, view: View) -> Row | None:
    # Erasing and opt-outs take nodes out of a ranking.
    if not graph.ranking or not scalar(graph.con, f"SELECT count(*) FROM {graph.rows('ranking_scores')}"):
        return None
    attributes = list_attributes(graph.con, f"FROM {graph.rows('edition_nodes')} WHERE ranked")
    grouping = require_grouping(attributes, view.group_by or graph.ranking["grouped_by"])
    groups = read_groups(graph, grouping)
    return {
        # An attribute that is different for every node, such as an address, makes no groups.
        "groupings": [
            COMMUNITY,
            *(name for name, (values, holders) in attributes.items() if values < holders),
        ],
        "groups": groups,
        "drawing": compose_drawing(graph, groups),
        "nodes": read_nodes(graph, grouping, view),
        "iterations": iteration_charts(graph),
        "against": measure_charts(graph),
        "tau": read_correlations(graph),
    }


def _measure_titles(graph: LinkGraph) -> dict[str, str]:
    estimated = SAMPLED if graph.ranking and graph.ranking["sampled_sources"] else ()
    return {name: f"{title} (estimate)" if name in estimated else title for name, title in MEASURES.items()}
