import socket
from datetime import timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.evaluation import deletions
from crowdtrace.features.evaluation.deletions import TRIAL
from crowdtrace.features.evaluation.deletions_trial import Removal, Trial, Verdict, run_trial
from crowdtrace.sandbox.clock import FastClock
from crowdtrace.sandbox.server import Sandbox
from tests.features.deletions.watching import Watching
from tests.features.evaluation.nights import evaluate, metrics
from tests.support import NOON, query

pytestmark = pytest.mark.slow

MINUTE = timedelta(minutes=1)


@pytest.fixture
def trials(monkeypatch):
    """A flawed trial in place of the real one, and a list that grows each time it runs."""
    removals = {post: Removal("author", NOON) for post in ("found", "misread", "missed", "brief", "briefer")}
    verdicts = {
        "found": Verdict("author", NOON + MINUTE),
        "misread": Verdict("moderator", NOON + 5 * MINUTE),
        "false": Verdict("author", NOON),
        "false too": Verdict("author", NOON),
    }
    runs = []
    trial = Trial({"found", "misread", "missed", "false"}, removals, verdicts)
    monkeypatch.setattr(deletions, "run_trial", lambda folder: runs.append(folder) or trial)
    return runs


def test_the_real_watch_finds_all_that_it_could_see_and_nothing_else(tmp_path, monkeypatch):
    with socket.socket() as deaf_proxy:
        deaf_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{deaf_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        trial = run_trial(tmp_path)
    causes = {post: removal.cause for post, removal in trial.removals.items() if post in trial.shown}
    assert {post: verdict.cause for post, verdict in trial.verdicts.items()} == causes
    assert set(causes.values()) == {"author", "moderator", "unknown"}
    assert len(causes) < len(trial.removals)
    assert all(trial.verdicts[post].given_at >= trial.removals[post].removed_at for post in causes)
    assert list(tmp_path.iterdir()) == []


def test_a_trial_that_cannot_reach_its_sandbox_gives_no_figures(tmp_path, monkeypatch):
    start = Sandbox.__enter__

    def start_broken(sandbox):
        sandbox.outages.add("appview")
        return start(sandbox)

    monkeypatch.setattr(Sandbox, "__enter__", start_broken)
    with pytest.raises(CrowdtraceError):
        run_trial(tmp_path)


def test_a_trial_is_scored_and_runs_again_only_for_other_code(home, trials, monkeypatch):
    said = evaluate(home, "deletions")
    assert metrics(home, TRIAL) == {
        "deletion_precision": 2 / 4,
        "deletion_recall": 2 / 3,
        "deletion_recall_of_all": 2 / 5,
        "deletion_cause_accuracy": 1 / 2,
        "median_delay_seconds": 180,
        "longest_delay_seconds": 300,
    }
    assert query(home, "SELECT DISTINCT basis, simulated FROM evaluation_metrics") == [("simulated", True)]
    # Wilson's interval of 2 in 4, worked by hand.
    (interval,) = query(home, "SELECT low, high FROM evaluation_metrics WHERE metric = 'deletion_precision'")
    assert interval == pytest.approx((0.15004, 0.84996), abs=1e-5)
    assert "The watch has given no verdict" in said
    assert (evaluate(home, "deletions"), len(trials)) == (said, 1)
    monkeypatch.setattr("crowdtrace.pipeline.batch.code_version", lambda: "newer")
    evaluate(home, "deletions")
    assert len(trials) == 2


def test_verdicts_are_looked_up_again_within_the_budget_and_never_in_a_backfill(home, sandbox, paper, trials):
    world, watching, away = sandbox.world, Watching(home, sandbox), sandbox.world.person("away.test")
    watching.clock = FastClock(utc_now() - timedelta(days=3))
    watching.follow(paper, away)
    erased, restored, relabelled, banned, pardoned, *_ = watching.post(paper, 8)
    lost, _ = watching.post(away, 2)
    watching.round()
    for post in (erased, restored, relabelled, lost):
        world.delete(post)
    banned.taken_down = pardoned.taken_down = True
    watching.round()
    world.restore(restored)
    world.restore(relabelled)
    relabelled.taken_down, pardoned.taken_down, away.active = True, False, False
    before = watching.deletions()

    sandbox.calls.clear()
    assert "Of 5 simulated standing verdicts looked up again, 2 still held" in evaluate(home, "deletions")
    assert dict(query(home, "SELECT post_id, outcome FROM verdict_rechecks")) == {
        erased.uri: "holds",
        banned.uri: "holds",
        restored.uri: "back",
        pardoned.uri: "back",
        relabelled.uri: "other cause",
        lost.uri: "account away",
    }
    assert metrics(home, "news") == {"verdicts_holding": 2 / 5, "verdicts_restored": 0}
    assert query(home, "SELECT requests FROM batches WHERE stage = 'evaluate'") == [(len(sandbox.calls),)]
    assert len(sandbox.calls) <= 5 * 6
    assert watching.deletions() == before

    sandbox.calls.clear()
    yesterday = utc_now().date() - timedelta(days=1)
    assert "sends no requests" in evaluate(home, "deletions", yesterday)
    watching.follow(paper, away, requests_per_day=0)
    assert "6 of 6 sampled verdicts could not be checked, as today's budget" in evaluate(home, "deletions")
    assert sandbox.calls == []

    # With nothing left by the crawl, it takes a hundredth of the watch's part.
    watching.follow(paper, away, requests_per_day=1000, watch_share=1)
    assert "verdicts could not be checked" in evaluate(home, "deletions")
    assert len(sandbox.calls) == 10
    assert "verdicts_holding" in metrics(home, "news")

    watching.follow(paper, away, top_level={"evaluation": {"verdict_sample": 1}})
    sandbox.outages.add("appview")
    assert "1 of 1 sampled verdict could not be checked" in evaluate(Home(home.path), "deletions")
    assert metrics(home, "news") == {"verdicts_restored": 0}
