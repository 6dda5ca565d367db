"""Runs under a clock that is weeks off, and the runs after them."""

import os
import sys
import time
from dataclasses import dataclass
from datetime import timedelta

import pytest

from crowdtrace.core.time import utc_now
from tests.faults.runs import Run, command
from tests.simulation import add_likes, add_post, follow, source_on, stored, truth
from tests.support import configure, query

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class WrongClock:
    days: float
    work: object

    def __call__(self, home, notes):
        began_at, seconds, real_now, real_time = time.time(), self.days * 86400, utc_now, time.time
        time.time = lambda: real_time() + seconds
        for module in list(sys.modules.values()):
            if module.__name__.startswith("crowdtrace") and vars(module).get("utc_now") is real_now:
                module.utc_now = lambda: real_now() + timedelta(seconds=seconds)
        self.work(home, notes)
        for file in home.rglob("*"):
            if (written_at := file.stat().st_mtime) >= began_at:
                os.utime(file, (written_at + seconds,) * 2)


def run(home, *arguments, days=0):
    work = command(*arguments)
    return Run(home, WrongClock(days, work) if days else work).wait()


def test_harvests_and_crawls_recover_from_a_fast_clock(home, sandbox, world, paper, today):
    old = add_post(world, paper, days=3, likes=1)
    follow(home, sandbox, paper, requests_per_day=100)
    assert run(home, "harvest").exit_code == 0
    assert run(home, "crawl", days=30).exit_code == 0
    add_likes(world, old, 59, utc_now())
    old.text = "60 likes"
    add_post(world, paper, days=2, likes=2)

    after = run(home, "harvest")
    assert after.exit_code == 0, after.said
    assert "the clock was fast" in after.said
    assert stored(home)["posts"] == truth(paper)["posts"]
    assert query(home, "SELECT count(*) FROM batches WHERE note LIKE '%clock was fast%'") == [(2,)]
    for table in ("posts", "post_counts", "likes", "accounts"):
        assert query(home, f"SELECT count(*) FROM {table} WHERE observed_at > now()") == [(0,)]

    follow(home, sandbox, paper, requests_per_day=len(sandbox.calls))
    assert "is spent" in run(home, "harvest").said
    follow(home, sandbox, paper)
    assert "clock" not in run(home, "crawl").said
    assert stored(home) == truth(paper)


def test_the_watch_recovers_from_a_fast_clock(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=days) for days in (3, 2, 1)]
    configure(home, sources=[source_on(sandbox, paper, watch=True)], allow_private_addresses=True)
    for days in (0, 30):
        assert run(home, "watch", "--all", days=days).exit_code == 0
    world.delete(posts[1])
    for _ in range(2):
        after = run(home, "watch", "--all")
        assert after.exit_code == 0, after.said
    found = "SELECT post_id, last_seen_at <= first_missing_at AND first_missing_at <= now() FROM deletions"
    assert query(home, found) == [(posts[1].uri, True)]
    assert query(home, "SELECT polled_at <= now() FROM watched_accounts") == [(True,)]


def test_a_slow_clock_is_named_and_changes_nothing(home, sandbox, world, paper):
    add_post(world, paper)
    follow(home, sandbox, paper)
    assert run(home, "harvest").exit_code == 0
    before = query(home, "FROM posts")
    refused = run(home, "harvest", days=-30)
    assert refused.exit_code == 1
    assert "If the clock is slow, set it right" in refused.said
    assert query(home, "FROM posts") == before


@pytest.mark.faults
def test_a_clock_that_was_fast_for_long_is_corrected_on_request(home, sandbox, world, paper):
    add_post(world, paper)
    follow(home, sandbox, paper)
    for days in (0, 30, 60):
        assert run(home, "harvest", days=days).exit_code == 0
    assert "maintain --trust-clock" in run(home, "harvest").said
    assert run(home, "maintain", "--trust-clock").exit_code == 0
    assert run(home, "harvest").exit_code == 0
    counts = "SELECT count(DISTINCT observed_at) FROM post_counts WHERE observed_at <= now()"
    assert query(home, counts) == query(home, "SELECT count(*) FROM post_counts")
