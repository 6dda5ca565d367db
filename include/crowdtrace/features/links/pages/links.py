"""The Links page: who links to whom in a crawl, a network or an imported graph, and how that ranks them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import AfterValidator, PositiveInt

from crowdtrace.features.links.exports import read_links
from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES, SAMPLED
from crowdtrace.features.links.pages.drawing import (
    MOST_POINTS,
    NAMED,
    SCHEME,
    compose_drawing,
    iteration_charts,
    measure_charts,
    read_groups,
)
from crowdtrace.features.links.ranking.groups import (
    COMMUNITY,
    list_attributes,
    require_grouping,
)
from crowdtrace.features.links.ranking.layout import MOST_DRAWN
from crowdtrace.platforms.stored_accounts import bare_name
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import records, scalar
from crowdtrace.web.toolkit.context import CurrentHome, Parameters
from crowdtrace.web.toolkit.downloads import AskedDownload
from crowdtrace.web.toolkit.paging import Paged, Row, matching, read_page
from crowdtrace.web.toolkit.render import render

_ROWS_SHOWN = 15
# A crawl looks for one at every WordPress blog, and most have none.
_UNFOUND_FILE = "outcome = 'skipped' AND problem = 'no blogroll file'"


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(f"give one of {', '.join(MEASURES)}")
    return name


class View(Parameters):
    # By default, the graph that was made last.
    graph: str | None = None
    # By default, its newest.
    edition: str | None = None
    # By default, as in the ranking.
    group_by: str | None = None
    q: str | None = None
    # To mark in the drawing, beside what `q` finds.
    node: str | None = None
    sort: Annotated[str, AfterValidator(_measure)] = "urank"
    show: Literal["ranked", "dead_ends", "unranked"] = "ranked"
    problem: str | None = None
    page: PositiveInt = 1
    errors_page: PositiveInt = 1

    @property
    def sought(self) -> str | None:
        """A pasted address finds its page or site whatever its scheme, and an account's finds its handle."""
        return SCHEME.sub("", bare_name(self.q), 1) if self.q else None


class NodeView(Parameters):
    graph: str
    edition: str | None = None
    node: str
    incoming_page: PositiveInt = 1
    outgoing_page: PositiveInt = 1
    saved_page: PositiveInt = 1


class DownloadView(Parameters):
    graph: str
    edition: str | None = None
    nodes: Literal["all", "ranked"] = "all"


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
    named, given = matching({"q": NAMED}, {"q": view.sought})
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


def count_found(graph: LinkGraph, view: View) -> Row | None:
    """How many nodes the search finds in each part of the graph, whichever the list shows."""
    if view.sought is None:
        return None
    query = f"""SELECT count(*) FILTER (ranked) AS ranked, count(*) FILTER (NOT ranked) AS unranked,
        count(x) AS drawn FROM {graph.members()} WHERE {NAMED}"""
    return records(graph.con, query, {"q": view.sought})[0]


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


router = APIRouter()


@router.get("")
def links(request: Request, home: CurrentHome, view: Annotated[View, Depends(View.from_form)]) -> Response:
    with reading(home) as con:
        newest_first = con.execute("SELECT graph FROM graphs ORDER BY observed_at DESC, graph").fetchall()
        names = [name for (name,) in newest_first]
        if not names:
            return render(request, "links_empty.html")
        graph = LinkGraph(con, view.graph or names[0], view.edition)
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
        graph = LinkGraph(con, view.graph, view.edition)
        found = read_node(graph, view)
    if not found:
        raise HTTPException(404, f"{graph.name} has no such node.")
    return render(request, "links_node.html", graph=graph, node=found, measures=_measure_titles(graph))


@router.get("/download")
def download(home: CurrentHome, view: Annotated[DownloadView, Query()], file: AskedDownload) -> Response:
    return file.of(
        lambda con: read_links(
            home, LinkGraph(con, view.graph, view.edition), only_ranked=view.nodes == "ranked"
        )
    )


def _analysis(graph: LinkGraph, view: View) -> Row | None:
    # Erasing and opt-outs take nodes out of a ranking.
    if not graph.ranking or not scalar(graph.con, f"SELECT count(*) FROM {graph.rows('ranking_scores')}"):
        return None
    attributes = list_attributes(graph.con, f"FROM {graph.rows('edition_nodes')} WHERE ranked")
    grouping = require_grouping(attributes, view.group_by or graph.ranking["grouped_by"])
    groups, found = read_groups(graph, grouping), count_found(graph, view)
    if found and found["unranked"] and not found["ranked"] and view.show == "ranked":
        view = view.model_copy(update={"show": "unranked"})
    return {
        # An attribute that is different for every node, such as an address, makes no groups.
        "groupings": [
            COMMUNITY,
            *(name for name, (values, holders) in attributes.items() if values < holders),
        ],
        "groups": groups,
        "drawing": compose_drawing(graph, groups, view.sought, view.node),
        "found": found,
        "show": view.show,
        "nodes": read_nodes(graph, grouping, view),
        "iterations": iteration_charts(graph),
        "against": measure_charts(graph),
        "tau": read_correlations(graph),
    }


def _measure_titles(graph: LinkGraph) -> dict[str, str]:
    estimated = SAMPLED if graph.ranking and graph.ranking["sampled_sources"] else ()
    return {name: f"{title} (estimate)" if name in estimated else title for name, title in MEASURES.items()}
