"""The scores that repeated multiplication finds: Urank, PageRank and eigenvector centrality."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from crowdtrace.features.links.ranking.matrix import LinkMatrix, Scores

MOST_ITERATIONS = 10_000

_EIGENVECTOR_TOLERANCE = 1e-13
# What is left of a score that tends to zero would put such nodes in an order that means nothing.
_EIGENVECTOR_DECIMALS = 10


@dataclass(frozen=True)
class PowerIteration:
    scores: Scores
    # For each iteration, the summed absolute change and the sum of the scores.
    changes: list[float]
    totals: list[float]


def urank(
    graph: LinkMatrix, damping: float, tolerance: float, iterations: int | None = None
) -> PowerIteration:
    """The ranking of Udacity's CS101, in which a node that links to nothing passes its rank to nobody."""
    return _iterate(graph, damping, tolerance, iterations, shares_dead_ends=False)


def pagerank(graph: LinkMatrix, damping: float, tolerance: float) -> PowerIteration:
    """Page et al. 1999. A node that links to nothing passes its rank to everybody."""
    return _iterate(graph, damping, tolerance, None, shares_dead_ends=True)


def _iterate(
    graph: LinkMatrix, damping: float, tolerance: float, iterations: int | None, shares_dead_ends: bool
) -> PowerIteration:
    if not graph.size:
        return PowerIteration(np.zeros(0), [], [])
    outgoing = graph.weights.sum(axis=1)
    passed_on = np.divide(damping, outgoing, out=np.zeros(graph.size), where=outgoing > 0)
    shared = np.flatnonzero((outgoing == 0) & shares_dead_ends)
    incoming, scores = graph.weights.T, np.full(graph.size, 1 / graph.size)
    changes, totals = [], []
    for _ in range(iterations or MOST_ITERATIONS):
        before = scores
        scores = incoming @ (before * passed_on)
        scores += (1 - damping + damping * before[shared].sum()) / graph.size
        changes.append(float(np.abs(scores - before).sum()))
        totals.append(float(scores.sum()))
        if iterations is None and changes[-1] <= tolerance:
            break
    return PowerIteration(scores, changes, totals)


def eigenvector(graph: LinkMatrix) -> tuple[Scores | None, str | None]:
    """Bonacich's centrality by incoming links, as a vector of length 1; or why the graph has none."""
    if not graph.weights.nnz:
        return None, "the graph has no links"
    if connected_components(graph.weights, connection="strong", return_labels=False) == graph.size:
        return None, "no path of links leads back to its start"
    incoming = graph.weights.T / graph.weights.data.mean()
    scores = np.full(graph.size, graph.size**-0.5)
    for _ in range(MOST_ITERATIONS):
        # Keeping each node's own score stops the scores from going round a cycle for ever.
        before, scores = scores, scores + incoming @ scores
        scores /= np.sqrt(np.square(scores).sum())
        if np.abs(scores - before).max() <= _EIGENVECTOR_TOLERANCE:
            return scores.round(_EIGENVECTOR_DECIMALS), None
    return None, f"it did not settle in {MOST_ITERATIONS:,} iterations"
