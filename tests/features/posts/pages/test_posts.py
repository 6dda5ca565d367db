import re

import pytest

from tests.support import NOON, post_row
from tests.web.pages import charts, follow, part, rows, text, through_gate

POST_ONE = {"platform": "test", "account": "a", "post": "1"}


def titles(page):
    return re.findall(r'class="excerpt"[^>]*>([^<]*)', page.raise_for_status().text)


def thread(page):
    found = re.findall(r'comment level-(\d).*?dir="auto">([^<]*)', part(page, "comments"), re.DOTALL)
    return [(int(level), said) for level, said in found]


def test_posts_are_ranked_with_their_counts_and_state(filled):
    listed = rows(filled.get("posts?source=news"), "posts")
    assert [[*row[:2], *row[3:]] for row in listed] == [
        ["1", "Best paper.test Simulated", "78", "2", "0", "Crawled"],
        ["2", "Middling paper.test Simulated", "15", "0", "0", "Not crawled yet"],
        ["3", "Weak paper.test Simulated", "5", "0", "0", "Not crawled yet"],
        ["4", "Unnoticed paper.test Simulated", "0", "0", "0", "Nothing to crawl"],
    ]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("account=@Paper.test&policy=chronological", ["Unnoticed", "Weak", "Middling", "Best"]),
        ("since=2016-01-01&policy=lifetime", ["Unnoticed", "Weak", "Middling", "Best"]),
        ("state=uncrawled", ["Middling", "Weak"]),
        ("state=empty", ["Unnoticed"]),
        ("state=complete&source=&account=&since=&until=&unknown=1", ["Best"]),
        ("state=imported&policy=comments&page=2", [f"Row {n}" for n in (4, 3, 2, 1, 0)]),
        ("source=test&page=99", [f"Row {n}" for n in range(25, 30)]),
        ("until=2015-03-02&page=2", [f"Row {n}" for n in range(25, 30)]),
        ("until=2015-03-01T12:00", []),
        ("account=' OR true --", []),
    ],
)
def test_filters(filled, filters, expected):
    assert titles(filled.get(f"posts?{filters}")) == expected


def test_paging_keeps_the_filters_and_shows_each_post_once(filled):
    first = filled.get("posts?source=test&policy=random")
    second = follow(filled, first, "Next")
    assert sorted(titles(first) + titles(second)) == sorted(f"Row {n}" for n in range(30))
    assert rows(second, "posts")[0][0] == "26"


def test_a_post_has_its_history_media_thread_likes_and_batch(filled):
    page = follow(filled, filled.get("posts"), "Best")
    assert [row[1] for row in rows(page, "history")] == ["78", "70"]
    assert [likes for _, likes in charts(page)[0]["Likes"]] == [70, 78]
    assert "Alt text: A harbour at dawn" in text(page)
    assert "<img" not in page.text
    assert thread(page) == [(0, "First comment"), (1, "Reply to the first"), (0, "Second comment")]
    assert "1–20 of 78" in part(page, "likes")
    assert sorted(row[0] for row in rows(follow(filled, page, "2 likes"), "likes")) == [
        "fan00.test",
        "fan01.test",
    ]
    assert "Harvest of News" in text(follow(filled, page, re.search(r"harvest-[\w-]+", page.text)[0]))


def test_an_uncrawled_post_says_why_it_has_no_likes(filled):
    assert "No likes are collected yet" in text(follow(filled, filled.get("posts"), "Middling"))


def test_orphans_loops_and_deep_threads_all_show(client, home):
    parents = {"a": "missing", "b": "c", "c": "b", "d00": "1"}
    parents |= {f"d{n:02}": f"d{n - 1:02}" for n in range(1, 30)}
    comments = [post_row(1, comment_id=name, parent_id=parent, text=name) for name, parent in parents.items()]
    through_gate(home, posts=[post_row(1)], comments=comments)
    first = client.get("posts/post", params=POST_ONE)
    shown = thread(first) + thread(follow(client, first, "Next"))
    assert shown == [(0, "a"), *((min(n, 6), f"d{n:02}") for n in range(30)), (0, "b"), (1, "c")]


@pytest.mark.parametrize(
    ("url", "linked"),
    [
        ("https://example.test/a?b=c", True),
        ("javascript:alert(1)//http://a", False),
        ("//example.test", False),
    ],
)
def test_only_web_addresses_become_links(client, home, url, linked):
    media = {"platform": "test", "account_id": "a", "post_id": "1", "position": 1, "observed_at": NOON}
    through_gate(home, posts=[post_row(1, url=url)], post_media=[{**media, "url": url}])
    page = client.get("posts/post", params=POST_ONE)
    assert text(page).count(url) == 2
    assert re.findall(r'href="([^"]*)"', part(page, "post")) == ([url, url] if linked else [])
