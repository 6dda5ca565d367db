"""What the Links page draws: the graph with its groups, and the charts of its ranking."""

import re
from dataclasses import dataclass

from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES
from crowdtrace.features.links.ranking.groups import WITHIN_SHARE, links_between
from crowdtrace.store.sql import records
from crowdtrace.web.toolkit.charts import MOST_SERIES, Chart, chart, label, trace
from crowdtrace.web.toolkit.paging import Row

NAMED = "contains(lower(node) || '/', lower($q::VARCHAR)) OR contains(lower(label), lower($q::VARCHAR))"
SCHEME = re.compile(r"https?://(www\.)?")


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


MOST_LINKS_DRAWN = 30_000
MOST_POINTS = 2000

_ITERATION_AXIS = {"title": {"text": "Iteration"}, "tickformat": ",d", "showgrid": False}


def compose_drawing(graph: LinkGraph, groups: Groups, sought: str | None, node: str | None) -> Row:
    """The nodes come best first, and each link is the numbers of its two ends."""
    drawn = f"""(SELECT node, label, node_group, place, urank, x, y,
            row_number() OVER (ORDER BY place, node) - 1 AS n
        FROM {graph.members(groups.name)} WHERE x IS NOT NULL)"""
    links = graph.con.execute(
        f"""SELECT s.n, t.n FROM {graph.ranked_links}
        JOIN {drawn} s ON s.node = source JOIN {drawn} t ON t.node = target
        ORDER BY greatest(s.n, t.n), s.n, t.n LIMIT {MOST_LINKS_DRAWN}"""
    ).fetchall()
    marked = f"SELECT *, coalesce({NAMED} OR node = $node, false) AS found FROM {drawn} ORDER BY n"
    rows = records(graph.con, marked, {"q": sought, "node": node})
    nodes = [
        {
            **{name: row[name] for name in ("node", "place", "urank", "x", "y", "found")},
            "name": name,
            "group": row["node_group"],
            "tone": groups.tone(row["node_group"]),
        }
        for row, name in zip(rows, _short_names(graph, rows), strict=True)
    ]
    return {"nodes": nodes, "links": links, "directed": graph.edition["directed"]}


def _short_names(graph: LinkGraph, rows: list[Row]) -> list[str]:
    """The pages of one site begin alike, so their paths tell more than their first letters."""
    names = [SCHEME.sub("", row["node"], 1).removesuffix("/") for row in rows]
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
    names = [label(SCHEME.sub("", row["node"], 1)) for row in rows]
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
