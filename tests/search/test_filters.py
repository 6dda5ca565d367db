import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.time import Window
from crowdtrace.search.search import FIELDS, search
from tests.search.stores import hours, ids


def test_a_result_describes_the_post_and_its_deletion(archive):
    [post] = search(archive, '"rain 1"').posts
    assert tuple(post) == FIELDS
    assert post == {
        "platform": "test",
        "account_id": "a",
        "post_id": "1",
        "handle": "Paper.test",
        "created_at": hours(1),
        "text": "北京 rain 1",
        "cause": "moderator",
        "certainty": "confirmed",
        "simulated": True,
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "76543210"),
        ({"accounts": ["a"]}, "43210"),
        ({"accounts": [" @paper.TEST "]}, "43210"),
        ({"accounts": ["\u202a@radio.test\u202c"]}, "5"),
        ({"accounts": ["https://bsky.app/profile/radio.test?ref=x"]}, "5"),
        ({"accounts": ["bsky.app/profile/did%3Aplc%3Ab/post/1"]}, "5"),
        ({"accounts": ["at://did:plc:b"]}, "5"),
        ({"accounts": ["old.test"]}, "5"),
        ({"accounts": ["uX"]}, "6"),
        ({"accounts": ["ux", "radio.test", "silent.test"]}, "75"),
        ({"accounts": ["silent.test"]}, ""),
        ({"window": Window(hours(2), hours(4))}, "32"),
        ({"window": Window(since=hours(6))}, "76"),
        ({"window": Window(until=hours(1))}, "0"),
        ({"deleted": True}, "421"),
        ({"causes": ["moderator"]}, "1"),
        ({"deleted": True, "causes": ["author", "unknown"]}, "42"),
        ({"deleted": True, "accounts": ["a"], "window": Window(hours(2), hours(4))}, "2"),
    ],
)
def test_filters(archive, options, expected):
    assert ids(archive, "北京", **options) == list(expected)
    assert search(archive, "", limit=1, **options).total == len(expected)


@pytest.mark.parametrize(
    ("limit", "offset", "expected"),
    [(3, 0, "765"), (3, 6, "10"), (0, 5, "210"), (10**20, 7, "0"), (3, 10**20, "")],
)
def test_a_page_comes_with_the_whole_total(archive, limit, offset, expected):
    found = search(archive, "rain", limit=limit, offset=offset)
    assert (found.total, [post["post_id"] for post in found.posts]) == (8, list(expected))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"accounts": ["a", "papre.test"]}, "no account .* 'papre.test'"),
        ({"accounts": ["\udcff"]}, "UTF-8"),
        ({"causes": ["censor"]}, "author, moderator, unknown"),
        ({"window": Window(hours(1), hours(1))}, "before its end"),
        ({"offset": -1}, "negative"),
    ],
)
def test_a_mistaken_filter_is_an_error_and_not_an_empty_result(archive, options, problem):
    with pytest.raises(InputError, match=problem):
        search(archive, "rain", **options)
