"""The Wayback Machine's and Common Crawl's paging, on loopback mocks of what they document."""

import gzip
import json
from functools import partial
from itertools import accumulate, pairwise
from urllib.parse import parse_qsl, urlsplit

import brotlicffi
import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.people.archives import index, rows
from crowdtrace.features.people.archives.index import Index
from crowdtrace.net.client import HttpClient
from tests.features.people.archives.warcs import (
    dictionary,
    digest,
    dropped,
    extract,
    frames,
    html,
    members,
    page,
    pages_in,
    revisit,
    skippable,
)
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.support import query

STAMP, MOMENT = "20090301120000", "Sun, 01 Mar 2009 12:00:00 GMT"
HEADER = ["urlkey", "timestamp", "original", "mimetype", "statuscode", "digest", "length"]


@pytest.fixture
def serve(monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr(index, "HttpClient", partial(HttpClient, clock=clock))

    def server(answer):
        def step(handler):
            address = urlsplit(handler.path)
            answer(address.path, dict(parse_qsl(address.query)), handler.headers)(handler)

        return ScriptedServer(clock, [step])

    return server


def row(name, mime="text/html", status="200"):
    return [f"test,news)/{name}", STAMP, f"http://news.test/{name}", mime, status, "-", "-"]


def as_json(value, status=200):
    return reply(status, json.dumps(value).encode())


def replayed(server):
    return sorted(seen.path.rpartition("/")[2] for seen in server.seen if seen.path.startswith("/web/"))


def test_wayback_is_paged_by_its_key_at_its_pace_and_a_repeat_fetches_only_what_is_missing(home, serve):
    listing = {
        None: [
            HEADER,
            row("a"),
            [*row("a")[:5], "ANOTHERDIGEST", "-"],
            row("logo", "image/png"),
            row("old", status="301"),
            [],
            ["k+1%2C"],
        ],
        "k+1%2C": [HEADER, row("a"), row("b", "warc/revisit", "-"), row("moved"), row("lost")],
    }
    trouble = {"b": [reply(429)], "lost": [reply(404)]}

    def answer(path, asked, _):
        if path == "/cdx/search/cdx":
            assert (asked["url"], asked["from"], asked["to"]) == (
                "news.test/*",
                "20090101000000",
                "20091231235959",
            )
            return as_json(listing[asked.get("resumeKey")])
        name = path.removeprefix(f"/web/{STAMP}id_/http://news.test/")
        if trouble.get(name):
            return trouble[name].pop()
        return reply(
            body=brotlicffi.compress(html()),
            content_type="text/html",
            content_encoding="br",
            memento_datetime=MOMENT.replace("2009", "2015") if name == "moved" else MOMENT,
            x_archive_orig_last_modified="Mon, 01 Jan 2001 00:00:00 GMT",
        )

    with serve(answer) as server:
        asked = {"cdx": f"{server.url}/cdx/search/cdx", "since": "2009-01-01", "until": "2010-01-01"}
        with pytest.raises(CrowdtraceError, match="1 capture could not be fetched"):
            extract(home, "news.test/*", **asked)
        assert dropped(home) == {
            "the same capture again": 2,
            "neither HTML nor plain text": 1,
            "HTTP status 301": 1,
            "the archive offered another capture instead": 1,
            "could not be fetched": 1,
        }
        first, second = (seen.at for seen in server.seen if "/cdx" in seen.path)
        refused, retried = (seen.at for seen in server.seen if seen.path.endswith("/b"))
        assert (second - first >= 2.5, retried - refused >= 60) == (True, True)
        server.seen.clear()
        extract(home, "news.test/*", **asked)
    assert (pages_in(home), replayed(server)) == (["a", "b", "lost"], ["lost", "moved"])
    assert query(home, "SELECT DISTINCT year(modified_at) FROM co_mentions") == [(2001,)]


def test_a_query_that_was_cut_off_fetches_no_page_twice(home, serve, monkeypatch):
    def answer(path, *_):
        if path.startswith("/web/"):
            return reply(body=html(), content_type="text/html", memento_datetime=MOMENT)
        return as_json([HEADER, *map(row, "abcdefgh")])

    read_text = rows.read_text
    with serve(answer) as server:
        monkeypatch.setattr(rows, "read_text", lambda one: 1 / 0 if one.url[-1] > "b" else read_text(one))
        with pytest.raises(ZeroDivisionError):
            extract(home, "news.test/*", cdx=f"{server.url}/cdx/search/cdx")
        monkeypatch.setattr(rows, "read_text", read_text)
        server.seen.clear()
        extract(home, "news.test/*", cdx=f"{server.url}/cdx/search/cdx")
    assert (pages_in(home), replayed(server)) == (list("abcdefgh"), list("cdefgh"))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(403, b"org.archive.wayback.exception.RobotAccessControlException"), "blocks this site"),
        (as_json([HEADER, [], ["same"]]), "in a circle"),
        (as_json({"error": "no"}), "not that of a CDX index"),
    ],
)
def test_an_index_that_gives_no_list_fails_with_its_cause(home, serve, answer, cause):
    with serve(lambda *_: answer) as server, pytest.raises(CrowdtraceError, match=cause):
        extract(home, "news.test/*", cdx=f"{server.url}/cdx/search/cdx")


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("/cdx/search/cdx", reply(body=b"")),
        ("/cdx/search/cdx", as_json([])),
        ("/crawl/cdx", as_json({"message": "No Captures found for: news.test"}, 404)),
    ],
)
def test_no_captures_is_no_failure(home, serve, path, answer):
    with serve(lambda *_: answer) as server:
        assert "No captures were found" in extract(home, "news.test/*", cdx=server.url + path)
    assert len(server.seen) == 1


def test_common_crawl_is_paged_by_number_and_read_by_range(home, serve):
    again = revisit("c", "2009-03-01T12:00:00Z", WARC_Payload_Digest=digest(html()))
    stored = members([page("a"), page("b"), again])
    rows = [
        {"timestamp": STAMP, "url": f"http://news.test/{name}", "mime": "text/html", "status": "200"}
        | {"filename": "crawl-data/one.warc.gz", "offset": str(offset), "length": str(len(member))}
        for name, member, offset in zip("abc", stored, accumulate(map(len, stored), initial=0), strict=False)
    ]
    slow_down = [reply(503)]

    def answer(path, asked, headers):
        if path == "/collinfo.json":
            years = {"CC-MAIN-2009": "2009", "CC-MAIN-2024": "2024"}
            return as_json(
                [
                    {"cdx-api": f"{server.url}/{name}-index", "from": f"{year}-01-01", "to": f"{year}-12-31"}
                    for name, year in years.items()
                ]
            )
        if path == "/data/crawl-data/one.warc.gz":
            first, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
            return reply(206, b"".join(stored)[first : last + 1])
        if path != "/CC-MAIN-2009-index" or int(asked.get("page", 0)) > 1:
            return reply(400)
        if "showNumPages" in asked:
            return slow_down.pop() if slow_down else as_json({"pages": 2, "pageSize": 5, "blocks": 7})
        listed = rows[2:] if asked["page"] == "1" else rows[:2]
        return reply(body="".join(json.dumps(one) + "\n" for one in listed).encode())

    with serve(answer) as server:
        asked = {
            "cdx": f"{server.url}/collinfo.json",
            "cdx_files": f"{server.url}/data",
            "until": "2010-01-01",
        }
        extract(home, "news.test/*", **asked)
    assert pages_in(home) == ["a", "b", "c"]
    assert server.times[2] - server.times[1] >= 60
    assert query(home, "SELECT requests FROM batches") == [(8,)]
    assert query(home, "SELECT max(byte_offset) FROM captures") == [(int(rows[2]["offset"]),)]


def test_the_public_indexes_by_name():
    crawl = Index.named("cc-main-2024-10", None)
    assert crawl == Index(
        "https://index.commoncrawl.org/CC-MAIN-2024-10-index", "https://data.commoncrawl.org"
    )
    assert crawl.paces == Index.named("Common Crawl", None).paces == (1, 1)
    replay = Index.named("Wayback", None).replay_url(STAMP, "http://a.test/?b")
    assert replay == f"https://web.archive.org/web/{STAMP}id_/http://a.test/?b"
    with pytest.raises(CrowdtraceError, match="is no index"):
        Index.named("waybak", None)


def replay(**headers):
    return reply(**{"body": html(), "content_type": "text/html", "memento_datetime": MOMENT, **headers})


def test_archived_errors_and_the_archives_own_notices_are_no_pages_and_stop_nothing(home, serve):
    notice = html("Sorry. This URL has been excluded from the Wayback Machine. Ann Lee met Bob Hope.")
    replies = {
        "throttled": replay(status=429, retry_after=86400),
        "down": replay(status=503),
        "excluded": reply(body=gzip.compress(notice), content_type="text/html", content_encoding="gzip"),
        "forbidden": reply(403, notice),
        "offline": reply(body=html("Brewster Kahle and Mark Graham are sorry."), content_type="text/html"),
        "quoting": replay(body=notice),
    }

    def answer(path, *_):
        return replies.get(path.rpartition("/")[2]) or as_json([HEADER, *map(row, replies)])

    with serve(answer) as server, pytest.raises(CrowdtraceError, match="1 capture could not be fetched"):
        extract(home, "news.test/*", cdx=f"{server.url}/cdx/search/cdx")
    assert (replayed(server), pages_in(home, "captures")) == (sorted(replies), ["quoting"])
    assert server.times[-1] < 10
    assert dropped(home) == {
        **{"HTTP status 429": 1, "HTTP status 503": 1},
        **{"excluded by the archive": 2, "could not be fetched": 1},
    }


def test_wayback_goes_on_from_its_key_after_a_kill_or_a_failure_and_its_index_keeps_its_pace(
    home, serve, monkeypatch
):
    broken = {"3": reply(504)}

    def answer(path, asked, _):
        if path.startswith("/web/"):
            return replay()
        key = int(asked.get("resumeKey", 0))
        listed = [HEADER, row(f"{key}a"), row(f"{key}b"), row(f"{key}c", "image/png")]
        return broken.get(str(key)) or as_json(listed + [[], [str(key + 1)]] * (key < 4))

    def run():
        server.seen.clear()
        extract(home, "news.test/*", cdx=f"{server.url}/cdx/search/cdx", requests_per_second=100)

    def keys():
        return "".join(
            seen.path.partition("resumeKey=")[2] or "0" for seen in server.seen if "/cdx" in seen.path
        )

    read_text = rows.read_text
    with serve(answer) as server:
        monkeypatch.setattr(rows, "read_text", lambda one: 1 / 0 if one.url[-2] == "2" else read_text(one))
        with pytest.raises(ZeroDivisionError):
            run()
        listed_at = [seen.at for seen in server.seen if "/cdx" in seen.path]
        assert min(later - earlier for earlier, later in pairwise(listed_at)) >= 2.5
        assert server.times[2] - server.times[0] < 1
        monkeypatch.setattr(rows, "read_text", read_text)
        with pytest.raises(CrowdtraceError, match="failed 11 times: HTTP 504"):
            run()
        assert keys().startswith("233")
        assert server.times[-1] - server.times[-11] > 200
        broken.clear()
        run()
        assert (keys(), len(pages_in(home))) == ("34", 10)
        assert query(home, "SELECT records, captures, problem, progress FROM archive_files") == [
            (15, 10, None, None)
        ]
        assert dropped(home) == {"neither HTML nor plain text": 5}
        run()
        assert (keys(), replayed(server)) == ("01234", [])


class CommonCrawl:
    """Crawls of two pages with one capture each, in one `.warc.zst` with a dictionary."""

    def __init__(self, crawls):
        self.crawls, self.trouble, self.asked = crawls, {}, []
        self.file, self.rows = skippable(dictionary().dict_content), {}
        for name in (crawl + number for crawl in crawls for number in "01"):
            [frame] = frames([page(name)], dictionary())
            place = {"filename": "one.warc.zst", "offset": len(self.file), "length": len(frame)}
            self.rows[name] = {
                "timestamp": STAMP,
                "url": f"http://news.test/{name}",
                "status": "200",
                **place,
            }
            self.file += frame

    def __call__(self, path, asked, headers):
        if path == "/collinfo.json":
            return as_json([{"cdx-api": f"http://{headers['Host']}/{crawl}-index"} for crawl in self.crawls])
        if path.startswith("/data/"):
            first, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
            return self.trouble.get(first) or reply(206, self.file[first : last + 1])
        name = path[1] + asked.get("page", "")
        self.asked.append(name)
        return self.trouble.get(name) or as_json(self.rows.get(name, {"pages": 2}))

    def run(self, home, server):
        self.asked.clear()
        return extract(home, "news.test/*", cdx=f"{server.url}/collinfo.json", cdx_files=f"{server.url}/data")


def test_a_crawl_a_page_or_a_capture_that_fails_is_noted_and_alone_asked_again(home, serve):
    service = CommonCrawl("abcd")
    service.trouble = {"a": reply(503), "b0": reply(504), service.rows["c0"]["offset"]: reply(503)}
    with serve(service) as server:
        causes = "a-index: .*HTTP 503.*b-index, page 1 of 2: .*HTTP 504.*1 capture could not"
        with pytest.raises(CrowdtraceError, match=causes):
            service.run(home, server)
        assert pages_in(home) == ["b1", "c1", "d0", "d1"]
        service.trouble.clear()
        service.run(home, server)
    assert (sorted(service.asked), pages_in(home)) == (["a", "a0", "a1", "b0", "c0"], sorted(service.rows))
    assert query(home, "SELECT records, captures, problem, progress FROM archive_files") == [
        (8, 8, None, None)
    ]


def test_crawls_that_always_fail_do_not_keep_the_next_run_from_the_others(home, serve):
    service = CommonCrawl("abcdef")
    service.trouble = dict.fromkeys("abcde", reply(403))
    with serve(service) as server:
        with pytest.raises(CrowdtraceError, match="5 crawls in a row failed"):
            service.run(home, server)
        assert service.asked == list("abcde")
        with pytest.raises(CrowdtraceError, match="e-index: the index answered HTTP 403"):
            service.run(home, server)
    assert pages_in(home) == ["f0", "f1"]


def test_a_host_that_turns_us_away_is_left_and_a_cursor_that_no_longer_fits_is_forgotten(home, serve):
    service = CommonCrawl("ab")
    with serve(service) as server:
        for status, asked in ((429, {"a", "a0", "a1"}), (400, {"b", "b0", "b1", "a1"})):
            service.trouble = {"a1": reply(status)}
            with pytest.raises(CrowdtraceError, match=f"HTTP {status}"):
                service.run(home, server)
            assert set(service.asked) == asked
        service.trouble.clear()
        service.run(home, server)
    assert (service.asked, pages_in(home)) == (["a", "a0", "a1"], sorted(service.rows))
