"""The statistics, against published examples and sums that can be followed on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from crowdtrace.features.evaluation.statistics import (
    cohens_d,
    degree_distance,
    describe,
    friedman,
    mean_interval,
    nemenyi,
    r_squared,
)

# Rank sums 16.5, 12 and 7.5, with two ties of two.
SIX_ACCOUNTS = {
    "a": [0.9, 0.8, 0.7, 0.9, 0.6, 0.8],
    "b": [0.5, 0.8, 0.8, 0.4, 0.3, 0.6],
    "c": [0.1, 0.2, 0.3, 0.5, 0.3, 0.1],
}


def test_r_squared_of_anscombes_first_set():
    x = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
    y = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68]
    assert round(r_squared([x], y), 4) == 0.6665


def test_r_squared_of_several_predictors_whatever_their_scale():
    """The three signs are orthogonal, so the first two explain (9 + 4) / (9 + 4 + 1)."""
    first, second, third = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
    outcome = 50 + 3 * first + 2 * second + third
    assert r_squared([first, 1.7e12 + 1e11 * second], outcome) == pytest.approx(13 / 14)
    assert r_squared([first, 2 * first, np.full(4, 7)], outcome) == pytest.approx(9 / 14)
    assert r_squared([np.full(4, 7)], outcome) == 0


def test_friedman_corrects_for_ties():
    uncorrected = 12 / (6 * 3 * 4) * (16.5**2 + 12**2 + 7.5**2) - 3 * 6 * 4
    chi_squared = uncorrected / (1 - 2 * (2**3 - 2) / (6 * 3 * (3**2 - 1)))
    # With two degrees of freedom, p is exp(-x / 2).
    assert friedman(SIX_ACCOUNTS) == pytest.approx((chi_squared, np.exp(-chi_squared / 2)))
    assert friedman({"a": [1, 2], "b": [1, 2], "c": [1, 2]}) is None


def test_nemenyi_agrees_with_scikit_posthocs():
    """The values of its `posthoc_nemenyi_friedman`, in version 0.19."""
    found = [(one, other, round(lead, 6), round(p, 6)) for one, other, lead, p in nemenyi(SIX_ACCOUNTS)]
    assert found == [("a", "b", 0.75, 0.395692), ("a", "c", 1.5, 0.0254), ("b", "c", 0.75, 0.395692)]


def test_nemenyi_has_demsars_critical_difference():
    """For four methods on 14 data sets it is 1.25 at 5% (JMLR 7, 2006). These lie on either side."""
    samples = {"a": [4] * 14, "b": [2] * 3 + [3] * 11, "c": [3] * 3 + [2] * 11, "d": [1] * 14}
    nearer = next(nemenyi(samples))
    samples["b"][3] = 2
    samples["c"][3] = 3
    farther = next(nemenyi(samples))
    assert (nearer[2], farther[2]) == pytest.approx((17 / 14, 18 / 14))
    assert nearer[3] > 0.05 > farther[3]


def test_cohens_d_pools_the_variances():
    """The means are 6 and 2, and the variances 7 and 1."""
    assert cohens_d([3, 7, 8], [1, 2, 3]) == pytest.approx(2)
    assert cohens_d([1, 2, 3], [3, 7, 8]) == pytest.approx(-2)
    assert cohens_d([0.1] * 3, [0.3] * 3) is None


def test_the_interval_of_a_mean_is_students():
    """The standard error is 0.1 / √3, and the tables give t = 4.303 for two degrees of freedom."""
    margin = 4.303 * 0.1 / 3**0.5
    assert mean_interval([0.4, 0.5, 0.6]) == pytest.approx((0.5 - margin, 0.5 + margin), abs=1e-4)
    assert mean_interval([0.1, 0.9]) == (0, 1)
    assert mean_interval([0.5]) is None


def test_the_descriptive_statistics():
    quartiles = {"minimum": 1, "q1": 2, "median": 4, "q3": 5, "maximum": 8}
    assert describe([8, 1, 4, 2, 5]) == {**quartiles, "accounts": 5, "mean": 4, "sd": 7.5**0.5, "total": 20}


@given(*[st.lists(st.integers(0, 30), min_size=2)] * 2)
def test_the_distance_of_degrees_is_kolmogorov_smirnovs(sample, full):
    full = [*full, 30]
    expected = stats.ks_2samp(sample, full, method="asymp").statistic
    assert degree_distance(np.bincount(sample), np.bincount(full)) == pytest.approx(expected)
