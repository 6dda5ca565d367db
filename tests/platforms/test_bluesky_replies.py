"""The Bluesky connector on recorded replies, and on replies that are malformed."""

import json
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.net.client import Reply
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.bluesky import posts, views
from crowdtrace.platforms.bluesky.connector import Bluesky
from crowdtrace.platforms.protocol import (
    MOST_EMPTY_PAGES_IN_A_ROW,
    PagingError,
    RefusedError,
    UnavailableError,
)
from crowdtrace.platforms.records import OPTED_OUT
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.platforms.reader import items, reader_of, skipped

AUTHOR = "did:plc:author"
STAMP = "2026-03-01T12:00:00.000Z"
SHY = {"did": "did:plc:shy", "labels": [{"val": "!no-unauthenticated"}]}


def view(name, **fields):
    record = {"text": name, "createdAt": STAMP}
    return {"uri": f"at://{name}", "author": {"did": AUTHOR}, "record": record, "indexedAt": STAMP, **fields}


def node(name, *replies, **fields):
    return {"post": view(name, **fields), "replies": list(replies)}


def read_feed(body, *asked):
    return posts.feed(Reply(200, {}, json.dumps(body).encode(), None).json_text(), *asked)


def like(number):
    return {"actor": {"did": f"did:plc:{number}"}, "createdAt": STAMP}


@pytest.fixture
def server():
    with ScriptedServer(FakeClock(), []) as server:
        yield server


@pytest.fixture
def replay(server, home):
    """Script the server's next replies, each a status and a body, and return a reader."""
    with reader_of(Bluesky, server.url, home) as reader:

        def replay(*answers):
            server.seen.clear()
            server.steps = [reply(status, json.dumps(body).encode()) for status, body in answers]
            return reader

        yield replay


@pytest.fixture
def recorded(real_data):
    def recorded(name, method):
        calls = json.loads((real_data / "responses" / "bluesky" / f"{name}.json").read_text())
        return [call for call in calls if call["nsid"].endswith(method)]

    return recorded


def answer(call):
    return call["status"], call["body"]


def texts(pages):
    return [item.text for item in items(pages)]


def test_every_entry_of_every_recording_is_kept_or_counted(real_data, recorded):
    names = [file.stem for file in (real_data / "responses" / "bluesky").glob("*.json")]
    parsers = {
        "getAuthorFeed": lambda call: read_feed(call["body"], call["params"]["actor"], True),
        "getLikes": lambda call: views.likes(call["body"]),
    }
    pages = [
        parse(call)
        for name in names
        for method, parse in parsers.items()
        for call in recorded(name, method)
        if call["status"] == 200
    ]
    kept = len(items(pages)) + sum(bool(repost.author_id) for page in pages for repost in page.reposts)
    assert kept + skipped(pages) == sum(page.counted for page in pages) > 30


def test_a_recorded_thread(recorded):
    [comment] = views.thread(recorded("live", "getPostThread")[0]["body"]).items
    assert (comment.text, comment.author_handle, comment.depth, comment.like_count) == (
        "reply",
        "fan.test",
        1,
        1,
    )


def test_a_recorded_empty_page_is_not_the_end(recorded, replay):
    calls = recorded("short-and-empty-pages", "getAuthorFeed")
    assert texts(replay(*map(answer, calls)).feed(calls[0]["params"]["actor"])) == ["p24", "p0"]


def test_a_recorded_self_repost_gives_one_post(recorded, replay):
    [call] = recorded("self-repost-and-counts", "getAuthorFeed")
    assert texts(replay(answer(call)).feed(call["params"]["actor"])) == ["mine"]


def test_a_recorded_opt_out_is_honoured(recorded):
    assert views.profile(recorded("traps", "getProfile")[0]["body"]).opted_out
    call = recorded("traps", "getAuthorFeed")[0]
    page = read_feed(call["body"], call["params"]["actor"], True)
    assert (page.items, page.reposts, page.skipped) == ([], [], {OPTED_OUT: 6})


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("account-deactivated", "deactivated"),
        ("account-deleted", "no such account"),
        ("moderator-account-takedown", "taken down or suspended"),
        ("moderator-account-suspension", "taken down or suspended"),
    ],
)
def test_a_recorded_missing_account_has_its_reason(recorded, replay, name, reason):
    with pytest.raises(UnavailableError, match=reason):
        replay(answer(recorded(name, "getProfile")[0])).profile(AUTHOR)
    with pytest.raises(UnavailableError):
        replay(answer(recorded(name, "getAuthorFeed")[0])).feed(AUTHOR)


@pytest.mark.parametrize("name", ["author-delete", "moderator-post-takedown"])
def test_a_recorded_missing_post_is_unavailable(recorded, replay, name):
    with pytest.raises(UnavailableError):
        replay(answer(recorded(name, "getPostThread")[0])).comments("at://post")


def test_pages_of_100_0_and_40_give_140(replay, server):
    reader = replay(
        (200, {"likes": [like(number) for number in range(100)], "cursor": "a"}),
        (200, {"likes": [], "cursor": "b"}),
        (200, {"likes": [like(number) for number in range(100, 140)]}),
    )
    assert len({like.user_id for like in items(reader.likes("at://post"))}) == 140
    assert [seen.path.partition("cursor=")[2] for seen in server.seen] == ["", "a", "b"]


@pytest.mark.parametrize(
    ("cursors", "requests", "message"),
    [("aba", 3, "repeated a cursor"), (range(1, 999), MOST_EMPTY_PAGES_IN_A_ROW, "empty pages in a row")],
)
def test_a_list_that_would_never_end_is_reported(replay, server, cursors, requests, message):
    with pytest.raises(PagingError, match=message):
        replay(*[(200, {"likes": [], "cursor": str(cursor)}) for cursor in cursors]).likes("at://post")
    assert len(server.seen) == requests


@pytest.mark.parametrize("body", [None, [], {}, {"feed": None, "likes": {}, "thread": {}}, {"thread": []}])
def test_a_malformed_reply_is_a_failure_and_not_an_empty_list(replay, body):
    reader = replay((200, body))
    for call in (reader.profile, reader.feed, reader.likes, reader.comments):
        with pytest.raises(FetchError, match="malformed") as raised:
            call(AUTHOR)
        assert not isinstance(raised.value, RefusedError)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 500])
def test_other_errors_do_not_say_that_the_account_is_gone(replay, status):
    with pytest.raises(FetchError, match=f"HTTP {status}") as raised:
        replay((status, {"error": "InvalidRequest", "message": "Malformed cursor"})).feed(AUTHOR)
    assert not isinstance(raised.value, UnavailableError)


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (None, "unexpected structure"),
        ({}, "no post"),
        ({"post": view("bad", record={"createdAt": "yesterday"})}, "unreadable date"),
        ({"post": view("bad", record={})}, "no createdAt"),
        ({"post": view("bad", likeCount=-1)}, "invalid likeCount"),
        ({"post": view("bad", replyCount=10**30)}, "invalid replyCount"),
        ({"post": view("bad", uri="")}, "invalid uri"),
    ],
)
def test_a_malformed_post_is_set_aside_alone(entry, reason):
    page = read_feed({"feed": [{"post": view("first")}, entry, {"post": view("last")}]}, AUTHOR, True)
    assert [post.text for post in page.items] == ["first", "last"]
    assert [(faulty.reason, json.loads(faulty.record)) for faulty in page.faulty] == [(reason, entry)]


def test_a_missing_count_is_unknown_and_half_a_character_is_replaced():
    entry = {"post": view("post", record={"text": "\\ud83e 🦋 cut \ud83e", "createdAt": STAMP})}
    [post] = read_feed({"feed": [entry]}, AUTHOR, True).items
    assert (post.text, post.like_count) == ("\\ud83e 🦋 cut \ufffd", None)


def test_a_pin_does_not_say_how_far_the_feed_has_been_read():
    pin = {"post": view("pinned"), "reason": {"$type": "app.bsky.feed.defs#reasonPin"}}
    page = read_feed({"feed": [pin]}, AUTHOR, True)
    assert (texts([page]), page.reached) == (["pinned"], None)


def test_a_video_is_its_playlist():
    embed = {"playlist": "https://video.invalid/list.m3u8", "alt": "A flood"}
    [post] = read_feed({"feed": [{"post": view("post", embed=embed)}]}, AUTHOR, True).items
    assert [media.model_dump(exclude_none=True) for media in post.media] == [
        {"kind": "video", "url": embed["playlist"], "alt_text": "A flood"}
    ]


def test_replies_that_only_opted_out_replies_lead_to_are_counted():
    page = views.thread({"thread": node("root", {"post": view("shy", author=SHY, replyCount=3)})})
    assert (page.items, page.branches, page.skipped.total()) == ([], [], 4)


JUNK = st.sampled_from([None, True, -1, 1.5, 10**30, "", "text", "\ud83e", [], [None], {}, {"uri": []}])


def spoiled(data, entry):
    """A copy with one value, at any depth, removed or replaced by junk."""
    holder = entry = deepcopy(entry)
    while True:
        key = data.draw(st.sampled_from(sorted(holder)))
        if not isinstance(holder[key], dict) or data.draw(st.booleans()):
            break
        holder = holder[key]
    if data.draw(st.booleans()):
        del holder[key]
    else:
        holder[key] = data.draw(JUNK)
    return entry


@given(st.data())
def test_no_spoiled_value_loses_an_entry_or_harms_another(data):
    whole = {"post": view("post", likeCount=1, replyCount=1, embed={"external": {"uri": "x"}})}
    entry = spoiled(data, whole)
    feed = read_feed({"feed": [entry, whole]}, AUTHOR, True)
    likes = views.likes({"likes": [spoiled(data, like(1)), like(2)]})
    thread = views.thread({"thread": node("root", {**entry, "replies": [node("below")]})})
    for page in (feed, likes, thread):
        assert len(page.items) + len(page.faulty) + page.skipped.total() == 2
    assert (feed.items[-1].text, likes.items[-1].user_id, thread.items[-1].text) == (
        "post",
        "did:plc:2",
        "below",
    )
