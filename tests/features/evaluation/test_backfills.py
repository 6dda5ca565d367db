"""Which nights are compared when regressions are looked for."""

from datetime import timedelta

from tests.features.evaluation.nights import evaluate
from tests.features.evaluation.test_sampling_studies import counts, store
from tests.support import NOON

FIRST = NOON.date()


def test_backfilling_early_nights_of_unchanged_data_shows_no_regression(home):
    # The first post holds nearly all that the early nights see, and each later post dilutes it.
    store(home, a=counts((100, 0), (1, 0), *[(100, 0)] * 18))
    nights = [FIRST + timedelta(days=days) for days in (1, 2, 4)]
    said = [evaluate(home, "coverage", night) for night in (*nights, None)]
    assert all("of the interactions" in night for night in said)
    assert [night for night in said if "Regressed" in night] == []


def test_dated_nights_that_leave_nothing_out_are_still_compared(home):
    store(home, a=counts((100, 0), *[(1, 0)] * 4))
    evaluate(home, "coverage", FIRST + timedelta(days=30))
    store(home, a=counts(*[(100, 0)] * 20))
    assert "Regressed for test/a" in evaluate(home, "coverage", FIRST + timedelta(days=31))
