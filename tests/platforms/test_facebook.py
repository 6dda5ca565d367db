"""Facebook Pages against a stand-in: the contracts, and what is particular to the Graph API."""

import json
from datetime import timedelta

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.settings import Source
from crowdtrace.net.errors import FetchError, QuotaError, TokenError
from crowdtrace.platforms.facebook.connector import Facebook
from crowdtrace.platforms.protocol import RefusedError
from tests.platforms.contract import LONG_AGO, ConnectorContract, post_ids
from tests.platforms.facebook import FacebookStandIn, error
from tests.platforms.reader import items, reader_of
from tests.platforms.stage import TOKEN_VARIABLE
from tests.platforms.stand_in import ApiError
from tests.platforms.token_contract import TokenContract
from tests.simulation import harvest
from tests.support import configure, query


@pytest.fixture
def stage():
    with FacebookStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def read(stage, home):
    with reader_of(Facebook, stage.url, home, stage.token) as reader:
        yield reader


def answer_with(stage, *replies):
    """These first, then as usual."""
    waiting = list(replies)

    def next_reply(*_):
        if waiting:
            reply = waiting.pop(0)
            raise reply if isinstance(reply, ApiError) else ApiError(200, reply)

    stage.before_each = next_reply


class TestContract(ConnectorContract, TokenContract):
    pass


@pytest.mark.parametrize(
    ("typed", "account"),
    [
        ("https://www.facebook.com/BBCNews/", "bbcnews"),
        ("m.facebook.com/Le.Monde?ref=bookmarks", "le.monde"),
        ("https://de-de.facebook.com/pg/cnn/posts/", "cnn"),
        ("https://www.facebook.com/cnn/posts/10150189643478553", "cnn"),
        ("https://www.facebook.com/profile.php?sk=about&id=61550000000001#x", "61550000000001"),
        ("https://www.facebook.com/pages/category/News/Le-Journal/123456789/", "123456789"),
        ("https://www.facebook.com/people/Le-Journal/100064000000001/", "100064000000001"),
        ("https://www.facebook.com/p/Le-Journal-100064000000001/", "100064000000001"),
        ("\u202a@BBCNews\u202c", "bbcnews"),
    ],
)
def test_a_page_is_known_by_any_of_its_addresses(typed, account):
    assert Facebook.parse_account(typed) == account


@pytest.mark.parametrize(
    "typed",
    [
        "facebook.com/groups/123456",
        "https://facebook.com/share/1AbC/",
        "www.facebook.com",
        "BBC News",
        "1.2E+14",
    ],
)
def test_what_names_no_page_is_refused(typed):
    with pytest.raises(InputError, match="is not a Page's username"):
        Facebook.parse_account(typed)


@pytest.mark.parametrize(
    ("refusal", "raised"),
    [
        (error(190, error_subcode=460), TokenError),
        (error(102), TokenError),
        *((error(code), QuotaError) for code in (4, 17, 32, 613, 80001)),
        (error(10, "(#10) This endpoint requires the 'pages_read_engagement' permission"), RefusedError),
        (error(200, "Permissions error", 403), RefusedError),
        (error(100, "(#100) Tried accessing nonexisting field (shares)"), RefusedError),
        (error(2, "Service temporarily unavailable"), FetchError),
        (error(1, "Please reduce the amount of data you're asking for", 500), FetchError),
        (ApiError(404, {}), RefusedError),
        (ApiError(200, {}), FetchError),
        (ApiError(200, False), FetchError),
    ],
)
def test_no_other_refusal_passes_for_a_missing_post_or_page(stage, read, refusal, raised):
    author = stage.account()
    answer_with(stage, *[refusal] * 8)
    for question, subject in (("look_up", [stage.post(author)]), ("account_status", author.id)):
        with pytest.raises(raised):
            read.lookup(Source(**stage.source(author)), question, subject)


@pytest.mark.parametrize(
    "headers",
    [
        {"X-App-Usage": json.dumps({"call_count": 3, "total_time": 97})},
        {"X-App-Usage": "?", "X-Business-Use-Case-Usage": json.dumps({"1": [{"call_count": 97}]})},
    ],
)
def test_the_reply_that_reports_a_full_allowance_is_kept_and_is_the_last(stage, read, headers):
    author = stage.account()
    stage.report_usage(94)
    read.profile(author.id)
    stage.headers = headers
    assert read.profile(author.id).account_id == author.id
    with pytest.raises(QuotaError, match="97% of the allowance"):
        read.profile(author.id)
    assert len(stage.calls) == 2


def test_paging_goes_on_past_an_empty_page_and_takes_only_its_place_from_next(stage, read):
    author = stage.account()
    post = stage.post(author)
    following = f"https://graph.facebook.invalid/1/feed?access_token={stage.token}&until=17&__paging_token=p"
    answer_with(stage, {"data": [], "paging": {"next": following}})
    pages = read.feed(author.id)
    assert (post_ids(pages), pages[0].cursor) == ([post], "0 until=17&__paging_token=p")
    assert (stage.calls[1][1]["until"], stage.calls[1][1]["__paging_token"]) == ("17", "p")


def test_a_malformed_post_is_set_aside_alone_and_a_missing_count_is_no_zero(stage, read):
    sound = {"id": "1_2", "created_time": "2012-01-01T00:30:00+0800"}
    answer_with(stage, {"data": [{"id": "1_1"}, sound, {**sound, "shares": {"count": -1}}]})
    [page] = read.feed("1")
    assert [faulty.reason for faulty in page.faulty] == ["no created_time", "invalid value"]
    [post] = page.items
    assert (post.created_at.isoformat(), post.like_count, post.comment_count) == (
        "2011-12-31T16:30:00+00:00",
        None,
        None,
    )


def test_an_album_gives_each_photo_and_a_new_signature_is_no_change(stage, read):
    author = stage.account()
    stage.post(author, images=["", ""])
    [first], [second] = read.feed(author.id), read.feed(author.id)
    assert [media.kind for media in first.items[0].media] == ["image", "image"]
    assert first.items[0].media != second.items[0].media
    assert first.fingerprints == second.fingerprints


def test_comments_without_ids_keep_apart_and_keep_their_ids(stage, read):
    stage.moderates = False
    post, [fan] = stage.post(stage.account()), stage.crowd(1)
    for text, seconds in (("Yes", 0), ("Yes", 0), ("Yes", 1), ("No", 1)):
        stage.post(fan, text, LONG_AGO + timedelta(seconds=seconds), post)
    before = items(read.comments(post))
    stage.post(fan, "Yes", parent=post)
    assert len({comment.comment_id for comment in before}) == 4
    assert {comment.author_id for comment in before} == {None}
    assert items(read.comments(post))[:4] == before


def test_comments_that_are_counted_and_not_listed_leave_the_post_partial(stage, read):
    answer_with(stage, {"data": [], "summary": {"total_count": 40}})
    assert read.comments("1_2")[0].cut_short == "the platform listed 0 of 40"


def test_pages_get_smaller_when_facebook_asks_for_less(stage, read, home, monkeypatch):
    author, stage.largest_page = stage.account(), 12
    posts = [stage.post(author, at=LONG_AGO + timedelta(hours=n)) for n in range(30)]
    monkeypatch.setenv(TOKEN_VARIABLE, stage.token)
    configure(home, sources=[stage.source(author)])
    harvest(home)
    assert [asked["limit"] for _, asked in stage.calls[1:]] == ["50", "25", "12", "12", "12"]
    assert query(home, "SELECT state, posts FROM internal.feed_walks") == [("whole", 30)]
    comments = [stage.post(author, parent=posts[0]) for _ in range(13)]
    assert [comment.comment_id for comment in items(read.comments(posts[0]))] == comments
    stage.largest_page = 0
    with pytest.raises(RefusedError, match="a page of 1 too much"):
        read.comments(posts[0])
