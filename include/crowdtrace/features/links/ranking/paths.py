"""Betweenness (Brandes 2001) and closeness (Wasserman and Faust 1994), by the number of links on a path.

On a large graph, both are estimated from the paths that start at a sample of nodes (Brandes and Pich 2007).
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from crowdtrace.features.links.ranking.matrix import LinkMatrix, Numbers, Scores

# Each source costs a step for every node and link.
MOST_STEPS = 300_000_000
LEAST_SOURCES = 100

_STEPS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Paths:
    betweenness: Scores
    # By the paths that lead to a node.
    closeness: Scores
    # None if every node was a source.
    sampled_sources: int | None


def follow_paths(graph: LinkMatrix, most_sources: int | None = None) -> Paths:
    size, steps = graph.size, max(1, graph.size + graph.weights.nnz)
    count = min(size, most_sources or max(LEAST_SOURCES, MOST_STEPS // steps))
    sources = np.sort(np.random.default_rng(0).permutation(size)[:count])
    links = graph.weights.tocoo()
    through, reached_by, distance = np.zeros((3, size))
    at_once = max(1, _STEPS_AT_ONCE // steps)
    for start in range(0, count, at_once):
        some = sources[start : start + at_once]
        depths = np.nan_to_num(dijkstra(graph.weights, indices=some, unweighted=True), posinf=-2)
        reached_by += (depths > 0).sum(axis=0)
        distance += depths.clip(0).sum(axis=0)
        through += _dependencies(links, some, depths.astype(np.int32))
    others = np.full(size, count)
    others[sources] -= 1
    betweenness = through / np.maximum(others * (size - 2), 1)
    closeness = reached_by**2 / np.maximum(others * distance, 1)
    return Paths(betweenness, closeness, count if count < size else None)


def _dependencies(links: sparse.coo_array, sources: Numbers, depths: Numbers) -> Scores:
    """For each node, the shares of the shortest paths from these sources that pass through it, summed."""
    size = depths.shape[1]
    tail_depths = depths.take(links.row, axis=1)
    search, link = np.nonzero(depths.take(links.col, axis=1) == tail_depths + 1)
    levels = tail_depths[search, link].astype(np.min_scalar_type(depths.max()))
    order = levels.argsort(kind="stable")
    # Each source has a copy of the nodes to itself, so that one pass over the levels serves them all.
    tails, heads = ((search * size + end[link])[order] for end in (links.row, links.col))
    spans = [slice(*ends) for ends in pairwise([0, *np.bincount(levels).cumsum().tolist()])]
    starts = np.arange(len(sources)) * size + sources
    # Far across a lattice, there are more shortest paths than a double can count.
    paths = np.zeros(depths.size, np.longdouble if len(spans) > 50 else np.float64)
    paths[starts] = 1
    for span in spans:
        np.add.at(paths, heads[span], paths[tails[span]])
    shares = (paths[tails] / paths[heads]).astype(np.float64)
    dependency = np.zeros(depths.size)
    for span in reversed(spans):
        np.add.at(dependency, tails[span], shares[span] * (1 + dependency[heads[span]]))
    dependency[starts] = 0
    summed: Scores = dependency.reshape(depths.shape).sum(axis=0)
    return summed
