"""The rank stage: copy a graph out of the store, and work out every measure of it."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import kendalltau

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import counted
from crowdtrace.features.links.graph import LinkGraph
from crowdtrace.features.links.options import MEASURES, RankJob, RankOptions, RankSettings
from crowdtrace.features.links.ranking.communities import find_communities, modularity
from crowdtrace.features.links.ranking.groups import (
    COMMUNITY,
    WITHIN_SHARE,
    find_grouping,
    links_between,
    list_attributes,
    obvious_grouping,
    require_grouping,
)
from crowdtrace.features.links.ranking.layout import place_nodes
from crowdtrace.features.links.ranking.matrix import LinkMatrix
from crowdtrace.features.links.ranking.pagerank import PowerIteration, eigenvector, pagerank, urank
from crowdtrace.features.links.ranking.paths import follow_paths
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.stage import Plan
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, literal, scalar

# Sums in another order differ in their last digits, which must not break a tie.
_DIGITS_COMPARED = 11


@dataclass(frozen=True)
class Analysis:
    summary: dict[str, Any]
    scores: pl.DataFrame
    iterations: pl.DataFrame
    correlations: pl.DataFrame


def analyse(graph: LinkMatrix, options: RankSettings) -> Analysis:
    uranks = urank(graph, options.damping, options.tolerance, options.iterations)
    pageranks = pagerank(graph, options.pagerank_damping, options.tolerance)
    paths = follow_paths(graph, options.sample)
    eigenvectors, problem = eigenvector(graph)
    ties = graph.undirected
    community = find_communities(ties)
    places = place_nodes(graph, uranks.scores)
    columns = {
        "node": graph.names,
        "urank": uranks.scores,
        "pagerank": pageranks.scores,
        "in_degree": graph.in_degree,
        "out_degree": graph.out_degree,
        "degree": graph.degree,
        "betweenness": paths.betweenness,
        "closeness": paths.closeness,
        "eigenvector": np.full(graph.size, np.nan) if eigenvectors is None else eigenvectors,
        "community": community,
        "x": places[:, 0],
        "y": places[:, 1],
    }
    scores = pl.DataFrame(columns, nan_to_null=True).with_columns(
        pl.col("community").replace(0, None),
        place=pl.col("urank").round_sig_figs(_DIGITS_COMPARED).rank("min", descending=True),
    )
    dead_ends, last_change = graph.out_degree == 0, (uranks.changes or [0.0])[-1]
    summary = {
        "nodes": graph.size,
        "dead_ends": int(dead_ends.sum()),
        "urank_sum": float(uranks.scores.sum()),
        "dead_end_urank": float(uranks.scores[dead_ends].sum()),
        "iterations": len(uranks.changes),
        "last_change": last_change,
        "converged": last_change <= options.tolerance,
        "sampled_sources": paths.sampled_sources,
        "eigenvector_problem": problem,
        "communities": int(community.max(initial=0)),
        "modularity": modularity(ties, community) if ties.nnz else None,
    }
    iterations = pl.concat([_iterations("urank", uranks), _iterations("pagerank", pageranks)])
    return Analysis(summary, scores, iterations, _correlations(scores))


def _iterations(measure: str, result: PowerIteration) -> pl.DataFrame:
    steps = pl.DataFrame({"change": np.array(result.changes), "total": np.array(result.totals)})
    return steps.with_row_index("iteration", 1).with_columns(measure=pl.lit(measure))


def _correlations(scores: pl.DataFrame) -> pl.DataFrame:
    values = scores.select(pl.col(*MEASURES).cast(pl.Float64).round_sig_figs(_DIGITS_COMPARED))
    varied = {name for name in MEASURES if values[name].n_unique() > 1}
    rows = [
        (*pair, float(kendalltau(*values[pair].to_numpy().T).statistic) if varied >= set(pair) else None)
        for pair in map(list, combinations(MEASURES, 2))
    ]
    return pl.DataFrame(rows, {"measure": pl.String, "other": pl.String, "tau": pl.Float64}, orient="row")


def plan_ranking(plan: Plan[RankOptions]) -> None:
    home, graph, options = plan.home, plan.run.options.graph, plan.run.options.settings
    insist = bool(options and options.group_by)
    with reading(home) as con:
        current = LinkGraph(con, graph)
        edition, name = current.edition, current.name
        if any(batch.manifest.inputs[0]["edition"] == edition["edition"] for batch in plan.batches):
            return
        nodes, links = (
            f"FROM {current.rows(f'edition_{table}')} WHERE ranked" for table in ("nodes", "links")
        )
        options = options or _last_options(con, name)
        if options.weighted and (unfit := scalar(con, f"SELECT count(*) {links} AND NOT weight > 0")):
            raise InputError(
                f"{name} has {counted(unfit, 'link')} with a weight of 0 or less, which cannot pass on rank. "
                "Run `crowdtrace rank` on it without --weighted."
            )
        grouped_by = _grouping(con, nodes, options.group_by, insist)
        with plan.new_batch(
            name,
            RankJob(edition=edition["edition"], directed=edition["directed"], grouped_by=grouped_by),
            parameters=options.model_dump(),
            inputs=[{"graph": name, "edition": edition["edition"]}],
            simulated=bool(edition["simulated"]),
        ) as batch:
            # Erasing finds a network's node by its graph, platform and id.
            group = f"attributes[{literal(grouped_by)}] AS value"
            batch.write_plan(con, "nodes", f"SELECT graph, node, platform, user_id, {group} {nodes}")
            batch.write_plan(
                con, "links", f"SELECT graph, source, target, coalesce(weight, 1) AS weight {links}"
            )


def collect_ranking(batch: Batch, job: RankJob) -> None:
    manifest = batch.manifest
    options = RankSettings(**manifest.parameters)
    nodes, links = (pl.read_parquet(batch.plan_file(name), glob=False) for name in ("nodes", "links"))
    found = analyse(LinkMatrix.of(nodes["node"], links, job.directed, options.weighted), options)
    group = pl.col("community").cast(pl.String) if job.grouped_by == COMMUNITY else pl.col("value")
    scores = (
        found.scores.join(nodes.select("node", "value"), "node").with_columns(node_group=group).drop("value")
    )
    identity = f"""{literal(manifest.source)} AS graph, {literal(job.edition)} AS edition,
        {literal(batch.id)} AS ranking, {literal(str(manifest.created_at))} AS observed_at"""
    with batch.connect() as con:

        def stage(table: str, rows: pl.DataFrame) -> None:
            con.register("staged", rows.to_arrow())
            batch.write_rows(con, table, f"SELECT {identity}, * FROM staged")

        con.register("scores", scores.to_arrow())
        between = links_between("FROM planned_links", "FROM scores", job.directed)
        con.execute(f"CREATE TABLE between_groups AS {between}")
        summary = {
            **found.summary,
            "settings": options.model_dump_json(),
            "links": len(links),
            "grouped_by": job.grouped_by,
            "within_share": scalar(con, f"SELECT {WITHIN_SHARE} FROM between_groups"),
        }
        batch.write_rows(con, "ranking_groups", f"SELECT {identity}, * FROM between_groups")
        stage("ranking_history", pl.DataFrame([summary]))
        stage("ranking_scores", scores)
        stage("ranking_iterations", found.iterations)
        stage("ranking_correlations", found.correlations)
    batch.finish_collecting(_describe(manifest.source, summary))


def _last_options(con: Connection, graph: str) -> RankSettings:
    query = "SELECT settings FROM ranking_history WHERE graph = ? ORDER BY observed_at DESC LIMIT 1"
    return RankSettings.model_validate_json(scalar(con, query, [graph]) or "{}")


def _grouping(con: Connection, nodes: str, wanted: str | None, insist: bool) -> str:
    """A new edition may lack the attribute that was chosen for an earlier one."""
    attributes = list_attributes(con, nodes)
    if wanted and (name := (require_grouping if insist else find_grouping)(attributes, wanted)):
        return name
    return obvious_grouping(attributes, scalar(con, f"SELECT count(*) {nodes}"))


def _describe(graph: str, summary: dict[str, Any]) -> str:
    if not summary["nodes"]:
        return f"{graph} has no nodes to rank."
    outcome = "converged in" if summary["converged"] else "had not converged after"
    sentences = [
        f"Ranked {counted(summary['nodes'], 'node')} and {counted(summary['links'], 'link')} of {graph}.",
        f"Urank {outcome} {counted(summary['iterations'], 'iteration')}, and sums to "
        f"{summary['urank_sum']:.6f} with {counted(summary['dead_ends'], 'dead end')}.",
    ]
    if (share := summary["within_share"]) is not None:
        sentences.append(f"Grouped by {summary['grouped_by']}, {share:.2%} of links stay within a group.")
    if sources := summary["sampled_sources"]:
        sentences.append(f"Betweenness and closeness are estimates, from a sample of {sources:,} nodes.")
    if problem := summary["eigenvector_problem"]:
        sentences.append(f"There is no eigenvector centrality, as {problem}.")
    return " ".join(sentences)
