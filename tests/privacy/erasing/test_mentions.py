"""The spellings of a person in other people's words, and the count of what went."""

import pytest

from tests.exports.files import description, export
from tests.privacy.erasing.traces import erase
from tests.support import post_row, query
from tests.web.pages import publish


@pytest.mark.parametrize(
    ("person", "written", "left"),
    [
        ("ana_kovac", "https://twitter.com/Ana_Kovac/status/1001", "https://[erased]/status/1001"),
        ("anakovac", "see www.facebook.com/anakovac.", "see [erased]."),
        ("1234567", "https://facebook.com/profile.php?id=1234567", "https://[erased]"),
        ("1234567", "https://m.weibo.cn/u/1234567?from=1234567", "https://[erased]?from=1234567"),
        ("张三丰", "https://weibo.com/n/张三丰 好", "https://[erased] 好"),
        ("张三丰", "https://weibo.com/n/%E5%BC%A0%E4%B8%89%E4%B8%B0", "https://[erased]"),
        ("张三丰", "你好＠张三丰 好", "你好[erased] 好"),
        ("anakovac", "thanks@anakovac, and ＠AnaKovac", "[erased], and [erased]"),
        ("anakovac", "x@anakovac.org weibo.com/anakovac2 example.org/anakovac", None),
    ],
)
def test_a_mention_goes_in_any_spelling(home, person, written, left):
    publish(home, posts=[post_row("1", platform="weibo", account_id="other", text=written)])
    erase(home, person, "weibo")
    assert query(home, "SELECT text FROM posts") == [(left or written,)]


def test_erased_rows_are_counted_once_and_exports_say_so(home, tmp_path):
    owners = enumerate(["ana", "ana", "other"])
    publish(home, posts=[post_row(str(n), platform="weibo", account_id=owner) for n, owner in owners])
    for _ in range(2):
        erase(home, "ana", "weibo")
    export(home, "posts", file := tmp_path / "posts.csv")
    described = description(file)
    assert {"reason": "of an erased person: posts", "records": 2} in described["quality"][
        "removed_from_store"
    ]
    assert any("erasure has removed data" in remark for remark in described["remarks"])
