"""A total and its confidence interval, from posts that were drawn with unequal probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import gamma

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Total:
    value: float
    low: float
    high: float


def estimate_total(found: Floats, advertised: Floats, probability: Floats, advertised_rest: float) -> Total:
    """The drawn posts' own total, and for the rest their advertised comments times the sample's ratio.

    At least two drawn posts must have advertised comments and a probability below 1.
    """
    # How many posts outside the sample each drawn one stands for.
    others = 1 / probability - 1
    represented = others @ advertised
    ratio = float(others @ found / represented)
    seen, rest = found.sum(), ratio * advertised_rest
    # The jackknife's residuals, since a post that weighs much pulls the ratio towards itself.
    leverage = others * advertised / represented
    residuals = (found - ratio * advertised) / (1 - leverage) * advertised_rest / represented
    variance = float((others * (others + 1)) @ residuals**2)
    # Most samples miss the few posts with huge counts. Fay and Feuer's gamma interval (Statistics in Medicine
    # 16:791, 1997) allows for one more like the weightiest draw. To hold 95% of the time with these tails, it
    # takes two, and the 99th percentile. Where all draws agree, the weightiest held one interaction more.
    missed = max(np.abs(others * residuals).max(), others[advertised > 0].mean())
    low = _quantile(0.025, rest, variance)
    high = _quantile(0.99, rest + 2 * missed, variance + 2 * missed**2)
    return Total(seen + rest, seen + min(low, rest), seen + max(high, rest))


def _quantile(level: float, mean: float, variance: float) -> float:
    return float(gamma.ppf(level, mean**2 / variance, scale=variance / mean)) if mean and variance else mean
