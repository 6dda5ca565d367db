import os
from datetime import UTC, datetime, timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.home import Home
from tests.simulation import (
    NOW,
    add_likes,
    add_post,
    calls,
    days_ago,
    dropped,
    follow,
    harvest,
    source_on,
    stored,
    truth,
    uris,
)
from tests.support import cli, configure, query

pytestmark = pytest.mark.slow


def post_ids(home):
    return {row[0] for row in query(home, "SELECT post_id FROM posts")}


def test_stores_every_post_with_counts_media_and_followers(home, sandbox, world):
    paper = world.populate("paper.test", 230, days=40, median_likes=3, now=NOW)
    follow(home, sandbox, paper)
    harvest(home)
    assert stored(home)["posts"] == truth(paper)["posts"]
    assert calls(sandbox) == {"getProfile": 1, "getAuthorFeed": 3}
    assert query(home, "SELECT handle, follower_count FROM accounts") == [("paper.test", paper.followers)]
    pictured = {(post.uri, post.image_alt) for post in paper.posts if post.image_alt}
    assert pictured == set(query(home, "SELECT post_id, alt_text FROM post_media")) != set()
    assert query(home, "SELECT DISTINCT simulated, requests FROM posts JOIN batches USING (batch_id)") == [
        (True, 4)
    ]


def test_later_runs_fetch_what_is_new_and_refresh_only_recent_posts(home, sandbox, world, paper):
    old = [add_post(world, paper, days=30 + number / 10) for number in range(250)]
    recent = add_post(world, paper, days=1, likes=2)
    follow(home, sandbox, paper)
    harvest(home)
    calls(sandbox)
    add_likes(world, recent, 3, NOW)
    new = add_post(world, paper, days=0)
    harvest(home)
    assert calls(sandbox) == {"getProfile": 1, "getAuthorFeed": 1}
    assert post_ids(home) == uris([*old, recent, new])
    history = "SELECT like_count FROM post_counts WHERE post_id = ? ORDER BY observed_at"
    assert query(home, history, [recent.uri]) == [(2,), (5,)]


@pytest.mark.parametrize("include_replies", [False, True])
def test_reposts_never_count_and_replies_by_setting(home, sandbox, world, paper, include_replies):
    own, foreign = add_post(world, paper), add_post(world, world.person("other.test"))
    reply = world.post(paper, "A reply", NOW, foreign)
    world.repost(paper, foreign, NOW)
    world.repost(paper, own, NOW)
    follow(home, sandbox, paper, include_replies=include_replies)
    harvest(home)
    assert post_ids(home) == uris([own, reply] if include_replies else [own])
    assert dropped(home) == {}
    assert set(query(home, "SELECT post_id, user_id FROM reposts")) == {
        (p.uri, paper.did) for p in (own, foreign)
    }


def test_turning_replies_on_reads_the_whole_feed_again(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=20 + number / 10) for number in range(150)]
    reply = world.post(paper, "An old reply", days_ago(90), add_post(world, world.person("other.test"), 91))
    follow(home, sandbox, paper)
    harvest(home)
    follow(home, sandbox, paper, include_replies=True)
    harvest(home)
    assert post_ids(home) == uris([*posts, reply])


def test_an_empty_page_with_a_cursor_is_not_the_end(home, sandbox, world, paper):
    other = world.person("other.test")
    for number in range(240):
        if 100 <= number < 200:
            world.repost(paper, add_post(world, other), days_ago(1 + number / 10))
        else:
            add_post(world, paper, days=1 + number / 10)
    other.active = False
    sizes = []
    sandbox.tamper = lambda _, answer: sizes.append(len(answer.body.get("feed", "x")))
    follow(home, sandbox, paper)
    harvest(home)
    assert sizes[1:] == [100, 0, 40]
    assert post_ids(home) == uris(paper.posts)


def test_a_repeated_cursor_stops_and_is_reported(home, sandbox, world, paper):
    for number in range(250):
        add_post(world, paper, days=1 + number / 10)

    def repeat(call, answer):
        if "cursor" in call.query:
            answer.body["cursor"] = call.query["cursor"]

    sandbox.tamper = repeat
    follow(home, sandbox, paper)
    harvest(home)
    assert calls(sandbox)["getAuthorFeed"] == 2
    assert len(post_ids(home)) == 200
    [(state, problem)] = query(home, "SELECT state, problem FROM source_accounts")
    assert state == "failed"
    assert "repeated a cursor" in problem
    sandbox.tamper = lambda *_: None
    harvest(home)
    assert post_ids(home) == uris(paper.posts)


def test_small_budgets_add_up_to_the_whole_feed(home, sandbox, world, paper):
    for number in range(450):
        add_post(world, paper, days=10 + number / 10)
    follow(home, sandbox, paper)
    for _ in range(3):
        harvest(home, requests=3)
        assert calls(sandbox).total() <= 3
    assert post_ids(home) == uris(paper.posts)


def test_one_accounts_failure_loses_no_other(home, sandbox, world, paper):
    gone, shy = world.person("gone.test"), world.person("shy.test")
    gone.active, shy.opted_out = False, True
    for account in (paper, gone, shy):
        add_post(world, account)
    follow(home, sandbox, accounts=["gone.test", "not a handle", "nobody.test", "@Shy.test", paper.did])
    harvest(home)
    assert post_ids(home) == uris(paper.posts)
    assert dict(query(home, "SELECT given_as, state FROM source_accounts")) == {
        "gone.test": "unavailable",
        "not a handle": "unavailable",
        "nobody.test": "unavailable",
        "shy.test": "opted out",
        paper.did: "ok",
    }
    assert query(home, "SELECT check_name, observed FROM quality_results WHERE NOT passed") == [
        ("accounts_failed", 3)
    ]
    assert shy.did not in {call.query["actor"] for call in sandbox.calls}


def test_a_run_that_reads_no_account_fails(home, sandbox):
    follow(home, sandbox, accounts=["nobody.test"])
    with pytest.raises(CrowdtraceError, match=r"nobody\.test: there is no such account"):
        harvest(home)


def test_two_spellings_of_one_account_read_its_feed_once(home, sandbox, world, paper):
    add_post(world, paper)
    follow(home, sandbox, accounts=[paper.did, "https://bsky.app/profile/paper.test", "@paper.test"])
    harvest(home)
    assert calls(sandbox) == {"getProfile": 2, "getAuthorFeed": 1}
    assert stored(home)["posts"] == truth(paper)["posts"]


def test_a_handle_that_changes_hands_does_not_change_the_account(home, sandbox, world, paper):
    add_post(world, paper)
    follow(home, sandbox, paper)
    harvest(home)
    world.people["paper.test"] = squatter = world.person("squatter.test")
    add_post(world, squatter)
    add_post(world, paper, days=0)
    harvest(home)
    assert post_ids(home) == uris(paper.posts)


def test_a_few_bad_posts_are_set_aside_and_many_hold_the_batch(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=1 + number / 100) for number in range(60)]
    posts[7].garbled = True
    follow(home, sandbox, paper)
    harvest(home)
    assert post_ids(home) == uris(posts) - {posts[7].uri}
    assert dropped(home) == {"set aside: unreadable date": 1}
    before = stored(home)
    for post in posts[:30]:
        post.garbled = True
    add_likes(world, posts[40], 5, NOW)
    with pytest.raises(CrowdtraceError, match="is held") as failure:
        harvest(home)
    assert "set_aside_share" in str(failure.value)
    assert stored(home) == before


def test_a_feed_that_suddenly_looks_empty_is_held(home, sandbox, world, paper):
    for number in range(80):
        add_post(world, paper, days=1 + number / 100)
    follow(home, sandbox, paper)
    harvest(home)
    sandbox.tamper = lambda _, answer: answer.body.update(feed=[])
    with pytest.raises(CrowdtraceError, match=r"0%, expected at least 10% \(volume\)"):
        harvest(home)


def test_dates_are_half_open_and_do_not_stand_in_for_a_whole_harvest(home, sandbox, world, paper):
    start = datetime(2026, 1, 10, tzinfo=UTC)
    moments = [start - timedelta(seconds=1), start, start + timedelta(hours=23), start + timedelta(days=1)]
    posts = [world.post(paper, "", at) for at in moments]
    follow(home, sandbox, paper)
    harvest(home, since="2026-01-10", until="2026-01-11")
    assert post_ids(home) == uris(posts[1:3])
    assert dropped(home) == {"outside the period": 2}
    harvest(home)
    assert post_ids(home) == uris(posts)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Shanghai"])
def test_times_are_stored_in_utc_under_any_machine_zone(home, sandbox, world, paper, zone):
    world.post(paper, "New year", datetime.fromisoformat("2012-01-01T00:30+08:00"))
    follow(home, sandbox, paper)
    elsewhere = {"env": {**os.environ, "TZ": zone}}
    cli(home, "harvest", "--since", "2011-12-31", "--until", "2012-01-01", **elsewhere)
    asked = "SELECT created_at, isoyear(created_at), week(created_at) FROM posts"
    shown = cli(home, "sql", asked, "--format", "csv", **elsewhere).stdout
    assert shown.splitlines()[1] == "2011-12-31T16:30:00+00:00,2011,52"


def test_typed_accounts_can_be_saved_as_a_source(home, sandbox, world, paper):
    other = world.person("other.test")
    add_post(world, paper), add_post(world, other)
    follow(home, sandbox, harvest=False)
    harvest(home, source="news", accounts=["@paper.test"], save_as="mine")
    harvest(home, source="news", accounts=["other.test"], save_as="mine")
    assert Home(home.path).source("mine").accounts == ["@paper.test", "other.test"]
    add_post(world, paper, days=0)
    harvest(home)
    assert stored(home)["posts"] == truth(paper, other)["posts"]
    with pytest.raises(InputError, match="already has a source"):
        harvest(home, source="news", accounts=["paper.test"], save_as="news")


def test_a_source_that_fails_does_not_stop_the_next(home, sandbox, world, paper):
    add_post(world, paper)
    broken = source_on(sandbox, name="broken", accounts=["nobody.test"])
    configure(home, sources=[broken, source_on(sandbox, paper)])
    with pytest.raises(CrowdtraceError, match="broken"):
        harvest(home)
    assert post_ids(home) == uris(paper.posts)


def test_with_nothing_configured_it_says_what_to_do(home, caplog):
    assert harvest(home) == ""
    assert "crowdtrace init" in caplog.text


def test_a_small_budget_gives_every_account_and_source_its_turn(home, sandbox, world):
    accounts = [world.person(f"a{number}.test") for number in range(7)]
    for account in accounts:
        add_post(world, account)
    configure(home, sources=[source_on(sandbox, *accounts[:6]), source_on(sandbox, accounts[6], name="more")])
    for _ in range(5):
        harvest(home, requests=5)
    assert stored(home)["posts"] == truth(*accounts)["posts"]


def test_a_deep_page_that_always_fails_does_not_hold_back_new_posts(home, sandbox, world, paper):
    for number in range(150):
        add_post(world, paper, days=20 + number)

    def repeat(call, answer):
        if "cursor" in call.query:
            answer.body["cursor"] = call.query["cursor"]

    sandbox.tamper = repeat
    follow(home, sandbox, paper)
    harvest(home)
    new = add_post(world, paper, days=0)
    harvest(home)
    assert new.uri in post_ids(home)
