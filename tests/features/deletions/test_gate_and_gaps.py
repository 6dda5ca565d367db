"""Holding implausible verdicts, and recording when an account was not watched."""

from datetime import timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import decide
from tests.simulation import add_post, harvest, uris
from tests.support import query

pytestmark = pytest.mark.slow


def held(home):
    return [Batch(home, row[0]) for row in query(home, "SELECT batch_id FROM batches WHERE state = 'held'")]


@pytest.fixture
def purged(watch, world, paper):
    """Thirty of one account's forty posts are deleted or hidden, and one of another's is deleted."""
    other = world.person("other.test")
    posts, ordinary = watch.post(paper, 40)[:30], watch.post(other, 5)[0]
    watch.follow(paper, other)
    watch.round()
    for post in posts[:15]:
        post.hidden = True
    for post in (*posts[15:], ordinary):
        world.delete(post)
    with pytest.raises(CrowdtraceError, match=r"75%, expected at most 20% \(deleted_share\)"):
        watch.round()
    return posts, ordinary


def test_a_purge_is_held_once_while_polling_goes_on_and_is_then_released(watch, world, paper, purged):
    posts, ordinary = purged
    for _ in range(3):
        [new] = watch.post(paper)
        watch.round()
        assert query(watch.home, "SELECT count(*) FROM posts WHERE post_id = ?", [new.uri]) == [(1,)]
        assert set(watch.deletions()) == {ordinary.uri}
        assert watch.suspects() == dict.fromkeys(uris(posts), "held")
    world.delete(new)
    watch.round()
    assert set(watch.deletions()) == {ordinary.uri, new.uri}
    [batch] = held(watch.home)
    decide(batch, "released", "tester", "A real purge")
    assert set(watch.deletions()) == uris([*posts[15:], ordinary, new])
    watch.round()
    assert set(watch.deletions()) == uris([*posts, ordinary, new])
    assert (held(watch.home), watch.suspects()) == ([], {})


def test_rejected_verdicts_do_not_come_back(watch, purged):
    posts, ordinary = purged
    decide(held(watch.home)[0], "rejected", "tester", "A fault of the server")
    watch.round(), watch.round()
    assert (set(watch.deletions()), held(watch.home)) == ({ordinary.uri}, [])
    assert watch.suspects() == dict.fromkeys(uris(posts), "rejected")


def test_a_post_that_returns_during_a_hold_is_released_as_restored(watch, world, purged):
    posts, _ = purged
    world.restore(posts[-1])
    watch.round()
    decide(held(watch.home)[0], "released", "tester", "A real purge")
    assert query(watch.home, "SELECT post_id FROM deletions WHERE restored_at IS NOT NULL") == [
        (posts[-1].uri,)
    ]


def test_a_purge_cannot_pass_in_slices(watch, world, paper):
    posts = watch.post(paper, 60)
    watch.follow(paper, watch_requests_per_hour=12)
    watch.round()
    for post in posts[:40]:
        world.delete(post)
    for _ in range(3):
        watch.round_that_may_fail(after_minutes=60, poll_all=False)
        assert 0 < len(watch.sandbox.calls) <= 12
    assert (watch.deletions(), len(held(watch.home))) == ({}, 1)


def test_garbled_posts_hold_back_nothing_and_are_no_deletions(watch, world, paper):
    posts = watch.post(paper, 30)
    watch.follow(paper)
    watch.round()
    for post in posts[1:]:
        post.garbled = True
    world.delete(posts[0])
    watch.post(paper)
    watch.round()
    assert set(watch.deletions()) == {posts[0].uri}
    assert query(watch.home, "SELECT count(*) FROM posts") == [(31,)]


def test_an_outage_is_a_gap_that_the_interval_spans(watch, sandbox, world, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    began = watch.now()
    sandbox.outages = {"appview"}
    for hour in range(3):
        with pytest.raises(CrowdtraceError, match="HTTP 503"):
            watch.round(after_minutes=100)
        if not hour:
            world.delete(post)
            [unseen] = watch.post(paper)
    assert query(watch.home, "SELECT ended_at FROM watch_gaps") == [(None,)]
    failed = "SELECT DISTINCT check_name FROM quality_results WHERE NOT passed"
    assert sorted(query(watch.home, failed)) == [("nothing_collected",), ("watch_freshness",)]
    ended, sandbox.outages = watch.now(), set()
    watch.round()
    [(gap_start, gap_end, reason)] = query(watch.home, "SELECT started_at, ended_at, reason FROM watch_gaps")
    [interval] = query(watch.home, "SELECT last_seen_at, first_missing_at FROM deletions")
    for start, end in ((gap_start, gap_end), interval):
        assert began - timedelta(minutes=1) < start < began
        assert ended < end < ended + timedelta(minutes=6)
    assert "HTTP 503" in reason
    [seen] = watch.post(paper)
    watch.round()
    denominator = "SELECT post_id FROM watched_posts WHERE created_while_watched"
    assert query(watch.home, denominator) == [(seen.uri,)] != [(unseen.uri,)]


def test_time_without_rounds_is_a_gap(watch, paper):
    watch.follow(paper)
    watch.round(), watch.round(after_minutes=55)
    assert query(watch.home, "FROM watch_gaps") == []
    watch.round(after_minutes=600)
    [(hours, reason)] = query(
        watch.home, "SELECT round(epoch(ended_at - started_at) / 3600), reason FROM watch_gaps"
    )
    assert (hours, "not running" in reason) == (10, True)
    assert query(watch.home, "SELECT check_name FROM quality_results WHERE NOT passed") == [
        ("watch_freshness",)
    ]


def test_a_later_label_overrules_a_rejection(watch, purged):
    posts, ordinary = purged
    watch.round()
    decide(held(watch.home)[0], "rejected", "tester", "A fault of the server")
    posts[0].taken_down = True
    watch.round()
    assert set(watch.deletions()) == uris([posts[0], ordinary])


def test_a_purge_that_rechecks_find_in_parts_is_held(watch, world, paper):
    posts = [add_post(world, paper, days=400 - day) for day in range(330)]
    watch.follow(paper)
    harvest(watch.home)
    watch.round()
    for post in posts[:130]:
        post.taken_down = True
    watch.follow(paper, recheck_share=0.01, watch_requests_per_hour=150)
    for _ in range(4):
        watch.round_that_may_fail(after_minutes=420, poll_all=False)
    assert len(held(watch.home)) == 1
    assert len(watch.deletions()) <= 25
