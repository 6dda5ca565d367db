from statistics import median_high

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.alerts.send import send_alerts
from crowdtrace.core.home import Home
from crowdtrace.features.evaluation.regressions import find_regressions
from crowdtrace.store.connection import reading
from tests.features.evaluation.nights import FIRST_NIGHT, evaluate, metrics, record
from tests.support import configure


def flagged(home):
    with reading(home) as con:
        return [(found.night - FIRST_NIGHT).days for found in find_regressions(con, home.settings.evaluation)]


@settings(max_examples=10)
@given(points=st.lists(st.integers(70, 90), min_size=4, max_size=14))
def test_a_night_is_judged_by_the_median_of_the_seven_before(tmp_path_factory, points):
    home = Home(tmp_path_factory.mktemp("nights"))
    record(home, [point / 100 for point in points])
    worse = [n for n in range(1, len(points)) if median_high(points[max(n - 7, 0) : n]) - points[n] > 5]
    assert flagged(home) == worse


@pytest.mark.parametrize(
    ("metric", "values", "limits", "nights"),
    [
        ("name_f1", [0.9, 0.85, 0.99], {}, []),
        ("name_f1", [0.9, 0.85], {"regression_threshold": "2%"}, [1]),
        ("median_delay_seconds", [200, 500, 501, 10], {}, [2]),
        ("median_delay_seconds", [200, 230], {"delay_threshold_seconds": 20}, [1]),
        ("urank_converged", [1, 0], {}, [1]),
        ("nodes_gone", [0, 900, 0], {}, []),
    ],
)
def test_each_metric_has_its_direction_and_threshold(home, metric, values, limits, nights):
    record(home, values, metric=metric)
    assert flagged(configure(home, evaluation=limits)) == nights


def test_a_figure_is_not_compared_with_one_of_another_basis(home):
    record(home, [0.9], basis="model-labelled")
    record(home, [0.5], first=1)
    assert flagged(home) == []


def test_a_regression_is_told_once_while_it_lasts_and_again_if_it_returns(desk, webhook):
    record(desk, [0.9] * 7 + [0.5], subject="@all\nlabels")
    webhook.status = 500
    assert send_alerts(desk).failing == 1
    webhook.status, sent = 200, []
    for night, value in enumerate([0.5, 0.5, 0.9, 0.6], 8):
        record(desk, [value], night, subject="@all\nlabels")
        sent.append(send_alerts(desk).sent + send_alerts(desk).sent)
    assert sent == [1, 0, 0, 1]
    payload = webhook.payloads[-1]
    assert payload["title"] == "Crowdtrace (desk): 1 metric regressed"
    assert (
        "of ＠all labels\nF1 of names: 0.600 on the night of 2026-03-12, against 0.900" in payload["message"]
    )
    assert [(found["metric"], found["nights"]) for found in payload["regressions"]] == [
        ("name_f1", ["2026-03-12"])
    ]


def test_a_backfill_or_an_alert_that_opts_out_is_silent(desk, webhook):
    record(desk, [0.9, 0.5], backfilled=True)
    assert (flagged(desk), send_alerts(desk).sent) == ([1], 0)
    record(desk, [0.4], first=2)
    quiet = configure(desk, alerts=[{"name": "desk", "url_env": "HOOK_URL", "regressions": False}])
    assert send_alerts(quiet).sent == 0


def test_an_evaluation_publishes_what_regressed_and_alerts(desk, webhook):
    (desk.path / "labels.csv").write_text("text,persons\nThe cat sat on the mat.,cat\n")
    configure(
        desk, alerts=[{"name": "desk", "url_env": "HOOK_URL"}], evaluation={"persons_file": "labels.csv"}
    )
    record(desk, [0.9], subject="labels.csv")
    assert "Regressed for labels.csv. F1 of names: 0.000" in evaluate(desk, "persons")
    assert metrics(desk, "labels.csv")["name_f1"] == 0
    evaluate(desk, "persons")
    assert [len(payload["regressions"]) for payload in webhook.payloads] == [1]
