"""The pictures of the Links page: the drawing for static/links.js, and the charts."""

import re

from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES
from crowdtrace.features.links.pages.queries import Groups
from crowdtrace.store.sql import records
from crowdtrace.web.toolkit.charts import Chart, chart, label, trace
from crowdtrace.web.toolkit.paging import Row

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
