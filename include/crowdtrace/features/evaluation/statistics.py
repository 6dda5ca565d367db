"""The statistics of section 4.5 of Erlandsson et al. (doi:10.3390/e19120686), on scipy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, stats

Samples = Mapping[str, Sequence[float]]


def r_squared(predictors: Sequence[ArrayLike], outcome: ArrayLike) -> float:
    """Of ordinary least squares with an intercept. The outcome must vary."""
    x, y = np.column_stack(predictors).astype(float), np.asarray(outcome, float)
    x, y = x - x.mean(0), y - y.mean()
    # Seconds and counts differ so much in scale that the solver would take the smaller for noise.
    x /= np.where(x.any(0), np.abs(x).max(0), 1)
    residuals = y - x @ linalg.lstsq(x, y, cond=1e-10)[0]
    return float(np.clip(1 - residuals @ residuals / (y @ y), 0, 1))


def friedman(samples: Samples) -> tuple[float, float] | None:
    """Chi-squared, corrected for ties, and p. None if every account ties all the samples."""
    if not np.ptp(np.array(list(samples.values())), axis=0).any():
        return None
    result = stats.friedmanchisquare(*samples.values())
    return float(result.statistic), float(result.pvalue)


def nemenyi(samples: Samples) -> Iterator[tuple[str, str, float, float]]:
    """Each pair, the difference of its mean ranks, and p, as in Demšar (JMLR 7, 2006), section 3.2.2."""
    ranks = stats.rankdata(np.array(list(samples.values())), axis=0)
    groups, blocks = ranks.shape
    error = math.sqrt(groups * (groups + 1) / (12 * blocks))
    for (one, first), (other, second) in combinations(zip(samples, ranks.mean(1), strict=True), 2):
        p = stats.studentized_range.sf(abs(first - second) / error, groups, np.inf)
        yield one, other, float(first - second), float(np.clip(p, 0, 1))


def cohens_d(one: Sequence[float], other: Sequence[float]) -> float | None:
    """Over the pooled standard deviation of two samples of one size. None if neither varies."""
    spread = math.sqrt((np.var(one, ddof=1) + np.var(other, ddof=1)) / 2)
    return float(np.mean(one) - np.mean(other)) / spread if spread > 1e-12 else None


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean of values that lie between 0 and 1."""
    if len(values) < 2:
        return None
    mean, margin = float(np.mean(values)), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return max(mean - margin, 0), min(mean + margin, 1)


def degree_distance(counts: ArrayLike, full_counts: ArrayLike) -> float:
    """The Kolmogorov-Smirnov distance, from how many nodes have each degree. No degree exceeds the full's."""
    sample, full = np.cumsum(counts), np.cumsum(full_counts)
    return float(
        np.abs(np.pad(sample, (0, len(full) - len(sample)), "edge") / sample[-1] - full / full[-1]).max()
    )


def describe(values: Sequence[float]) -> dict[str, Any]:
    quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    return {
        **dict(zip(("minimum", "q1", "median", "q3", "maximum"), quantiles, strict=True)),
        "accounts": len(values),
        "mean": float(np.mean(values)),
        "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
        "total": float(np.sum(values)),
    }
