"""Louvain communities (Blondel et al. 2008) of a link graph, whatever the direction of its links.

networkx takes minutes on a million links, so the first passes over a large graph move many nodes at once.
"""

import networkx as nx
import numpy as np
from scipy import sparse

from crowdtrace.features.links.ranking.matrix import Numbers

_MOST_TIES_FOR_NETWORKX = 100_000
_MOST_SWEEPS = 40


def find_communities(ties: sparse.csr_array) -> Numbers:
    """Each node's community, from 1 for the largest. A node with no links gets 0."""
    linked = np.flatnonzero(np.diff(ties.indptr))
    numbers = np.zeros(ties.shape[0], np.int64)
    if len(linked):
        found = _louvain(ties[linked][:, linked])
        _, first, labels, sizes = np.unique(found, return_index=True, return_inverse=True, return_counts=True)
        numbers[linked] = np.lexsort((first, -sizes)).argsort()[labels] + 1
    return numbers


def modularity(ties: sparse.csr_array, labels: Numbers) -> float:
    """Newman and Girvan 2004."""
    pairs, strength = ties.tocoo(), ties.sum(axis=1)
    within = pairs.data[labels[pairs.row] == labels[pairs.col]].sum() / strength.sum()
    return float(within - np.square(np.bincount(labels, strength) / strength.sum()).sum())


def _louvain(ties: sparse.csr_array) -> Numbers:
    labels = np.arange(ties.shape[0])
    if ties.nnz <= _MOST_TIES_FOR_NETWORKX:
        # networkx counts a tie of a node with itself twice, as the diagonal already does.
        network = nx.from_scipy_sparse_array(ties - sparse.diags_array(ties.diagonal() / 2))
        for label, members in enumerate(nx.community.louvain_communities(network, seed=0)):
            labels[list(members)] = label
        return labels
    kept, labels = np.unique(_move_nodes(ties), return_inverse=True)
    if len(kept) == len(labels):
        return labels
    members = _membership(labels)
    return _louvain((members.T @ ties @ members).tocsr())[labels]


def _move_nodes(ties: sparse.csr_array) -> Numbers:
    """Move a random half of the nodes to their best communities, again and again. All at once would swap."""
    random, size = np.random.default_rng(0), ties.shape[0]
    strength, to_others = ties.sum(axis=1), ties - sparse.diags_array(ties.diagonal())
    labels = np.arange(size)
    best, idle = modularity(ties, labels), 0
    for _ in range(_MOST_SWEEPS):
        movers = np.flatnonzero(random.random(size) < 0.5)
        members = _membership(labels)
        # The slight pull of its own community lists that among each node's choices, and settles ties.
        pulls = to_others[movers] @ members + members[movers] * (strength.min() * 1e-9)
        choices = np.diff(pulls.indptr)
        node, choice = movers.repeat(choices), pulls.indices
        rest = np.bincount(labels, strength)[choice] - strength[node] * (labels[node] == choice)
        gain = pulls.data - strength[node] * rest / strength.sum()
        chosen = gain == np.maximum.reduceat(gain, pulls.indptr[:-1]).repeat(choices)
        moved = labels.copy()
        moved[node[chosen]] = choice[chosen]
        reached = modularity(ties, moved)
        idle = 0 if reached > best + 1e-4 else idle + 1
        if reached > best:
            labels, best = moved, reached
        if idle == 3:
            break
    return labels


def _membership(labels: Numbers) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
