"""The watch where no cause can be proven, and what the store and its exports then say."""

import json
from datetime import timedelta

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.maintenance.retention import apply_retention
from tests.platforms.facebook import FacebookStandIn
from tests.platforms.mastodon import NOT_FOUND, running_mastodon
from tests.platforms.pipeline_contract import Pipelines
from tests.platforms.stage import TOKEN_VARIABLE
from tests.platforms.weibo import WeiboStandIn
from tests.simulation import crawl
from tests.support import configure, query

pytestmark = pytest.mark.slow


def watching(home, stage, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, stage.token or "")
    return Pipelines(home, stage)


def post_many(stage, author, count):
    return [stage.post(author, at=utc_now() - timedelta(minutes=count - n)) for n in range(count)]


def bodies(evidence):
    kept = (reply["body"] for reply in json.loads(evidence) if "as a control" not in reply["body"])
    return " ".join(json.dumps(json.loads(body), ensure_ascii=False) for body in kept)


def test_six_ways_to_go_give_five_reasons_and_one_unknown_each_with_its_raw_reply(home, monkeypatch):
    with WeiboStandIn() as stage:
        author, banned, closed, stranger = (stage.account() for _ in range(4))
        _, deleted, denied, late, _ = post_many(stage, author, 5)
        post_many(stage, banned, 200), post_many(stage, closed, 3)
        original = stage.post(stranger)
        repost = stage.repost(author, original)
        stage.post(author)
        pipelines = watching(home, stage, monkeypatch)
        pipelines.follow(author, banned, closed)
        pipelines.watch()
        stage.delete(deleted), stage.deny(denied), stage.delete(original)
        stage.deactivate(banned), stage.protected.add(closed.id)
        for _ in range(2):
            pipelines.watch()
        stage.delete(late)
        stage.before_each = lambda path, _: "show_batch/biz" in path and stage.expire_token()
        assert "new token" in pipelines.watch()
    gone = query(home, "SELECT post_id, cause, certainty, evidence FROM deletions ORDER BY cause")
    assert [row[:3] for row in gone] == [(deleted, "author", "presumed"), (denied, "moderator", "presumed")]
    assert ("作者删除" in bodies(gone[0][3]), "20112" in bodies(gone[1][3])) == (True, True)
    events = query(home, "SELECT account_id, kind, evidence FROM account_events ORDER BY account_id")
    assert [row[:2] for row in events] == [(banned.id, "unavailable"), (closed.id, "protected")]
    assert ("20003" in bodies(events[0][2]), "20112" in bodies(events[1][2])) == (True, True)
    [(repost_id, removed, evidence)] = query(home, "SELECT repost_id, removed, evidence FROM repost_removals")
    assert (repost_id, removed, original in bodies(evidence)) == (repost, "original", True)
    assert query(home, "SELECT post_id, state FROM suspects") == [(late, "open")]
    [(finding, evidence)] = query(home, "SELECT finding, evidence FROM lookups WHERE post_id = ?", [late])
    assert (finding, "expired_token" in bodies(evidence)) == ("unanswered", True)


def test_on_facebook_neither_a_gap_in_the_feed_nor_a_lost_permission_is_a_deletion(home, monkeypatch):
    with FacebookStandIn() as stage:
        page = stage.account()
        posts = post_many(stage, page, 5)
        pipelines = watching(home, stage, monkeypatch)
        pipelines.follow(page)
        pipelines.watch()
        stage.unranked = {posts[1]}
        pipelines.watch()
        stage.unranked, stage.may_look_up = {posts[1], posts[2]}, False
        for _ in range(2):
            pipelines.watch(hours_later=30)
    assert query(home, "FROM deletions") == []
    assert "may have lost a permission" in pipelines.column("SELECT problem FROM suspects")[0]


def test_a_suspended_mastodon_accounts_empty_list_is_one_event_and_no_deletion(home, monkeypatch):
    with running_mastodon() as stage:
        author = stage.account()
        post_many(stage, author, 200)
        pipelines = watching(home, stage, monkeypatch)
        pipelines.follow(author)
        pipelines.watch()
        stage.deactivate(author)
        for _ in range(2):
            pipelines.watch()
    assert query(home, "SELECT kind FROM account_events") == [("suspended",)]
    assert query(home, "FROM deletions") == query(home, "FROM suspects") == []


@pytest.mark.parametrize("token", [None, "a-token-of-a-user"])
@pytest.mark.parametrize("lists_posts", [False, True])
def test_a_mastodon_server_that_hides_every_post_gives_no_deletion(home, monkeypatch, token, lists_posts):
    def hide(path):
        if "/v1/statuses/" in path:
            return NOT_FOUND
        return (200, []) if path.endswith("/statuses") and not lists_posts else None

    with running_mastodon(token) as stage:
        author = stage.account()
        post_many(stage, author, 48 if lists_posts else 8)
        pipelines = watching(home, stage, monkeypatch)
        pipelines.follow(author, watch_posts=40, recheck_share=0.3)
        crawl(home)
        pipelines.watch()
        stage.tamper = hide
        for _ in range(3):
            pipelines.watch(hours_later=7)
    assert query(home, "FROM deletions") == []
    problems = pipelines.column("SELECT DISTINCT problem FROM suspects WHERE problem IS NOT NULL")
    assert len(problems) == 1
    assert ("cannot be looked up either" if lists_posts else "lists no post") in problems[0]


def test_a_mastodon_accounts_only_post_can_be_deleted(home, monkeypatch):
    with running_mastodon() as stage:
        author = stage.account()
        [post] = post_many(stage, author, 1)
        pipelines = watching(home, stage, monkeypatch)
        pipelines.follow(author)
        pipelines.watch()
        stage.delete(post)
        for _ in range(2):
            pipelines.watch()
    assert pipelines.column("SELECT post_id FROM deletions") == [post]


def test_evidence_has_no_words_of_its_control_and_that_of_a_repost_expires(home, monkeypatch):
    with WeiboStandIn() as stage:
        author, stranger = stage.account(), stage.account()
        _, deleted, _ = post_many(stage, author, 3)
        stage.repost(author, original := stage.post(stranger))
        stage.post(author, "Xylophones quiver")
        pipelines = watching(home, stage, monkeypatch)
        pipelines.follow(author)
        pipelines.watch()
        stage.delete(deleted), stage.delete(original)
        for _ in range(2):
            pipelines.watch()
    [(evidence,)] = query(home, "SELECT evidence FROM deletions")
    assert ("as a control" in evidence, "Xylophones" in evidence) == (True, False)
    replies = "SELECT DISTINCT unnest(evidence->>'$[*].body') != '' FROM repost_removals"
    configure(home, retention={"deleted_text_days": 7})
    for days, kept in ((6, True), (9, False)):
        list(apply_retention(Home(home.path), now=utc_now() + timedelta(days=days)))
        assert query(home, replies) == [(kept,)]
