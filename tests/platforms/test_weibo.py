"""Sina Weibo against a stand-in and a recorded reply: the contracts, and what is particular to it."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.settings import Source
from crowdtrace.net.errors import FetchError, QuotaError, TokenError
from crowdtrace.platforms.weibo.connector import Weibo
from tests.platforms.contract import LONG_AGO, ConnectorContract, post_ids
from tests.platforms.reader import items, reader_of
from tests.platforms.stand_in import ApiError
from tests.platforms.token_contract import TokenContract
from tests.platforms.weibo import WeiboStandIn, error


@pytest.fixture
def stage():
    with WeiboStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def read(stage, home):
    with reader_of(Weibo, stage.url, home, stage.token) as reader:
        yield reader


@pytest.fixture
def recorded(real_data):
    return json.loads((real_data / "responses/weibo/weibo_5.json").read_bytes())


def always_answer(stage, reply):
    def answer(_, query):
        if isinstance(reply, ApiError):
            raise reply
        raise ApiError(200, {"statuses": []} if "max_id" in query else reply)

    stage.before_each = answer


def look_up(stage, read, *post_ids):
    return read.lookup(Source(**stage.source(stage.account())), "look_up", list(post_ids))[0]


class TestContract(ConnectorContract, TokenContract):
    pass


def test_the_recorded_timeline_gives_each_post_to_its_author(stage, read, recorded):
    always_answer(stage, recorded)
    statuses = {status["idstr"]: status for status in recorded["statuses"]}
    authors = Counter(status["user"]["idstr"] for status in statuses.values())
    posts, reposts = {}, []
    for author, count in authors.items():
        page, _ = read.feed(author)
        assert (page.counted, page.faulty, page.skipped["another account's post"]) == (25, [], 25 - count)
        assert stage.calls[-1][1]["max_id"] == "3883405979017781"
        posts |= {post.post_id: post for post in page.items}
        reposts += [(repost.repost_id, repost.original_id) for repost in page.reposts]
    assert (len(posts), reposts) == (24, [("3883479907215858", "3883304258020675")])
    for post_id, post in posts.items():
        status = statuses[post_id]
        assert (post.text, post.url) == (
            status["text"],
            f"https://weibo.com/{status['user']['id']}/{status['mblogid']}",
        )
    newest = posts["3883522454357038"]
    assert (newest.author_id, newest.created_at) == (
        "1691474322",
        datetime(2015, 9, 4, 17, 22, 48, tzinfo=UTC),
    )
    assert (newest.like_count, newest.comment_count, newest.repost_count) == (1, 11, 2)


def test_the_recorded_notice_is_a_hint_and_never_a_posts_text(stage, read, recorded):
    originals = [
        status["retweeted_status"] for status in recorded["statuses"] if "retweeted_status" in status
    ]
    always_answer(stage, {"statuses": originals})
    shown = look_up(stage, read, *(original["idstr"] for original in originals))
    assert shown.hints == {"3883472470908356": "does not exist"}
    assert set(post_ids([shown.page])) == shown.post_ids == {o["idstr"] for o in originals} - {*shown.hints}
    assert [len(post.media) for post in shown.page.items] == [
        len(original["pic_ids"]) for original in originals if "deleted" not in original
    ]


@pytest.mark.parametrize(
    ("typed", "account"),
    [
        ("https://weibo.com/u/1691474322?refer_flag=1", "1691474322"),
        ("WWW.Weibo.com/1691474322/Cz2NDihsO", "1691474322"),
        ("https://m.weibo.cn/profile/1691474322", "1691474322"),
        ("https://weibo.com/p/1005051691474322/home", "1691474322"),
        ("https://weibo.com/n/%E5%8C%97%E4%BA%AC", "北京"),
        ("\uff20北京_News\u200b", "北京_news"),
    ],
)
def test_an_account_is_known_by_any_of_its_addresses(typed, account):
    assert Weibo.parse_account(typed) == account


@pytest.mark.parametrize(
    "typed", ["https://weibo.com/somename", "https://m.weibo.cn/detail/3883522454357038"]
)
def test_an_address_that_names_no_account_is_not_guessed_at(typed):
    with pytest.raises(InputError, match="neither a user's number nor a screen name"):
        Weibo.parse_account(typed)


@pytest.mark.parametrize(
    ("refusal", "raised"),
    [
        *((error(code), TokenError) for code in (21315, "21327", 21332, 10014)),
        (error(10005, "Permission denied, need a high level appkey"), TokenError),
        (error(21337, "appkey permission denied"), TokenError),
        *((error(code, status=403), QuotaError) for code in (10022, "10023", 10024)),
        (error(10023, status=200), QuotaError),
        (error(10009), FetchError),
        (error(10020, "Request api does not exist", 404), FetchError),
        (ApiError(200, {}), FetchError),
        (ApiError(200, {"statuses": [{"text": "No id"}]}), FetchError),
    ],
)
def test_no_other_refusal_passes_for_a_missing_post(stage, read, refusal, raised):
    always_answer(stage, refusal)
    with pytest.raises(raised):
        look_up(stage, read, "1")


def test_a_notice_in_unknown_words_hints_at_nobody(stage, read):
    always_answer(stage, {"statuses": [{"id": 1, "text": "此微博已不可见。", "deleted": "1"}]})
    shown = look_up(stage, read, "1")
    assert (shown.post_ids, shown.absence("1")) == (set(), "not found")


def test_pins_neither_end_a_walk_nor_keep_it_going(stage, read):
    author = stage.account()
    posts = [stage.post(author, at=LONG_AGO + timedelta(days=day)) for day in range(60)]
    stage.pinned = [posts[0], posts[58]]
    pages = read.feed(author.id)
    assert set(post_ids(pages)) == set(posts)
    assert [page.reached for page in pages] == [LONG_AGO + timedelta(days=day) for day in (35, 10, 0)]


def test_pins_do_not_pass_for_the_rest_of_the_total(stage, read):
    author = stage.account()
    posts = [stage.post(author) for _ in range(26)]
    stage.pinned = [posts[20]]
    assert set(post_ids(read.feed(author.id))) == set(posts)


def test_a_repost_with_words_is_a_post(stage, read):
    author = stage.account()
    original = stage.post(stage.account())
    worded, bare = stage.repost(author, original, "Look at this"), stage.repost(author, original)
    [page] = read.feed(author.id)
    assert (post_ids([page]), [repost.repost_id for repost in page.reposts]) == ([worded], [bare])


def test_a_long_text_comes_from_the_timeline_alone(stage, read):
    status = {
        "id": 1,
        "created_at": "Sun Jan 01 00:30:00 +0800 2012",
        "user": {"id": 7},
        "text": "A long...",
        "isLongText": True,
        "longText": {"longTextContent": "A long text"},
    }
    always_answer(stage, {"statuses": [status]})
    assert [post.text for post in items(read.feed("7"))] == ["A long text"]
    assert [post.text for post in look_up(stage, read, "1").page.items] == [None]


def test_likes_that_the_app_may_not_list_are_asked_for_once_and_stop_nothing(stage, read):
    post = stage.post(stage.account())
    stage.unapproved.add("attitudes/show/biz")
    for _ in range(2):
        assert "has not approved" in read.likes(post)[0].cut_short
    assert (len(stage.calls), items(read.comments(post))) == (1, [])
