"""Killed, overlapping and reordered runs give what one undisturbed run gives."""

import os
import random
import shutil
import signal
import threading
from itertools import pairwise

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts import HarvestOptions
from crowdtrace.features.posts.stages import CRAWL, HARVEST
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import audit, collect, publish
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.tables import merged_tables
from tests.processes import exit_code, start, turns_taken
from tests.simulation import (
    add_likes,
    add_post,
    calls,
    crawl,
    days_ago,
    follow,
    harvest,
    in_state,
    stored,
    truth,
)
from tests.support import planned, query

pytestmark = pytest.mark.slow

KILLED = -signal.SIGKILL
BATCH = "crowdtrace.pipeline.batch.Batch"


@pytest.mark.parametrize(
    "moment",
    [
        ("crowdtrace.features.posts.harvest_plan.plan_harvest", 1),
        ("crowdtrace.pipeline.journal.Journal.append", 2),
        ("crowdtrace.pipeline.publish.merge", 2),
        ("crowdtrace.features.posts.ranking.Backlog.save", 1),
        ("crowdtrace.pipeline.journal.Journal.append", 12),
        ("crowdtrace.pipeline.journal.Journal.write_rows", 2),
        (f"{BATCH}.finish_collecting", 2),
        (f"{BATCH}.record_audit", 2),
        ("crowdtrace.pipeline.publish._write_report", 2),
        ("crowdtrace.store.ledger.Ledger.release_claims", 2),
    ],
    ids=lambda moment: f"{moment[0].rpartition('.')[2]}-{moment[1]}",
)
def test_a_run_killed_in_any_step_ends_with_the_same_tables(home, sandbox, world, moment):
    paper = world.populate("paper.test", 25, days=20, median_likes=10, now=days_ago(2))
    follow(home, sandbox, paper)
    assert exit_code(start(home, "crawl", moment)) == KILLED
    crawl(home)
    assert stored(home) == truth(paper)
    assert query(home, "SELECT count(*) FROM post_counts") == [(25,)]
    assert query(home, "SELECT stage, state FROM batches ORDER BY created_at") == [
        ("harvest", "published"),
        ("crawl", "published"),
    ]
    assert not Batch.unfinished(home)
    asked = [(call.method, *call.query.values()) for call in sandbox.calls]
    # Only the requests that were in flight are sent again.
    assert len(asked) - len(set(asked)) <= (8 if moment[0].endswith("append") else 0)


def test_a_kill_after_page_three_of_five_costs_at_most_one_page(home, sandbox, world, paper):
    add_post(world, paper, likes=500)
    follow(home, sandbox, paper)
    harvest(home)
    calls(sandbox)
    asked_for_fourth, killed = threading.Event(), threading.Event()

    def stall(*_):
        if len(sandbox.calls) == 4:
            asked_for_fourth.set()
            killed.wait(60)

    sandbox.tamper = stall
    process = start(home, "crawl")
    assert asked_for_fourth.wait(120)
    process.kill()
    assert exit_code(process) == KILLED
    killed.set()
    crawl(home)
    assert calls(sandbox) == {"getLikes": 6, "getPosts": 1}
    crawl(home)
    assert not calls(sandbox)
    assert stored(home) == truth(paper)


def test_a_killed_run_and_its_retry_share_one_budget(home, sandbox, world, paper):
    for _ in range(30):
        add_post(world, paper, likes=1)
    follow(home, sandbox, paper)
    killed = start(home, "crawl", ("crowdtrace.pipeline.journal.Journal.append", 8), requests=20)
    assert exit_code(killed) == KILLED
    crawl(home, requests=20)
    assert 12 < calls(sandbox).total() <= 20


def test_another_command_publishes_what_a_killed_one_collected(home, sandbox, world, paper):
    add_post(world, paper, likes=500)
    follow(home, sandbox, paper)
    assert exit_code(start(home, "crawl", ("crowdtrace.pipeline.journal.Journal.append", 4))) == KILLED
    harvest(home)
    assert len(stored(home)["likes"]) == 200
    calls(sandbox)
    crawl(home, requests=50)
    assert calls(sandbox) == {"getLikes": 3, "getPosts": 1}
    assert stored(home) == truth(paper)


def test_ten_overlapping_runs_with_one_killed_keep_to_the_budget_and_the_rate(
    home, sandbox, world, paper, today
):
    for likes in range(400):
        add_post(world, paper, likes=1 + likes % 7)
    follow(home, sandbox, paper, requests_per_day=155, requests_per_second=10)
    harvest(home)
    doomed = start(home, "crawl", ("crowdtrace.pipeline.journal.Journal.append", 2), requests=40)
    # Six cannot spend the day's budget before the doomed one has had its turn, however late that comes.
    others = [start(home, "crawl", requests=20 + number) for number in range(6)]
    assert exit_code(doomed) == KILLED
    others += [start(home, "crawl", requests=30 + number) for number in range(3)]
    assert [exit_code(process) for process in others] == [0] * 9

    with Ledger(home) as ledger:
        assert ledger.spent_of_budget(today, "news") == 155
    assert 147 <= len(sandbox.calls) <= 155
    # On a busy machine requests may arrive together, but never before their turn. The harvest sent five.
    turns, arrivals = turns_taken(home), sorted(call.received_at for call in sandbox.calls[5:])
    assert len(turns) == 150
    assert min(later - earlier for earlier, later in pairwise(turns)) >= 1 / 10
    assert all(turn <= arrival for turn, arrival in zip(turns, arrivals, strict=False))
    liked = [call.query["uri"] for call in sandbox.calls if "uri" in call.query]
    assert len(liked) - len(set(liked)) <= 8
    harvest(home)
    assert len(in_state(home, "complete")) >= 140


def test_batches_published_in_any_order_give_the_same_tables(tmp_path, home, sandbox, world):
    paper = world.populate("paper.test", 12, days=4, median_likes=10, now=days_ago(2))
    follow(home, sandbox, paper)
    batch_ids = []
    for number in range(3):
        for stage in (HARVEST, CRAWL):
            [batch] = planned(home, stage, stage.options())
            collect(batch), audit(batch), publish(batch)
            batch_ids.append(batch.id)
        paper.posts[number].text = "Edited"
        paper.posts[number].image_alt = None
        add_likes(world, paper.posts[number], 120, utc_now())
        add_post(world, paper, likes=4, comments=2)

    def everything(home):
        # Which sightings of a text are kept depends on the order, but the versions do not.
        names = [f"{t.schema}.{name}" for name, t in merged_tables().items() if name != "texts"]
        return {name: query(home, f"FROM {name} ORDER BY ALL") for name in (*names, "post_versions")}

    for seed in range(3):
        shuffled = Home(tmp_path / f"shuffled-{seed}")
        shutil.copytree(home.path / "staging", shuffled.path / "staging")
        for batch_id in random.Random(seed).sample(batch_ids * 2, len(batch_ids) * 2):
            publish(Batch(shuffled, batch_id))
        assert everything(shuffled) == everything(home)


@pytest.mark.usefixtures("today")
@pytest.mark.parametrize("as_task", [False, True])
def test_a_resumed_run_obeys_a_budget_that_was_lowered_meanwhile(home, sandbox, world, paper, as_task):
    for _ in range(60):
        add_post(world, paper, likes=1)
    follow(home, sandbox, paper)
    assert exit_code(start(home, "crawl", ("crowdtrace.pipeline.journal.Journal.append", 4))) == KILLED
    follow(home, sandbox, paper, requests_per_day=25)
    if as_task:
        collect(*Batch.unfinished(Home(home.path)))
    else:
        crawl(home)
    assert 15 < len(sandbox.calls) <= 25


def test_a_batch_that_waits_hours_for_a_worker_is_kept(home, sandbox, world, paper):
    add_post(world, paper)
    follow(home, sandbox, paper)
    [waiting] = planned(home, HARVEST, HarvestOptions(), "dag/1")
    for path in (waiting.path, home.path / "staging" / "_open" / waiting.id):
        os.utime(path, (days_ago(1).timestamp(),) * 2)
    planned(home, HARVEST, HarvestOptions(), "dag/2")
    collect(Batch(home, waiting.id))
    assert waiting.seal.row_counts["posts"] == 1
