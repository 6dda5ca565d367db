"""The `links` study: whether Urank converged, how the measures agree, and how ranks moved between crawls."""

import math
from typing import Any

import polars as pl
from scipy.stats import kendalltau

from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.study import Findings, Night
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, records

Row = dict[str, Any]

_TOP = 10
# A move counts among the first places only: far down, one link moves a node past hundreds of ties.
_LEADING_PLACES, _MOST_MOVES = 50, 20
# A crawl that is continued has several editions. Its last stands for it.
# Networks are left out: their editions may be of different interactions, and their nodes are people.
_CRAWLS = """
WITH crawls AS (
    FROM graph_editions WHERE observed_at < $until AND origin != 'network'
    QUALIFY row_number() OVER (
        PARTITION BY graph, coalesce(crawl_id, edition) ORDER BY observed_at DESC, edition DESC
    ) = 1
)
SELECT graph, origin, level, simulated, ranking, r.settings::VARCHAR AS settings, nodes, urank_sum,
    iterations, last_change, converged, sampled_sources,
    row_number() OVER (PARTITION BY graph ORDER BY c.observed_at DESC, edition DESC) AS age
FROM crawls c LEFT JOIN internal.edition_rankings r USING (graph, edition)
QUALIFY age <= 2
"""


def plan(con: Connection, batch: Batch, night: Night) -> None:
    until, wanted = {"until": night.until}, f"SEMI JOIN ({_CRAWLS}) USING (graph, ranking)"
    batch.write_plan(con, "crawls", _CRAWLS, until)
    batch.write_plan(
        con, "scores", f"SELECT ranking, node, place FROM internal.ranking_scores {wanted}", until
    )
    batch.write_plan(con, "correlations", f"FROM internal.ranking_correlations {wanted}", until)


def collect(con: Connection, findings: Findings) -> str:
    earlier = {row["graph"]: row for row in records(con, "FROM planned_crawls WHERE age = 2")}
    latest = records(con, "FROM planned_crawls WHERE age = 1 ORDER BY graph")
    if not latest:
        findings.missing(
            "There is no link graph. Make one with `crowdtrace webcrawl` or `crowdtrace import graph`."
        )
    paragraphs = []
    for crawl in latest:
        if crawl["nodes"]:
            converged = _convergence(con, findings, crawl)
            moved = _movement(con, findings, crawl, earlier.get(crawl["graph"]))
            paragraphs.append(" ".join([converged, *moved]))
        elif crawl["ranking"]:
            findings.missing("The graph has no nodes to rank.", crawl["graph"])
        else:
            findings.missing("The graph's last crawl is not ranked. Run `crowdtrace rank`.", crawl["graph"])
    return "\n".join(paragraphs) or "No link graph was measured."


def _record(findings: Findings, crawl: Row, figures: dict[str, float], estimated: bool = False) -> None:
    basis = "crawled graph" if crawl["origin"] == "crawl" else "imported graph"
    basis += ", sampled paths" if estimated else ""
    for metric, value in figures.items():
        findings.metric(crawl["graph"], metric, value, basis=basis, simulated=bool(crawl["simulated"]))


def _convergence(con: Connection, findings: Findings, crawl: Row) -> str:
    figures = {f"urank_{name}": crawl[name] for name in ("converged", "iterations", "last_change")}
    _record(findings, crawl, {**figures, "urank_sum": crawl["urank_sum"]})
    query = "SELECT measure, other, tau FROM planned_correlations WHERE ranking = ? AND tau IS NOT NULL"
    for *pair, tau in con.execute(query, [crawl["ranking"]]).fetchall():
        if "urank" in pair:
            pair.remove("urank")
            estimated = bool(crawl["sampled_sources"]) and pair[0] in ("betweenness", "closeness")
            _record(findings, crawl, {f"tau_{pair[0]}": tau}, estimated)
    label = " (simulated)" if crawl["simulated"] else ""
    return (
        f"On the {counted(crawl['nodes'], 'node')} of {crawl['graph']}{label}, "
        f"Urank {'converged in' if crawl['converged'] else 'had not converged after'} "
        f"{counted(crawl['iterations'], 'iteration')}."
    )


def _movement(con: Connection, findings: Findings, crawl: Row, before: Row | None) -> list[str]:
    graph = crawl["graph"]
    if not before or not before["ranking"]:
        findings.missing("No earlier crawl or import was ranked, so no move of ranks can be shown.", graph)
        return []
    if (before["settings"], before["level"]) != (crawl["settings"], crawl["level"]):
        findings.missing(
            "The last two crawls were ranked with different options, which also moves ranks.", graph
        )
    places = con.sql(
        """SELECT node, before.place AS place_before, now.place
        FROM (FROM planned_scores WHERE ranking = ?) before
        FULL JOIN (FROM planned_scores WHERE ranking = ?) now USING (node) ORDER BY node""",
        params=[before["ranking"], crawl["ranking"]],
    ).pl()
    shared, then, now = places.drop_nulls(), pl.col("place_before"), pl.col("place")
    new, gone = places["place_before"].null_count(), places["place"].null_count()
    figures: dict[str, float] = {"nodes_new": new, "nodes_gone": gone}
    sentences = [f"Since the crawl before, it has gained {counted(new, 'node')} and lost {gone:,}."]
    if leaders := places.filter(then <= _TOP).height:
        kept = shared.filter(then <= _TOP, now <= _TOP).height
        figures["top_ten_kept"] = kept / leaders
        sentences.append(f"Of the {counted(leaders, 'node')} in the first ten places, {kept:,} stayed there.")
    tau = kendalltau(shared["place_before"], shared["place"]).statistic if shared.height > 1 else math.nan
    if math.isnan(tau):
        findings.missing("The last two crawls share too few differently ranked nodes to correlate.", graph)
    else:
        figures["rank_stability"] = tau
    _record(findings, crawl, figures)
    # By ratio, as going from 8th to 2nd is more than going from 48th to 40th.
    unranked = places.height + 1
    moved = (then.fill_null(unranked) / now.fill_null(unranked)).log().abs()
    moves = places.filter(pl.min_horizontal(then, now) <= _LEADING_PLACES, moved > 0)
    moves = moves.sort(moved, descending=True, maintain_order=True).head(_MOST_MOVES)
    findings.add("rank_moves", moves.with_columns(graph=pl.lit(graph)))
    return sentences
