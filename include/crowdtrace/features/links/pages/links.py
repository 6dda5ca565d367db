"""The Links page: who links to whom in a crawl or an imported graph, and how that ranks them."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from crowdtrace.features.links.exports import read_links
from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES, SAMPLED
from crowdtrace.features.links.pages.charts import (
    MOST_POINTS,
    compose_drawing,
    iteration_charts,
    measure_charts,
)
from crowdtrace.features.links.pages.layout import MOST_DRAWN
from crowdtrace.features.links.pages.queries import (
    DownloadView,
    NodeView,
    View,
    count_unranked,
    read_correlations,
    read_errors,
    read_groups,
    read_node,
    read_nodes,
)
from crowdtrace.features.links.ranking.groups import COMMUNITY, list_attributes, require_grouping
from crowdtrace.store.connection import reading
from crowdtrace.web.toolkit.context import CurrentHome
from crowdtrace.web.toolkit.downloads import AskedDownload
from crowdtrace.web.toolkit.paging import Row
from crowdtrace.web.toolkit.render import render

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
    if not graph.ranking or not graph.ranking["nodes"]:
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
