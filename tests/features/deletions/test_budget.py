"""How the watch spends its requests, and what it does with images and alerts."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.deletions import WatchOptions, schedule
from crowdtrace.features.deletions.stages import WATCH
from crowdtrace.pipeline.journal import Journal
from crowdtrace.sandbox.server import picture
from crowdtrace.store.ledger import Allowance, Ledger
from tests.alerts.receivers import Webhook
from tests.simulation import add_post, crawl, harvest
from tests.support import cli, finish, planned, query

pytestmark = pytest.mark.slow


@given(st.lists(st.tuples(st.floats(0, 1e4), st.integers(1, 3)), min_size=1, max_size=50), st.floats(1, 5000))
def test_intervals_spend_the_budget_favour_risk_and_starve_nobody(accounts, per_hour):
    risk, costs = np.array(accounts, dtype=float).T
    by_risk, even = (schedule.intervals(order, risk, costs, per_hour) for order in ("risk", "round_robin"))
    for interval in (by_risk, even):
        assert (costs * 3600 / interval).sum() == pytest.approx(per_hour)
    assert len(set(even)) == 1
    assert (np.diff(by_risk[np.argsort(risk)]) <= 1e-6).all()
    assert by_risk.max() <= even[0] / schedule.FLOOR * costs.max() / costs.min() * (1 + 1e-9)


def scheduled_round(watch, number):
    watch.clock.advance(timedelta(minutes=5))
    for batch in planned(watch.home, WATCH, WatchOptions(), f"dag/{number}", started_at=watch.now()):
        with suppress(CrowdtraceError):
            finish(batch, watch.clock)


@pytest.mark.parametrize("order", ["risk", "round_robin"])
def test_scheduled_rounds_spread_the_hours_budget(watch, sandbox, world, order):
    busy, *quiet = accounts = [world.person(f"a{number}.test") for number in range(8)]
    watch.post(busy, 90)
    watch.follow(*accounts, poll_by=order)
    watch.round()
    watch.follow(*accounts, poll_by=order, watch_requests_per_hour=24)
    now = watch.now()
    watch.clock.advance(now.replace(minute=55, second=10) + timedelta(hours=1) - now)
    sandbox.calls.clear()
    for number in range(12):
        scheduled_round(watch, number)
        assert len(sandbox.calls) == 2 * (number + 1)
    polls = Counter(call.query["actor"] for call in sandbox.calls)
    assert min(polls[account.did] for account in quiet) >= 1
    assert polls[busy.did] > 5 if order == "risk" else set(polls.values()) == {3}


def test_a_round_soon_after_another_polls_only_if_told_to(watch, sandbox, paper):
    watch.follow(paper)
    watch.round()
    assert (watch.round(after_minutes=1, poll_all=False), sandbox.calls) == ("", [])
    assert "Polled 1 of 1 account" in watch.round(after_minutes=0)


def test_a_crawl_cannot_spend_the_watchs_part_of_the_day_nor_the_watch_more(watch, sandbox, world, paper):
    for _ in range(30):
        add_post(world, paper, likes=1)
    watch.follow(paper, requests_per_day=10, watch_share=0.3)
    crawl(watch.home)
    assert len(sandbox.calls) == 7
    for expected in (1, 1, 1, 0):
        watch.round(after_minutes=0)
        assert len(sandbox.calls) == expected


def test_the_watch_goes_before_a_crawl_at_the_host(home):
    with Ledger(home) as ledger:
        crawling, watching = (Allowance(ledger, name, "s", name, uses_reserve=name == "w") for name in "cw")
        turns = ""
        for tick in range(160):
            for allowance in (crawling, watching) if 30 <= tick < 100 else (crawling,):
                turns += "" if allowance.admit("host", tick / 16, 1) else allowance.batch_id
    assert turns == "ccwwwwwccc"


def test_a_round_that_dies_loses_no_suspect(watch, world, paper, monkeypatch):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    world.delete(post)
    append = Journal.append

    def die_after_the_poll(journal, entry):
        append(journal, entry)
        if "timelines" in entry.rows:
            raise MemoryError

    with monkeypatch.context() as patched:
        patched.setattr(Journal, "append", die_after_the_poll)
        with pytest.raises(MemoryError):
            watch.round()
    watch.round()
    assert set(watch.deletions()) == {post.uri}


def test_images_are_kept_at_first_sight_within_the_cap(watch, sandbox, world, paper):
    kept, large, late = watch.post(paper, 3)
    for post in (kept, large, late):
        post.image_alt = "A picture"

    def spoil(call, answer):
        if large.uri[-13:] in call.method:
            answer.body = bytes(2**20 + 1)
        elif late.uri[-13:] in call.method:
            answer.status = 503

    sandbox.tamper = spoil
    watch.follow(paper, save_images=True, max_image_mb=1)
    watch.round()
    states = "SELECT post_id, state FROM saved_images"
    assert dict(query(watch.home, states)) == {kept.uri: "saved", large.uri: "skipped", late.uri: "failed"}
    sandbox.tamper = lambda *_: None
    world.delete(kept)
    watch.round(after_minutes=61)
    assert dict(query(watch.home, states)) == {kept.uri: "saved", large.uri: "skipped", late.uri: "saved"}
    [(file,)] = query(watch.home, "SELECT file FROM saved_images JOIN deletions USING (post_id)")
    assert (watch.home.path / file).read_bytes() == picture(f"/images/{kept.uri[-13:]}.png")


def test_a_deletion_and_a_hold_each_alert_once_and_a_failed_delivery_blocks_nothing(
    watch, world, paper, monkeypatch
):
    posts = watch.post(paper, 40)
    with Webhook() as hook:
        monkeypatch.setenv("HOOK_URL", hook.url)
        watch.follow(paper, top_level={"alerts": [{"name": "desk", "url_env": "HOOK_URL"}]})
        watch.round()
        world.delete(posts[0])
        hook.status = 500
        watch.round()
        assert set(watch.deletions()) == {posts[0].uri}
        hook.status = 200
        hook.payloads.clear()
        watch.round()
        for post in posts[1:30]:
            world.delete(post)
        with pytest.raises(CrowdtraceError, match="is held"):
            watch.round()
        watch.round()
    assert hook.posts() == [[posts[0].uri], []]
    assert [len(payload["held"]) for payload in hook.payloads] == [0, 1]


def test_the_command(watch, world, paper):
    post = add_post(world, paper)
    assert "No source is watched" in cli(watch.home, "watch").stderr
    watch.follow(accounts=["paper.test", paper.did, "nobody.test"])
    assert "nobody.test: there is no such account" in cli(watch.home, "watch").stderr
    world.delete(post)
    assert "1 deletion (1 author), of paper.test" in cli(watch.home, "watch", "--all").stdout


def test_the_smallest_budget_still_settles_every_suspect_and_polls(watch, world):
    accounts = [world.person(f"a{number}.test") for number in range(3)]
    posts = [watch.post(account, 2)[0] for account in accounts]
    watch.follow(*accounts)
    watch.round()
    watch.follow(*accounts, watch_requests_per_hour=8)
    for post in posts:
        world.delete(post)
    for _ in range(4):
        watch.round(after_minutes=60, poll_all=False)
        assert len(watch.sandbox.calls) <= 8
    assert set(watch.deletions()) == {post.uri for post in posts}


def test_a_small_daily_budget_adds_up_to_polls(watch, sandbox, paper):
    watch.post(paper, 150)
    watch.follow(paper)
    watch.round()
    watch.follow(paper, requests_per_day=24)
    now = watch.now()
    watch.clock.advance(now.replace(hour=0, minute=0) + timedelta(days=1) - now)
    sandbox.calls.clear()
    for number in range(6):
        watch.clock.advance(timedelta(minutes=115))
        scheduled_round(watch, number)
    assert 6 <= len(sandbox.calls) <= 8


def test_spare_budget_goes_to_rechecks_but_not_to_the_same_posts_again(watch, sandbox, world, paper):
    for day in range(400):
        add_post(world, paper, days=500 - day)
    watch.follow(paper, recheck_share=0.1)
    harvest(watch.home)
    watch.clock.advance(timedelta(hours=7))
    for number, expected in enumerate((200, 0)):
        sandbox.calls.clear()
        scheduled_round(watch, number)
        assert len(watch.looked_up()) == expected


def test_one_round_of_a_source_runs_at_a_time(watch, sandbox, paper, caplog):
    watch.follow(paper)
    planned(watch.home, WATCH, WatchOptions(), "dag/1", started_at=watch.now())
    assert (watch.round(), sandbox.calls) == ("", [])
    assert "another round is under way" in caplog.text
