import signal
from datetime import timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.audit_interval import judge, samples, simulated_account
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts import CrawlOptions
from crowdtrace.features.posts.audit_sample import before_audit
from crowdtrace.store.connection import writing
from crowdtrace.store.ledger import Allowance
from tests.features.evaluation.nights import evaluate, metrics
from tests.features.posts.crawls import foretold, harvested, refuse_posts
from tests.processes import exit_code, start
from tests.simulation import (
    add_likes,
    add_post,
    calls,
    crawl,
    days_ago,
    harvest,
    in_state,
    source_on,
    stored,
    truth,
    uris,
)
from tests.support import cli, configure, query

pytestmark = pytest.mark.slow


def sample(home, state="drawn"):
    return dict(
        query(home, "SELECT post_id, inclusion_probability FROM audit_sample WHERE state = ?", [state])
    )


def graded(world, author, posts=100):
    """Each costs two requests, and the first has the most likes."""
    return [add_post(world, author, likes=likes, comments=1) for likes in range(posts, 0, -1)]


def threads_read(home):
    return {row[0] for row in query(home, "SELECT post_id FROM comments")}


@pytest.mark.parametrize(("tail", "requests"), [(2.0, 120), (1.5, 400)])
def test_the_interval_holds_the_total_of_heavy_tailed_counts(tail, requests):
    figures = judge(tail, requests, trials=300)
    assert figures["estimated"] > 0.9
    for name, widest in (("comments", 0.35), ("comment_likes", 1.2)):
        assert figures[f"{name} held"] >= 0.92
        assert abs(figures[f"{name} bias"]) < 0.04
        assert figures[f"{name} width"] < widest


def test_the_stated_probabilities_hold_over_several_runs_for_ranked_quiet_and_new_posts():
    account = simulated_account(tail=2)
    drawn = samples(account, audit_requests=300, trials=200)
    weights = np.mean([(one["state"] == "drawn") / one["inclusion_probability"] for one in drawn], axis=0)
    for column in ("requests", "likes", "post_id"):
        for part in np.array_split(weights[account[column].arg_sort()], 4):
            assert part.mean() == pytest.approx(1, abs=0.05)


def test_the_budget_is_split_and_later_runs_extend_the_same_sample(home, sandbox, world, paper):
    posts = graded(world, paper)
    harvested(home, sandbox, paper)
    assert "the audit sample takes about 10." in foretold(home, requests=40, audit_share=0.25)
    said = cli(home, "crawl", "--requests", 40, "--audit-share", "25%").stdout
    first = sample(home)
    assert calls(sandbox) == {"getPostThread": 15 + 10, "getLikes": 15}
    assert in_state(home, "complete") == uris(posts[:15])
    assert threads_read(home) == uris(posts[:15]) | set(first)
    assert not first.keys() <= uris(posts[:40])
    assert "15 posts in full, 10 read for the audit" in said
    assert f"holds {len(first)} of 100 posts" in said
    assert f"Coverage of the harvested posts is {(sum(range(86, 101)) + 25) / 5150:.1%}" in said
    crawl(home, requests=40, audit_share=0.25)
    second, complete = sample(home), in_state(home, "complete")
    assert calls(sandbox).total() == 40
    # What the audit began does not jump the queue.
    assert len(complete - uris(posts[: len(complete)])) <= 1
    assert first.keys() < second.keys() <= threads_read(home)
    assert all(second[uri] > first[uri] for uri in first)


@pytest.mark.parametrize("policy", ["likes", "network"])
def test_no_request_is_wasted_and_the_end_is_the_truth(home, sandbox, world, policy):
    paper = world.populate("paper.test", 40, 30, 25, days_ago(2))
    harvested(home, sandbox, paper, audit_share=0.9, rank_by=policy)
    crawl(home, requests=70)
    # The audit needs less than its share, and the ranking gets the rest.
    assert len(sandbox.calls) == 70
    assert set(sample(home).values()) == {1}
    crawl(home)
    asked = [(call.method, *call.query.values()) for call in sandbox.calls]
    assert len(asked) == len(set(asked))
    assert stored(home) == truth(paper)
    assert not in_state(home, "partial")


def test_the_draw_does_not_depend_on_the_ranking_and_follows_the_seed(home, sandbox, world, paper):
    graded(world, paper)
    harvested(home, sandbox, paper, audit_share=0.5)
    drawn = []
    for policy, seed in (("likes", 0), ("random", 0), ("likes", 1)):
        with writing(home) as con:
            con.execute("DELETE FROM internal.listings")
        configure(home, sources=[source_on(sandbox, paper, audit_share=0.5, rank_by=policy, seed=seed)])
        crawl(home, requests=20)
        drawn.append(set(sample(home)))
    small, large = sorted(drawn[:2], key=len)
    assert len(small) >= 10
    assert small <= large
    assert len(drawn[2] & large) < len(small) / 2


@pytest.mark.usefixtures("today")
def test_sources_and_a_killed_run_keep_to_the_budgets(home, sandbox, world):
    one, other = world.person("one.test"), world.person("other.test")
    graded(world, one, 60), graded(world, other, 60)
    capped = source_on(sandbox, one, audit_share=0.3, requests_per_day=12)
    configure(home, sources=[capped, source_on(sandbox, other, name="more", audit_share=0.3)])
    harvest(home)
    calls(sandbox)
    killed = start(home, "crawl", ("crowdtrace.pipeline.journal.Journal.append", 3), requests=40)
    assert exit_code(killed) == -signal.SIGKILL
    crawl(home, requests=40)
    asked = [world.posts[call.query["uri"]].author for call in sandbox.calls]
    assert asked.count(one) <= 10
    assert 30 <= len(asked) <= 40
    assert sample(home).keys() <= threads_read(home)
    assert {world.posts[uri].author.did for uri in sample(home)} == {one.did, other.did}


def test_without_a_budget_it_is_a_share_of_what_the_target_took(home, sandbox, world, paper):
    graded(world, paper)
    harvested(home, sandbox, paper)
    crawl(home, coverage=0.5, audit_share=0.25)
    # The best 30 posts hold half of the interactions.
    assert calls(sandbox) == {"getPostThread": 30 + 20, "getLikes": 30}
    crawl(home, coverage=0.5)
    assert not calls(sandbox)


def test_the_ranking_leaves_the_audit_its_part_of_every_cap_and_of_the_time():
    now = utc_now()
    whole = Allowance(None, "batch", "news", "run", 5, 100, 300, now + timedelta(days=10))
    part = before_audit(whole, kept=10, share=0.1)
    assert (part.batch_requests, part.run_requests, part.requests_per_day) == (0, 90, 290)
    assert (part.deadline - now) / timedelta(days=1) == pytest.approx(9, abs=0.01)
    assert before_audit(whole, kept=0, share=0) == whole


def test_a_draw_that_fails_is_recorded_and_tried_again_after_a_week(home, sandbox, world, paper):
    graded(world, paper)
    refused = add_post(world, paper, days=1.5, likes=90, comments=900)
    harvested(home, sandbox, paper, rank_by="chronological", audit_share=0.5)
    refuse_posts(sandbox, [refused])
    crawl(home, requests=20)
    assert sample(home, "failed").keys() == {refused.uri}
    assert len(sample(home)) >= 8
    assert query(home, "SELECT count(problem) FROM post_crawls") == [(1,)]
    assert "could not be read" in evaluate(home, "audit")
    sandbox.tamper = lambda *_: None
    crawl(home, requests=10)
    assert sample(home, "failed")
    with writing(home) as con:
        con.execute("UPDATE internal.listings SET observed_at = ? WHERE state = 'open'", [days_ago(8)])
    crawl(home, requests=10)
    assert refused.uri in sample(home)


def test_the_study_estimates_the_totals_and_is_exact_once_all_is_read(home, sandbox, world, paper):
    assert "give its source an `audit_share`" in evaluate(home, "audit")
    for number in range(400):
        post = add_post(world, paper, days=2 + number % 2 * 10, likes=1 + number % 9, comments=1 + number % 3)
        for _ in range(number % 5):
            world.post(world.person("talker.test"), "A reply", post.created_at, post.replies[0])
        add_likes(world, post.replies[0], number % 7 * (number % 2), post.created_at)
    harvested(home, sandbox, paper, audit_share=0.9, seed=1)
    crawl(home, requests=20)
    assert "An estimate needs 100 posts" in evaluate(home, "audit")
    crawl(home, requests=260)
    assert "simulated account, the crawl holds about" in evaluate(home, "audit")
    estimates = query(home, "SELECT metric, low, high FROM evaluation_metrics WHERE low < high")
    [(held,)] = query(home, "SELECT (SELECT count(*) FROM likes) + (SELECT count(*) FROM comments)")
    [(shown,)] = query(home, "SELECT value FROM evaluation_metrics WHERE metric = 'estimated_interactions'")
    assert metrics(home, f"bluesky/{paper.did}")["estimated_share_crawled"] == pytest.approx(held / shown)
    earlier = (utc_now() - timedelta(5)).date()
    evaluate(home, "audit", earlier)
    counted = "SELECT value FROM evaluation_metrics WHERE night = ? AND metric = 'audit_posts'"
    assert query(home, counted, [earlier]) == [(200,)]
    crawl(home, requests=400)
    threads = [comment for post in paper.posts for comment in post.thread()]
    real = {
        "estimated_comments": len(threads),
        "estimated_comment_likes": sum(len(c.likes) for c in threads),
    }
    real["estimated_interactions"] = sum(real.values()) + sum(len(post.likes) for post in paper.posts)
    then = {**real, "estimated_share_crawled": held / real["estimated_interactions"]}
    assert {metric for metric, low, high in estimates if low < then[metric] < high} == then.keys()
    evaluate(home, "audit")
    assert metrics(home, f"bluesky/{paper.did}").items() >= real.items()


def test_a_sample_of_one_period_replaces_the_last_and_says_what_it_is_of(home, sandbox, world, paper):
    old, new = (add_post(world, paper, days, likes=5, comments=2) for days in (20, 2))
    harvested(home, sandbox, paper, audit_share=0.5)
    crawl(home, since=days_ago(10))
    day = new.created_at.date()
    assert f"only of the posts from {day} to {day}" in evaluate(home, "audit")
    crawl(home, until=days_ago(10))
    assert sample(home) == {old.uri: 1}


@pytest.mark.parametrize("share", [1, "95%", -0.1, 10, "a tenth"])
def test_a_share_that_leaves_no_ranking_or_is_none_is_refused(share):
    with pytest.raises(ValidationError, match="audit_share"):
        CrawlOptions(audit_share=share)
