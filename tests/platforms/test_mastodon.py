"""Mastodon against a stand-in and recorded replies: the contracts, and what is particular to it."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.settings import Source
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.mastodon.connector import Mastodon
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.platforms.contract import LONG_AGO, ConnectorContract, post_ids
from tests.platforms.mastodon import TOKEN, running_mastodon
from tests.platforms.pipeline_contract import Pipelines
from tests.platforms.reader import items, reader_of
from tests.platforms.stage import TOKEN_VARIABLE
from tests.platforms.token_contract import TokenContract
from tests.simulation import crawl
from tests.support import query


@pytest.fixture
def stage():
    with running_mastodon() as stage:
        yield stage


@pytest.fixture
def read(stage, home):
    with reader_of(Mastodon, stage.url, home, clock=stage.clock) as reader:
        yield reader


class TestAnonymous(ConnectorContract):
    pass


class TestWithToken(ConnectorContract, TokenContract):
    @pytest.fixture
    def stage(self):
        with running_mastodon(TOKEN) as stage:
            yield stage


@pytest.fixture
def recorded(real_data):
    return lambda name: json.loads((real_data / f"responses/mastodon/{name}.json").read_bytes())


def played(exchange):
    link = {name: value for name, value in exchange.get("headers", {}).items() if name == "link"}
    return reply(exchange.get("status", 200), json.dumps(exchange["body"]).encode(), **link)


def replay(home, exchanges, ask):
    """What `ask` makes of these replies, and the paths that it asked for."""
    with (
        ScriptedServer(FakeClock(), list(map(played, exchanges))) as server,
        reader_of(Mastodon, server.url, home) as reader,
    ):
        return ask(reader, server.url), [seen.path for seen in server.seen]


def test_the_recorded_timeline_is_followed_by_its_link_headers(home, recorded):
    exchanges = recorded("get_account_statuses_limit")
    statuses = [status for exchange in exchanges for status in exchange["body"]]
    account = {"body": statuses[0]["account"]}
    pages, paths = replay(
        home,
        [account, *exchanges, {"body": []}, account],
        lambda read, _: read.feed("schochastics@fosstodon.org", with_replies=True),
    )
    assert paths[2].endswith("max_id=113191408914362368")
    own = [status for status in statuses if not status["reblog"]]
    assert [(p.post_id, p.like_count, p.comment_count, p.repost_count, p.url) for p in items(pages)] == [
        (f"fosstodon.org/{s['id']}", s["favourites_count"], s["replies_count"], s["reblogs_count"], s["url"])
        for s in own
    ]
    # The one boost is of someone who has asked not to be indexed.
    assert (
        sum(page.skipped["a repost of someone who has opted out"] for page in pages)
        == len(statuses) - len(own)
        > 0
    )
    first = items(pages)[0]
    assert (first.author_id, first.created_at) == (
        "schochastics@fosstodon.org",
        datetime(2025, 6, 24, 17, 35, 19, 898000, UTC),
    )
    assert first.text.startswith('@petejones@hcommons.social I am not too familiar with "domain law" but')
    assert not any("<p>" in post.text or "<span" in post.text for post in items(pages))


def test_the_recorded_likes_name_each_person_with_their_server(home, recorded):
    pages, paths = replay(
        home,
        [*recorded("get_favourited_by_default"), {"body": []}],
        lambda read, _: read.likes("mastodon.social/109294719267373593"),
    )
    likers = [like.user_id for like in items(pages)]
    assert likers[:2] == ["jason432@mastodon.social", "cumulonimbus@infosec.exchange"]
    assert (len(set(likers)), paths[1].endswith("max_id=48110189")) == (40, True)


def test_the_recorded_thread_has_its_depths_and_is_known_to_be_cut(home, recorded):
    [page], _ = replay(
        home,
        recorded("get_context_default"),
        lambda read, _: read.comments("mastodon.social/109294719267373593"),
    )
    found = {comment.comment_id.partition("/")[2]: comment for comment in items([page])}
    deepest = found["109296731817086780"]
    assert (len(found), deepest.depth, deepest.author_id) == (59, 7, "olikockova@toot.whatever.cz")
    assert deepest.parent_id == "mastodon.social/109296725027702140"
    assert "at most 60 replies" in page.cut_short


def test_the_recorded_lookups_find_one_post_and_miss_the_other(home, recorded):
    asked = ["fosstodon.org/114620457512351116", "fosstodon.org/0"]
    (shown, evidence), _ = replay(
        home,
        [*recorded("get_status_default"), *recorded("status_missing_404")],
        lambda read, url: read.lookup(Source(name="a", platform="mastodon", base_url=url), "look_up", asked),
    )
    assert [(post.post_id, post.like_count) for post in shown.page.items] == [(asked[0], 12)]
    assert (shown.absence(asked[1]), [said["status"] for said in evidence]) == ("not found", [200, 404])


@pytest.mark.parametrize(
    "typed",
    [
        "@Ana@Example.social",
        "https://example.social/@ana/109294719267373593",
        "example.social/users/ana",
        "https://other.example/@ana@example.social",
    ],
)
def test_an_account_is_known_by_any_of_its_addresses(typed):
    assert Mastodon.parse_account(typed) == "ana@example.social"


def test_a_name_without_its_server_is_refused():
    with pytest.raises(InputError, match=r"@name@mastodon\.social"):
        Mastodon.parse_account("@ana")


def test_both_rate_limits_are_waited_out(stage, read):
    stage.limit, author = 3, stage.account()
    posts = [stage.post(author, at=LONG_AGO + timedelta(hours=n)) for n in range(40 * 8)]
    began = stage.clock.now()
    assert sorted(post_ids(read.feed(author.id))) == sorted(posts)
    # Once, both run out together. The headers then name only the shorter wait.
    assert stage.throttled == 1
    # Eight requests with a cursor span three periods of the paging limit, which the other alone would not.
    assert stage.clock.now() - began > 900


def test_a_page_of_html_with_a_404_is_no_missing_post(stage, read):
    author = stage.account()
    post = stage.post(author)
    stage.tamper = lambda _: (404, b"<html>Not found</html>")
    with pytest.raises(FetchError):
        read.lookup(Source(**stage.source(author)), "look_up", [post])


def test_a_capped_thread_leaves_its_post_partial_until_there_is_a_token(home, monkeypatch):
    with running_mastodon(TOKEN) as stage:
        author, [fan] = stage.account(), stage.crowd(1)
        post = stage.post(author, at=LONG_AGO)
        for _ in range(70):
            stage.post(fan, parent=post)
        pipelines = Pipelines(home, stage)
        pipelines.follow(author, token_env=None)
        crawl(home)
        [(state, problem)] = query(home, "SELECT state, problem FROM post_crawls")
        assert (state, len(pipelines.column("FROM comments"))) == ("partial", 60)
        assert "at most 60 replies" in problem
        before = len(stage.calls)
        crawl(home)
        assert len(stage.calls) == before
        monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
        pipelines.follow(author)
        crawl(home)
    assert pipelines.column("SELECT state FROM post_crawls") == ["complete"]
    assert len(pipelines.column("FROM comments")) == 70
