"""Odds ratios and tests over 2 x 2 tables, one for each account.

The ratio is Mantel and Haenszel's (1959), and its interval that of Robins, Breslow and Greenland (1986).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import erfc, gammaln

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_Z = 1.959963984540054
_TAIL = 0.025
# A larger p-value makes no finding, and changes no finding's q-value, so the approximation is enough.
_CHECKED_BELOW = 0.1
_SMALLEST_P = 1e-100
_NEGLIGIBLE = 1e-120


@dataclass(frozen=True)
class Tables:
    """A row for each term and each account that has used it. The terms are numbered in order, from 0."""

    term: Integers
    # The account's removed and kept posts that have the term, and all its removed and kept posts.
    removed_with: Integers
    kept_with: Integers
    removed: Integers
    kept: Integers

    def sum(self, values: Floats | Integers) -> Floats:
        return np.bincount(self.term, values).astype(float)

    def of_term(self, term: int) -> Iterator[tuple[int, int, int]]:
        """For each account: its removed posts, its kept ones, and how many of all have the term."""
        rows = slice(*np.searchsorted(self.term, [term, term + 1]))
        used = self.removed_with[rows] + self.kept_with[rows]
        return zip(self.removed[rows].tolist(), self.kept[rows].tolist(), used.tolist(), strict=True)


def odds_ratios(tables: Tables) -> tuple[Floats, Floats, Floats]:
    """With the limits of their 95% intervals, which are NaN where the ratio is 0 or infinite."""
    a, b = tables.removed_with, tables.kept_with
    c, d, n = tables.removed - a, tables.kept - b, tables.removed + tables.kept
    r, s, p, q = a * d / n, b * c / n, (a + d) / n, (b + c) / n
    all_r, all_s = tables.sum(r), tables.sum(s)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        variance = tables.sum(p * r) / all_r**2 + tables.sum(q * s) / all_s**2
        variance = (variance + tables.sum(p * s + q * r) / (all_r * all_s)) / 2
        ratio, spread = all_r / all_s, np.exp(_Z * np.sqrt(variance))
        return ratio, ratio / spread, ratio * spread


def open_interval(tables: Tables, term: int, is_infinite: bool) -> tuple[float, float]:
    """The exact interval of a ratio that is 0 or infinite, where each table is as extreme as it can be."""
    chances = [_log_chances(*account)[1][:: -1 if is_infinite else 1] for account in tables.of_term(term)]
    relative = np.full((len(chances), max(map(len, chances))), -np.inf)
    for row, logs in zip(relative, chances, strict=True):
        row[: len(logs)] = logs - logs[0]
    steps = np.arange(relative.shape[1])

    def excess(log_ratio: float) -> float:
        return float(np.logaddexp.reduce(relative + steps * log_ratio, axis=1).sum() + math.log(_TAIL))

    limit = math.exp(brentq(excess, -60, 60, xtol=1e-8))
    return (1 / limit, math.inf) if is_infinite else (0, limit)


def p_values(tables: Tables) -> Floats:
    """Of the Cochran-Mantel-Haenszel test, with its continuity correction.

    That test is far too bold for rare words, or rare removals. So a small p-value is checked with the exact
    conditional test, and the larger of the two counts.
    """
    n = (tables.removed + tables.kept).astype(float)
    used = tables.removed_with + tables.kept_with
    observed, expected = tables.sum(tables.removed_with), tables.sum(used * tables.removed / n)
    variance = tables.sum(used * (n - used) * tables.removed * tables.kept / (n * n * (n - 1)))
    p: Floats = erfc((np.abs(observed - expected) - 0.5).clip(0) / np.sqrt(2 * variance))
    for term in np.flatnonzero(p < _CHECKED_BELOW).tolist():
        p[term] = max(p[term], _exact_p(tables, term, int(observed[term])), _SMALLEST_P)
    return p


def q_values(p: Floats) -> Floats:
    """The false discovery rate at which each term would be a finding (Benjamini and Hochberg 1995)."""
    order = np.argsort(-p)
    q = np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q


def _exact_p(tables: Tables, term: int, observed: int) -> float:
    """Twice the smaller tail of the number of removed posts with the term, given every table's margins."""
    first, chances = 0, np.ones(1)
    for account in tables.of_term(term):
        least, own = _chances(*account)
        first, chances = _trimmed(first + least, np.convolve(chances, own))
    place = observed - first
    return min(2 * float(min(chances[: max(place + 1, 0)].sum(), chances[max(place, 0) :].sum())), 1)


@lru_cache(maxsize=2**14)
def _chances(removed: int, kept: int, used: int) -> tuple[int, Floats]:
    least, logs = _log_chances(removed, kept, used)
    return _trimmed(least, np.exp(logs))


def _trimmed(first: int, chances: Floats) -> tuple[int, Floats]:
    if min(chances[0], chances[-1]) > _NEGLIGIBLE:
        return first, chances
    places = np.flatnonzero(chances > _NEGLIGIBLE)
    return first + int(places[0]), chances[places[0] : places[-1] + 1]


@lru_cache(maxsize=2**14)
def _log_chances(removed: int, kept: int, used: int) -> tuple[int, Floats]:
    """The hypergeometric distribution of how many of the `used` posts are removed, from the fewest on."""
    counts = np.arange(max(used - kept, 0), min(used, removed) + 1)
    logs = _log_ways(removed, counts) + _log_ways(kept, used - counts)
    return int(counts[0]), logs - _log_ways(removed + kept, np.array(used))


def _log_ways(n: int, k: Integers) -> Floats:
    ways: Floats = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return ways
