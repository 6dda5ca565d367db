"""The confidence band of the time-to-deletion curve, by profile likelihood.

At each age, the band has every share deleted that some hazards give whose likelihood is close enough to
the best. Unlike a standard error, that also holds with few deletions or none, and where the checks lie so
far apart that the data cannot tell in which span a post went.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Floats = NDArray[np.float64]

# Half the 95th percentile of chi-squared with one degree of freedom.
_DROP = 1.920729
_LEAST = 1e-9
# Summed over a span, a hazard of this leaves no post standing.
_CERTAIN = 50


def confidence_band(
    survived: Floats, within: Floats, count: Floats, hazards: Floats, exposure: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """The 95% limits of the share deleted by the end of each span.

    The first three are as in `survival._fit_hazards`, and the next two its results for all causes together.
    `widths` has each span's seconds, or 0 if the curve leaves it out.
    """
    within, count = _merge_alike(within, count)
    # In these units, each hazard has a standard error of about 1, which the optimiser needs.
    unit = np.sqrt(hazards * exposure + 1) / np.maximum(exposure, 1)
    survived, within, weights = survived * unit, within * unit, widths * unit
    start = np.maximum(hazards / unit, 1e-3)
    bounds = [
        (_LEAST, max(10 * first, _CERTAIN / weight if weight else 1e6))
        for first, weight in zip(start, weights, strict=True)
    ]

    def log_likelihood(x: Floats) -> float:
        return float(count @ np.log(-np.expm1(-within @ x)) - survived @ x)

    def slope(x: Floats) -> Floats:
        found: Floats = (count / np.expm1(np.minimum(within @ x, 500))) @ within - survived
        return found

    best = minimize(
        lambda x: -log_likelihood(x), start, jac=lambda x: -slope(x), bounds=bounds, method="SLSQP"
    ).x
    floor = log_likelihood(best) - _DROP

    def furthest(summed: Floats, sign: int) -> float:
        """Where the optimiser fails, the limit is left open. A neighbour's then closes it."""
        direction = sign * summed / np.linalg.norm(summed)
        close_enough = {"type": "ineq", "fun": lambda x: log_likelihood(x) - floor, "jac": slope}
        found = minimize(
            lambda x: -direction @ x,
            np.maximum(best, 1e-2),
            jac=lambda _: -direction,
            bounds=bounds,
            constraints=close_enough,
            method="SLSQP",
            options={"maxiter": 300, "ftol": 1e-5},
        )
        return float(-np.expm1(-summed @ found.x)) if found.success else float(sign > 0)

    low, high = np.zeros(len(widths)), np.ones(len(widths))
    for place in np.flatnonzero(widths):
        summed = weights * (np.arange(len(widths)) <= place)
        low[place], high[place] = furthest(summed, -1), furthest(summed, 1)
    return np.maximum.accumulate(low.round(7)), np.minimum.accumulate(high[::-1])[::-1]


def _merge_alike(within: Floats, count: Floats) -> tuple[Floats, Floats]:
    """Intervals that overlap the same spans by about as much go together, which bounds the work."""
    kinds, kind = np.unique(np.ceil(np.log1p(within) * 10), axis=0, return_inverse=True)
    totals, counts = np.zeros_like(kinds), np.bincount(kind.ravel(), count, len(kinds))
    np.add.at(totals, kind.ravel(), within * count[:, None])
    return totals / counts[:, None], counts.astype(float)
