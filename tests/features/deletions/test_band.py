"""The confidence band of the time-to-deletion curve."""

import numpy as np
import pytest
from scipy.optimize import brentq

from crowdtrace.features.deletions.band import confidence_band
from crowdtrace.features.deletions.survival import _fit_hazards

EDGES = np.array([0, 1, 2, 4, 8]) * 3600.0
HAZARDS = np.array([0.1, 0.05, 0.0, 0.02]) / 3600
WIDTHS = np.diff(EDGES)
TRUTH = -np.expm1(-np.cumsum(HAZARDS * WIDTHS))


def overlaps(start, end):
    return (np.minimum(end[:, None], EDGES[1:]) - np.maximum(start[:, None], EDGES[:-1])).clip(0)


def band_of(alive_to, gone_by):
    """`gone_by` is NaN for a post that still stands."""
    gone = ~np.isnan(gone_by)
    survived, within = overlaps(0 * alive_to, alive_to).sum(axis=0), overlaps(alive_to[gone], gone_by[gone])
    count = np.ones(gone.sum())
    hazards, exposure = _fit_hazards(survived, within, np.zeros(gone.sum(), int), count)
    return confidence_band(survived, within, count, hazards.sum(axis=0), exposure, WIDTHS)


def coverage(trials, posts, hours_between_checks):
    """For each age, the share of trials whose band has the truth, and the band's mean width."""
    rng, step, held, widths = np.random.default_rng(0), hours_between_checks * 3600, [], []
    for _ in range(trials):
        summed = np.cumsum([0, *(HAZARDS * WIDTHS + 1e-12)])
        ends = np.interp(rng.exponential(size=posts), summed, EDGES, right=np.inf).clip(max=1e9)
        phase = rng.uniform(0, step, posts)
        check = np.minimum(phase + np.ceil((ends - phase) / step) * step, EDGES[-1])
        before = (phase + (np.ceil((ends - phase) / step) - 1) * step).clip(0, EDGES[-1])
        low, high = band_of(before, np.where(ends < EDGES[-1], check, np.nan))
        held.append((low <= TRUTH) & (high >= TRUTH))
        widths.append(high - low)
    return np.mean(held, axis=0), np.mean(widths, axis=0)


@pytest.mark.parametrize("hours_between_checks", [0.1, 3])
def test_the_band_holds_the_truth_in_about_95_percent_of_trials(hours_between_checks):
    held, widths = coverage(100, 300, hours_between_checks)
    assert held.min() >= 0.89
    assert widths.max() < 0.12


def test_with_one_check_at_the_end_the_last_age_has_the_binomial_interval_and_the_first_is_open():
    low, high = band_of(np.repeat([0, EDGES[-1]], [30, 70]), np.repeat([EDGES[-1], np.nan], [30, 70]))

    def drop(share):
        return 30 * np.log(0.3 / share) + 70 * np.log(0.7 / (1 - share)) - 1.920729

    limits = brentq(drop, 0.01, 0.3), brentq(drop, 0.3, 0.99)
    assert (low[-1], high[-1]) == pytest.approx(limits, abs=1e-3)
    assert (low[0], high[0]) == pytest.approx((0, limits[1]), abs=1e-3)


def test_no_deletion_leaves_an_upper_limit():
    low, high = band_of(np.full(100, EDGES[-1]), np.full(100, np.nan))
    assert (low[-1], high[-1]) == pytest.approx((0, -np.expm1(-1.920729 / 100)), abs=1e-4)
