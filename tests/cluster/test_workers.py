"""A batch's way to a worker and back, with a folder for the staging area and no Postgres."""

import json

import pytest

from crowdtrace.cluster.deployment import Cluster
from crowdtrace.core.deployment import LEDGER, STAGING, Deployment
from crowdtrace.core.errors import BatchHeldError
from crowdtrace.core.home import Home
from crowdtrace.features.posts import HarvestOptions
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.stage import stage_named
from crowdtrace.pipeline.workers import checkout, hand_out
from tests.simulation import add_post, follow
from tests.support import planned, query

SUITE = {
    "name": "popular",
    "expectations": [
        {"type": "expect_column_values_to_be_between", "kwargs": {"column": "like_count", "min_value": 5}}
    ],
}


def test_a_worker_collects_and_audits_a_copy_with_the_users_suites(
    home, tmp_path, monkeypatch, sandbox, world, paper
):
    def on(path):
        monkeypatch.setenv("CROWDTRACE_HOME", str(path))
        return Home(path)

    for method in ("lock", "open_ledger"):
        monkeypatch.setattr(Cluster, method, getattr(Deployment, method))
    monkeypatch.setenv(STAGING, str(tmp_path / "staging"))
    monkeypatch.setenv(LEDGER, "postgresql://unused")
    add_post(world, paper, likes=1)
    follow(home, sandbox, paper)
    (home.folder("expectations") / "posts.json").write_text(json.dumps(SUITE))
    [batch] = planned(on(home.path), stage_named("harvest"), HarvestOptions())
    hand_out(batch.home, [batch.id])

    for step in (runner.collect, runner.audit):
        with checkout(on(tmp_path / step.__name__), batch.id) as copy:
            step(copy)
    assert batch.has_begun()
    assert batch.seal is None

    with pytest.raises(BatchHeldError, match="like_count"):
        runner.publish(batch)
    runner.decide(batch, "released", "Ana", "Few likes are fine.")
    assert query(on(home.path), "SELECT count(*) FROM posts") == [(1,)]
    with checkout(on(tmp_path / "late"), batch.id) as copy:
        assert copy is None
