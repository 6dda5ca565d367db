"""The Links page's parameters and lists: nodes, groups, crawl errors, and the links of one node."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveInt

from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES
from crowdtrace.features.links.ranking.groups import WITHIN_SHARE, links_between
from crowdtrace.store.sql import records, scalar
from crowdtrace.web.toolkit.charts import MOST_SERIES
from crowdtrace.web.toolkit.context import Parameters
from crowdtrace.web.toolkit.paging import Paged, Row, matching, read_page

_ROWS_SHOWN = 15
# A crawl looks for one at every WordPress blog, and most have none.
_UNFOUND_FILE = "outcome = 'skipped' AND problem = 'no blogroll file'"
_NAMED = "contains(lower(node), lower(trim($q))) OR contains(lower(label), lower(trim($q)))"


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(f"give one of {', '.join(MEASURES)}")
    return name


class View(Parameters):
    # By default, the graph that was crawled or imported last.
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


@dataclass(frozen=True)
class Errors:
    addresses: int
    unfound_files: int
    # Each `outcome` and `problem`, with its number of `addresses`.
    kinds: list[Row]
    listed: Paged


def read_errors(graph: LinkGraph, view: View) -> Errors:
    con, pages = graph.con, graph.rows("edition_pages")
    troubled = f"FROM {pages} WHERE outcome IN ('failed', 'skipped') AND NOT ({_UNFOUND_FILE})"
    kinds = f"SELECT outcome, problem, count(*) AS addresses {troubled} GROUP BY ALL ORDER BY 1, 3 DESC, 2"
    chosen, given = matching({"problem": "problem = $problem"}, {"problem": view.problem})
    query = f"SELECT url, status, outcome, problem, detail, found_on {troubled} AND {chosen}"
    return Errors(
        scalar(con, f"SELECT count(*) FROM {pages}"),
        scalar(con, f"SELECT count(*) FROM {pages} WHERE {_UNFOUND_FILE}"),
        records(con, kinds),
        read_page(con, query, "outcome, problem, url", given, view.errors_page, _ROWS_SHOWN),
    )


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
