from datetime import timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts import CrawlOptions
from crowdtrace.features.posts.crawl_plan import CrawlJob
from crowdtrace.features.posts.stages import CRAWL
from crowdtrace.store.connection import writing
from tests.features.posts.crawls import coverage, foretold, harvested, large_and_small, refuse_posts
from tests.simulation import (
    NOW,
    add_likes,
    add_post,
    calls,
    crawl,
    days_ago,
    follow,
    harvest,
    in_state,
    source_on,
    stored,
    truth,
    uris,
)
from tests.support import configure, planned, query

pytestmark = pytest.mark.slow


def test_without_a_budget_it_stores_exactly_the_truth_and_a_repeat_asks_nothing(home, sandbox, world):
    accounts = [world.populate(f"{name}.test", 40, 30, 12, days_ago(2)) for name in ("a", "b")]
    follow(home, sandbox, *accounts)
    crawl(home)
    assert stored(home) == truth(*accounts)
    calls(sandbox)
    crawl(home)
    assert not calls(sandbox)
    assert stored(home) == truth(*accounts)


def test_a_zero_count_costs_no_request(home, sandbox, world, paper):
    add_post(world, paper)
    add_post(world, paper, likes=200)
    add_likes(world, add_post(world, paper, comments=3).replies[0], 1, NOW)
    harvested(home, sandbox, paper)
    crawl(home)
    assert calls(sandbox) == {"getLikes": 3, "getPostThread": 1, "getPosts": 1}


def test_replies_below_the_servers_depth_cap_are_fetched(home, sandbox, world, paper):
    parent = add_post(world, paper)
    for depth in range(25):
        parent = world.post(world.person("talker.test"), f"Depth {depth + 1}", days_ago(1), parent)
    add_likes(world, parent, 2, NOW)
    harvested(home, sandbox, paper)
    crawl(home)
    assert stored(home) == truth(paper)
    assert query(home, "SELECT count(*) FROM comments WHERE text = 'Depth ' || depth") == [(25,)]


@pytest.mark.parametrize(
    ("policy", "best"), [("likes", 1), ("comments", 2), ("chronological", 3), ("lifetime", 3)]
)
def test_the_policy_decides_which_post_comes_first(home, sandbox, world, paper, policy, best):
    shapes = [(2, 5, 2), (3, 90, 1), (4, 6, 9), (5, 1, 1)]
    posts = [add_post(world, paper, *shape) for shape in shapes]
    harvested(home, sandbox, paper)
    crawl(home, requests=2, rank_by=policy)
    assert in_state(home, "complete") == {posts[best].uri}


def test_the_random_policy_follows_its_seed(tmp_path, sandbox, world, paper):
    for _ in range(40):
        add_post(world, paper, likes=1)
    samples = []
    for number, seed in enumerate((1, 1, 2)):
        home = Home(tmp_path / str(number))
        harvested(home, sandbox, paper, rank_by="random", seed=seed)
        crawl(home, requests=10)
        samples.append(in_state(home, "complete"))
    assert samples[0] == samples[1] != samples[2]


def test_a_budget_takes_the_top_posts(home, sandbox, world, paper):
    posts = [add_post(world, paper, likes=likes, comments=1) for likes in range(60, 0, -1)]
    harvested(home, sandbox, paper)
    crawl(home, requests=30)
    assert calls(sandbox).total() == 30
    assert in_state(home, "complete") == uris(posts[:15])
    assert not in_state(home, "partial")


def test_the_harvest_before_a_crawl_comes_out_of_its_budget(home, sandbox, world, paper):
    posts = [add_post(world, paper, likes=likes) for likes in range(20, 0, -1)]
    follow(home, sandbox, paper)
    crawl(home, requests=7)
    assert calls(sandbox) == {"getProfile": 1, "getAuthorFeed": 1, "getLikes": 5}
    assert in_state(home, "complete") == uris(posts[:5])


def test_young_posts_and_those_outside_the_study_period_wait(home, sandbox, world, paper):
    posts = [add_post(world, paper, days, likes=3) for days in (0.5, 2, 20)]
    harvested(home, sandbox, paper)
    follow(home, sandbox, paper, since=days_ago(10))
    crawl(home)
    assert in_state(home, "complete") == {posts[1].uri}
    follow(home, sandbox, paper, min_age_hours=6)
    crawl(home)
    assert in_state(home, "complete") == uris(posts)


def test_accounts_rise_evenly(home, sandbox, world):
    large, small = large_and_small(world)
    harvested(home, sandbox, large, small)
    crawl(home, requests=10)
    assert coverage(home) == {large.did: 0.25, small.did: 0.25}


def test_accounts_of_different_sources_rise_evenly(home, sandbox, world):
    large, small = large_and_small(world)
    configure(home, sources=[source_on(sandbox, large), source_on(sandbox, small, name="more")])
    harvest(home)
    crawl(home, requests=10)
    assert coverage(home) == {large.did: 0.25, small.did: 0.25}


def test_pooled_accounts_share_one_ranking(home, sandbox, world):
    large, small = large_and_small(world)
    harvested(home, sandbox, large, small)
    crawl(home, requests=10, pool_accounts=True)
    assert coverage(home) == {large.did: 0.5, small.did: 0}


def test_it_stops_at_each_accounts_coverage_target(home, sandbox, world):
    large, small = large_and_small(world)
    harvested(home, sandbox, large, small)
    crawl(home, coverage="38%")
    assert coverage(home) == {large.did: 0.4, small.did: 0.4}
    assert calls(sandbox) == {"getLikes": 16, "getPosts": 1}


def test_it_stops_at_the_deadline(home, sandbox, world, paper):
    add_post(world, paper, likes=1), add_post(world, paper, likes=2)
    harvested(home, sandbox, paper)
    follow(home, sandbox, paper, requests_per_second=1 / 600)
    assert "the deadline has come" in crawl(home, minutes=5)
    assert calls(sandbox).total() == 1


@pytest.mark.usefixtures("today")
def test_the_days_budget_caps_all_runs_together(home, sandbox, world, paper, caplog):
    for _ in range(20):
        add_post(world, paper, likes=1)
    follow(home, sandbox, paper, requests_per_day=9)
    for _ in range(3):
        crawl(home, requests=6)
    assert calls(sandbox).total() == 9
    assert "today's budget of 9 requests is spent" in caplog.text


def test_a_retry_counts_against_the_budget_and_leaves_a_partial_post(home, sandbox, world, paper):
    post = add_post(world, paper, likes=450)
    harvested(home, sandbox, paper)

    def fail_once(_, answer):
        answer.status = 503 if len(sandbox.calls) == 2 else answer.status

    sandbox.tamper = fail_once
    crawl(home, requests=5)
    assert calls(sandbox).total() == 5
    assert in_state(home, "partial") == {post.uri}
    assert len(stored(home)["likes"]) == 400
    sandbox.tamper = lambda *_: None
    crawl(home, requests=5)
    assert calls(sandbox) == {"getLikes": 1, "getPosts": 1}
    assert stored(home) == truth(paper)


def test_a_post_that_does_not_fit_what_is_left_is_passed_over(home, sandbox, world, paper):
    first, second, third = (add_post(world, paper, likes=likes) for likes in (300, 290, 150))
    harvested(home, sandbox, paper)
    crawl(home, requests=5)
    assert in_state(home, "complete") == uris([first, third])
    assert in_state(home, "uncrawled") == {second.uri}


def test_a_post_too_large_for_any_run_is_finished_over_several(home, sandbox, world, paper):
    post = add_post(world, paper, likes=750, comments=2)
    harvested(home, sandbox, paper)
    for _ in range(2):
        crawl(home, requests=3)
        assert in_state(home, "partial") == {post.uri}
    crawl(home, requests=3)
    assert calls(sandbox).total() == 9
    assert stored(home) == truth(paper)


def test_a_post_that_went_after_the_harvest_is_marked_and_not_asked_again(home, sandbox, world, paper):
    gone, kept = add_post(world, paper, likes=9, comments=1), add_post(world, paper, likes=2)
    harvested(home, sandbox, paper)
    world.delete(gone)
    crawl(home)
    crawl(home)
    assert calls(sandbox) == {"getPostThread": 1, "getLikes": 1, "getPosts": 1}
    assert (in_state(home, "unavailable"), in_state(home, "complete")) == ({gone.uri}, {kept.uri})


def test_a_refused_post_stays_partial_and_the_rest_publishes(home, sandbox, world, paper):
    refused, _ = add_post(world, paper, likes=9), add_post(world, paper, likes=2)
    harvested(home, sandbox, paper)
    refuse_posts(sandbox, [refused])
    crawl(home)
    assert in_state(home, "partial") == {refused.uri}
    sandbox.tamper = lambda *_: None
    crawl(home)
    assert stored(home) == truth(paper)


def test_a_server_that_lists_far_less_than_it_advertises_is_held(home, sandbox, world, paper):
    for _ in range(4):
        add_post(world, paper, likes=50)
    harvested(home, sandbox, paper)
    sandbox.tamper = lambda _, answer: answer.body.update(likes=answer.body["likes"][:5])
    with pytest.raises(CrowdtraceError, match=r"10%, expected at least 50% \(fetched_share\)"):
        crawl(home)
    assert not stored(home)["likes"]


def test_an_account_that_opts_out_later_is_no_longer_crawled(home, sandbox, world, paper):
    add_post(world, paper, likes=3)
    other = world.person("other.test")
    harvested(home, sandbox, paper, other)
    paper.opted_out = True
    harvested(home, sandbox, paper, other)
    crawl(home)
    assert not calls(sandbox)


def test_counts_from_before_a_period_had_settled_are_read_again(home, sandbox, world, paper):
    post = add_post(world, paper, days=10)
    harvested(home, sandbox, paper, until=days_ago(9.9))
    with writing(home) as con:
        con.execute("UPDATE internal.feed_walks SET started_at = ?", [days_ago(9.8)])
    add_likes(world, post, 5, days_ago(9))
    crawl(home)
    assert stored(home) == truth(paper)


def test_posts_that_always_fail_do_not_hold_back_the_rest(home, sandbox, world, paper):
    refuse_posts(sandbox, [add_post(world, paper, likes=50) for _ in range(3)])
    good = [add_post(world, paper, likes=5) for _ in range(40)]
    follow(home, sandbox, paper)
    # The order of the replies decides whether the first run sees three failures in a row, and stops early.
    crawl(home), crawl(home)
    assert in_state(home, "complete") == uris(good)
    assert "Crawled 0 posts in full, 3 partial" in crawl(home)


def test_a_run_that_gets_nothing_fails_unless_it_only_tried_known_failures(home, sandbox, world, paper):
    refuse_posts(sandbox, [add_post(world, paper, likes=50)])
    follow(home, sandbox, paper)
    with pytest.raises(CrowdtraceError, match="Nothing could be collected"):
        crawl(home)
    assert "1 partial" in crawl(home)
    assert (
        query(home, "SELECT passed FROM quality_results WHERE check_name = 'posts_failed'") == [(False,)] * 2
    )


def test_posts_in_a_held_batch_are_not_reported_as_covered(home, sandbox, world, paper):
    add_post(world, paper, likes=100)
    harvested(home, sandbox, paper)
    sandbox.tamper = lambda _, answer: answer.body.update(likes=[])
    with pytest.raises(CrowdtraceError, match="is held"):
        crawl(home)
    assert "to a held batch. Coverage of the harvested posts is 0.0%" in crawl(home)
    assert "until you release or reject it" in foretold(home)


def test_sources_share_a_deadline(home, sandbox, world):
    large, small = large_and_small(world)
    sources = [source_on(sandbox, large), source_on(sandbox, small, name="more")]
    configure(home, sources=sources)
    harvest(home)
    started_at = utc_now()
    [first, _] = planned(home, CRAWL, CrawlOptions(minutes=60), started_at=started_at)
    job = CrawlJob.model_validate(first.manifest.job)
    assert job.as_of_now(home, 1).run.deadline == started_at + timedelta(minutes=60)
    assert 30 <= job.as_of_now(home, 0.5).run.options.minutes < 35
