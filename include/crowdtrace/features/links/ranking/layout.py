"""Which nodes of a link graph to draw, and where. The same graph gives the same picture."""

import numpy as np
from scipy import sparse

from crowdtrace.features.links.ranking.matrix import LinkMatrix, Scores

MOST_DRAWN = 1500

_ROUNDS = 150


def place_nodes(graph: LinkMatrix, scores: Scores) -> Scores:
    """An x and a y from 0 to 1 for the best nodes that have links among them, and NaN for the rest."""
    best = np.sort(np.argsort(-scores, kind="stable")[:MOST_DRAWN])
    ties = (graph.weights[best][:, best] > 0).astype(np.float32)
    ties = (ties + ties.T).tocsr()
    linked = np.flatnonzero(np.diff(ties.indptr))
    places = np.full((graph.size, 2), np.nan)
    if len(linked):
        places[best[linked]] = _fitted(_settle(ties[linked][:, linked]))
    return places


def _settle(ties: sparse.csr_array) -> Scores:
    """The forces of ForceAtlas2 (Jacomy et al. 2014). networkx's take ten times as long."""
    size, strength = ties.shape[0], ties.sum(axis=1)[:, None]
    mass = strength + 1
    places = np.random.default_rng(0).normal(size=(size, 2))
    # Starting near the neighbours keeps a group from being caught on both sides of another.
    for _ in range(12):
        places = (places + ties @ places) / mass
        places = (places - places.mean(axis=0)) / (places.std(axis=0) + 1e-12)
    reach = float(np.sqrt(mass.sum()))
    places = reach * (places.clip(-2, 2) + np.random.default_rng(1).normal(0, 0.1, (size, 2)))
    for heat in np.geomspace(0.3, 0.002, _ROUNDS):
        x, y = places.astype(np.float32).T
        near = np.square(x[:, None] - x)
        near += np.square(y[:, None] - y) + 0.01
        np.divide(mass.T.astype(np.float32), near, out=near)
        np.fill_diagonal(near, 0)
        others = np.column_stack([np.einsum("ij,j->i", near, axis) for axis in (x, y)])
        push = mass * (places * near.sum(axis=1)[:, None] - others)
        pull = ties @ places - strength * places
        # Gravity keeps unconnected groups in sight.
        step = (push + pull) / mass - 0.1 * places
        length = np.hypot(*step.T)[:, None] + 1e-12
        places = places + step * np.minimum(0.7, heat * reach / length)
    return np.asarray(places)


def _fitted(places: Scores) -> Scores:
    """Lay the longest side across the page, and draw in the stragglers, which would shrink all the rest."""
    places = places - places.mean(axis=0)
    places = places @ np.linalg.svd(places, full_matrices=False).Vh.T
    usual = np.quantile(np.abs(places), 0.9, axis=0) + 1e-9
    radius = np.hypot(*(places / usual).T)[:, None] + 1e-12
    places = places * np.tanh(radius / 1.4) / radius
    low, span = places.min(axis=0), np.ptp(places, axis=0)
    fitted: Scores = np.where(span > 1e-6, (places - low) / (span + 1e-12), 0.5).round(4)
    return fitted
