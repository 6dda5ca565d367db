"""Every measure of one link graph, as the rows of a ranking."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import kendalltau

from crowdtrace.features.links.options import MEASURES, RankSettings
from crowdtrace.features.links.pages.layout import place_nodes
from crowdtrace.features.links.ranking.communities import find_communities, modularity
from crowdtrace.features.links.ranking.matrix import LinkMatrix
from crowdtrace.features.links.ranking.pagerank import PowerIteration, eigenvector, pagerank, urank
from crowdtrace.features.links.ranking.paths import follow_paths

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
