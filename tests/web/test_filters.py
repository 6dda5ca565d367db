"""The filters and exports that the pages share."""

import io
import json
from zipfile import ZipFile

import openpyxl
import pytest
from lxml import html

from crowdtrace.core.home import Home
from crowdtrace.core.time import to_instant
from crowdtrace.exports import xlsx
from crowdtrace.platforms.stored_accounts import find_accounts
from crowdtrace.store.connection import reading
from tests.support import NOON, post_row
from tests.web.pages import follow, publish, rows, text
from tests.web.test_exports import exported
from tests.web.watched import account, at, verdict

ACCOUNTS = {
    "bluesky/did:plc:ana": ("ana.example", "Ana  Müller"),
    "bluesky/did:plc:fake": ("fake.example", "ana.example"),
    "mastodon/bo@social.example": ("bo@social.example", "Bo"),
    "facebook/1234567890": ("PortNews", "Port"),
    "weibo/1234567890": ("港口", None),
    "twitter/77": ("PortNews", None),
    "forum/9": ("cy", None),
}


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("named"))
    accounts = [
        account(key.partition("/")[2], platform=key.partition("/")[0], handle=handle, display_name=name)
        for key, (handle, name) in ACCOUNTS.items()
    ]
    post = post_row(1, platform="forum", account_id="9", url="https://www.talk.example/t/1")
    publish(home, accounts=accounts, posts=[post])
    with reading(home) as con:
        yield con


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("\u202a@Ana.example\u202c ", ["bluesky/did:plc:ana"]),
        ("https://bsky.app/profile/ana.example/post/3k?ref=x", ["bluesky/did:plc:ana"]),
        ("bsky.app/profile/did%3Aplc%3Aana", ["bluesky/did:plc:ana"]),
        (" ana mu\u0308ller", ["bluesky/did:plc:ana"]),
        ("https://social.example/@Bo", ["mastodon/bo@social.example"]),
        ("https://other.example/@bo@social.example", ["mastodon/bo@social.example"]),
        ("https://www.facebook.com/portnews/", ["facebook/1234567890"]),
        ("https://www.facebook.com/profile.php?id=1234567890", ["facebook/1234567890"]),
        ("https://weibo.com/u/1234567890", ["weibo/1234567890"]),
        ("https://x.com/portnews?s=20", ["twitter/77"]),
        ("talk.example/u/cy", ["forum/9"]),
        ("1234567890", ["facebook/1234567890", "weibo/1234567890"]),
        ("weibo/1234567890", ["weibo/1234567890"]),
        ("https://www.tiktok.com/@portnews", []),
        ("https://elsewhere.example/@bo", []),
        ("' OR true --", []),
        ("@", []),
        ("\x00", []),
    ],
)
def test_an_account_is_found_however_it_is_given(named, typed, meant):
    assert [found.key for found in find_accounts(named, typed)] == meant


def field(page, name):
    [found] = html.fromstring(page.text).xpath(
        f"//form[not(contains(@class, 'export'))]//input[@name='{name}']"
    )
    return found.value, " ".join(found.getparent().xpath("small/text()"))


@pytest.mark.parametrize(
    "address", ["posts?", "deletions?q=北京&", "deletions/gaps?", "trending?as_of=2026-03-02&"]
)
def test_every_page_takes_an_address_and_shows_the_handle(watched, address):
    page = watched.get(f"{address}account=https://bsky.app/profile/a.test").raise_for_status()
    assert field(page, "account") == ("a.test", "")
    assert ">a.test</bdi></a>" in page.text
    assert ">b.test</bdi></a>" not in page.text
    unknown = watched.get(f"{address}account=nobody").raise_for_status()
    assert field(unknown, "account") == ("nobody", "No stored account has this handle, address, name or id.")
    assert ">a.test</bdi></a>" not in unknown.text


def test_a_click_on_an_account_shows_its_handle(filled):
    page = follow(filled, filled.get("posts?source=news"), "<bdi>paper.test</bdi>")
    assert field(page, "account") == ("paper.test", "")
    assert len(rows(page, "posts")) == 4


def test_the_last_day_is_included_and_until_is_not(watched):
    days = {"source": "council", "since": "2026-03-01"}
    for end in ({"last_day": "2026-03-01"}, {"until": "2026-03-02"}):
        page = watched.get("deletions", params={**days, **end, "show": "all"}).raise_for_status()
        assert field(page, "last_day") == ("2026-03-01", "")
        assert (
            len(exported(watched, "deletions", **days, **end, show="all")) == len(rows(page, "archive")) == 10
        )
    timed = watched.get("posts?until=2026-03-01T13:00&last_day=")
    assert field(timed, "last_day") == ("2026-03-01", "Now before 2026-03-01 13:00:00 UTC")
    assert watched.get("posts?since=0001-01-01&last_day=9999-12-31").status_code == 200


@pytest.mark.parametrize("path", ["posts", "deletions", "deletions/rates", "deletions/edits"])
def test_a_faulty_field_is_marked_and_the_form_stays(watched, path):
    asked = "account=a.test&since=2026-03-02&last_day=2026-03-01"
    page = watched.get(f"{path}?{asked}")
    assert page.status_code == 400
    assert [field(page, name) for name in ("account", "since", "last_day")] == [
        ("a.test", ""),
        ("2026-03-02", ""),
        ("2026-03-01", "The last day is before the first."),
    ]
    assert "1 choice could not be used, so this page leaves it out" in text(page)
    assert "last_day=" not in page.text
    # A file could not say that a filter was left out.
    assert "Content-Disposition" not in watched.get(f"{path.partition('/')[0]}/export?{asked}").headers


@pytest.mark.parametrize("path", ["posts", "deletions"])
def test_a_faulty_search_is_explained_beside_it(watched, path):
    typed, fault = field(watched.get(path, params={"q": "(a OR b) c"}), "q")
    assert (typed, fault[:31]) == ("(a OR b) c", "Brackets do not group a search.")


def test_the_exports_have_what_the_pages_show(filled):
    posts = exported(filled, "posts", source="news")
    assert [(row["rank"], row["text"], row["account_handle"], row["crawl_state"]) for row in posts] == [
        (1, "Best", "paper.test", "complete"),
        (2, "Middling", "paper.test", "uncrawled"),
        (3, "Weak", "paper.test", "uncrawled"),
        (4, "Unnoticed", "paper.test", "empty"),
    ]
    assert {row["account_handle"] for row in exported(filled, "posts", table="comments")} == {"paper.test"}
    first = exported(filled, "overview", table="account_figures")[0]
    assert (first["account_handle"], first["interactions"], first["coverage"]) == ("paper.test", 100, 0.8)


def test_so_do_those_of_trending_and_deletions(watched):
    asked = {"as_of": "2026-03-02", "min_followers": "0"}
    shown, listed = (
        rows(watched.get("trending", params=asked), "trending"),
        exported(watched, "trending", **asked),
    )
    assert (
        [(row[0], row[3]) for row in shown]
        == [(str(row["rank"]), str(row["shares"])) for row in listed]
        != []
    )
    assert {row["post_id"]: row["deletion_cause"] for row in listed}["removed"] == "moderator"
    removed = {row["post_id"]: row for row in exported(watched, "deletions")}["removed"]
    assert (removed["text"], removed["posted_at"], removed["account_handle"]) == (
        "Protest in 北京 today",
        at(1),
        "a.test",
    )
    assert exported(watched, "deletions", table="watch_gaps")[0]["account_handle"] == "a.test"


@pytest.mark.slow
def test_the_periods_and_gaps_of_the_streams_are_exported(full):
    for table, starts in (("stream_periods", [at(30), at(35)]), ("stream_gaps", [at(32)])):
        listed = exported(full, "deletions", table=table)
        assert [(row["account_handle"], row["started_at"]) for row in listed] == [
            ("a.test", t) for t in starts
        ]
        assert "a.test" not in repr(exported(full, "deletions", table=table, contents="shared"))
        assert exported(full, "deletions", table=table, last_day="2026-03-01") == []


def test_the_export_of_a_source_has_its_own_gaps_and_no_others(client, home):
    for source, hour in (("One", 1), ("two", 11)):
        named = {"source": source, "platform": "test", "observed_at": NOON}
        spans = [
            {**named, "kind": kind, "address": "ws://127.0.0.1", "account_id": ""}
            | {"started_at": at(start), "ended_at": at(start + 1)}
            for kind in ("topics", "labels")
            for start in (hour, hour + 2)
        ]
        accounts = [
            {**named, "given_as": source, "account_id": source, "state": "ok"},
            {**named, "given_as": f"typo of {source}", "account_id": None, "state": "unavailable"},
        ]
        posts = [post_row(source, account_id=source)]
        publish(home, manifest={"source": source}, source_accounts=accounts, stream_spans=spans, posts=posts)

    def gaps(**filters):
        reply = client.get("posts/export", params={"format": "csv.zip", **filters}).raise_for_status()
        with ZipFile(io.BytesIO(reply.content)) as archive:
            found = json.loads(archive.read(archive.namelist()[1]))["gaps"]
        return (
            [gap["given_as"] for gap in found["accounts_not_read"]],
            [(gap["kind"], to_instant(gap["started_at"])) for gap in found["not_covered_by_the_stream"]],
        )

    assert gaps(source="one") == (["typo of One"], [("labels", at(2)), ("topics", at(2))])
    assert list(map(len, gaps())) == [2, 4]


def test_a_workbook_from_a_form_goes_on_where_excel_ends(client, home, monkeypatch):
    long = "Long 😀" * 6000
    publish(
        home, posts=[post_row(n, text=long if n == 1 else f"Row {n}", like_count=9 - n) for n in range(5)]
    )
    monkeypatch.setattr(xlsx, "MOST_ROWS", 2)
    book = openpyxl.load_workbook(
        io.BytesIO(client.get("posts/export?format=xlsx").raise_for_status().content)
    )
    assert book.sheetnames == ["Rows", "Rows (part 2)", "Rows (part 3)", "Description"]
    texts = []
    for sheet in book.worksheets[:-1]:
        header, *lines = sheet.values
        pieces = [place for place, name in enumerate(header) if name.partition(" (")[0] == "text"]
        texts += ["".join(line[place] or "" for place in pieces) for line in lines]
    assert texts == ["Row 0", long, "Row 2", "Row 3", "Row 4"]


def test_a_post_that_went_again_is_not_called_restored(client, home):
    publish(
        home,
        posts=[post_row(name, listed_at=NOON) for name in ("again", "back")],
        suspicions=[
            *(
                post_row(name, episode=1, conclusion="erased", seen_again_at=at(45))
                for name in ("again", "back")
            ),
            post_row("again", episode=2, last_seen_at=at(45), first_missing_at=at(46)),
        ],
        verdicts=[verdict(name, "author") for name in ("again", "back")],
    )
    for name, heading in (("again", "a Missing again, with no verdict"), ("back", "a Restored")):
        page = html.fromstring(client.get(f"deletions/post?platform=test&account=a&post={name}").text)
        assert " ".join(page.find(".//h1").text_content().split()) == heading
    listed = client.get("deletions?show=restored")
    assert [row[1].partition(" Deleted")[0] for row in rows(listed, "archive")] == [
        "Came back, and went again",
        "Restored",
    ]
    assert "1 restored post;" in text(listed)
