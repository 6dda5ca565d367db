import sys
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.time import utc_now
from crowdtrace.features.evaluation import EvaluationOptions, stages
from crowdtrace.features.evaluation.options import STUDIES
from crowdtrace.pipeline import runner
from tests.support import planned, query

DAY = date(2026, 3, 1)


@pytest.fixture
def study(monkeypatch):
    """Register a study that records the given metrics, as they are when it collects."""

    def register(name, metrics):
        def collect(con, findings):
            for metric, value in metrics.items():
                findings.metric("all", metric, value, basis="simulated", simulated=True)
            findings.missing("Nothing else was measured.")
            return "Measured."

        module = SimpleNamespace(plan=lambda con, batch, night: None, collect=collect)
        monkeypatch.setitem(sys.modules, f"study_{name}", module)
        monkeypatch.setitem(STUDIES, name, f"study_{name}")

    return register


def test_the_newest_evaluation_of_a_night_replaces_the_others_in_any_order(home, study):
    batches = []
    for metrics in ({"old": 1, "kept": 1}, {"older": 2}, {"kept": 3}):
        study("toy", metrics)
        batches += planned(home, stages.EVALUATE, EvaluationOptions(studies=["toy"], night=DAY))
        runner.collect(batches[-1])
        runner.audit(batches[-1])
    said = [runner.publish(batches[index]).lines[0] for index in (0, 2, 1)]
    assert query(home, "SELECT night, metric, value FROM evaluation_metrics") == [(DAY, "kept", 3)]
    assert said[1] == "toy, night of 2026-03-01:\n  Measured.\n  Missing: Nothing else was measured."


def test_a_study_that_fails_or_is_held_costs_no_other(home, study):
    study("broken", {"share": "many"})
    study("unsound", {"share": float("nan")})
    study("sound", {"share": 0.5})
    with pytest.raises(
        CrowdtraceError, match=r"(?s)broken study failed.*of unsound is held.*figures_in_range"
    ):
        list(stages.run_evaluation(home, EvaluationOptions(studies=["broken", "unsound", "sound"])))
    assert query(home, "SELECT study, value FROM evaluation_metrics") == [("sound", 0.5)]


def test_a_night_that_has_not_come_is_refused():
    with pytest.raises(ValidationError, match="has not come"):
        EvaluationOptions(night=utc_now().date() + timedelta(days=2))
