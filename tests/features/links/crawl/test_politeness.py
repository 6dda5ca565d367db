"""Not getting banned, and not getting trapped."""

import gzip
import logging
import threading
import time
from itertools import pairwise

import pytest

from crowdtrace.core.errors import CrowdtraceError
from tests.features.links.crawl.sites import crawl, html, linking, moved, problems, text_file
from tests.net.scripted import drip, endless, hang_up, reply, stall
from tests.support import query

pytestmark = pytest.mark.slow


def gaps(site):
    return [later - earlier for earlier, later in pairwise(site.times)]


def test_the_default_pause_is_a_second(home, clock, serve):
    site = serve({"/": linking("/a", "/b")})
    crawl(home, clock, site.url, delay_seconds=None)
    assert gaps(site) == [1, 1, 1]


def test_retry_after_is_waited_for_and_nothing_is_lost(home, clock, serve):
    site = serve({"/": [reply(429, b"", retry_after=7), linking("/a")], "/a": ""})
    crawl(home, clock, site.url, delay_seconds=1)
    assert (site.paths, gaps(site)) == (["/", "/", "/a"], [1, 7, 1])
    assert problems(home) == {}


def test_crawl_delay_is_obeyed_also_by_the_next_run(home, clock, serve):
    site = serve({"/robots.txt": text_file("User-agent: *\nCrawl-delay: 10"), "/": linking("/a", "/b")})
    crawl(home, clock, site.url, max_pages=2)
    crawl(home, clock, max_pages=3)
    assert gaps(site) == [10, 10, 10]
    crawl(home, clock, again=True)
    assert set(gaps(site)) == {10}


def test_a_spent_monthly_quota_stops_that_host_cleanly(home, clock, serve):
    spent = serve({"/": linking("/a", "/b"), "/a": reply(429, b"", retry_after=30 * 86400)})
    other = serve({"/": linking("/a"), "/a": ""})
    assert "asks for a pause" in crawl(home, clock, spent.url, other.url)
    assert "The frontier keeps 2" in crawl(home, clock)
    assert (spent.paths, other.paths) == (["/", "/a"], ["/", "/a"])


@pytest.mark.parametrize("robots", [reply(503, b""), reply(501, b""), hang_up])
def test_an_unreadable_robots_file_means_stay_out(home, clock, serve, robots):
    site = serve({"/robots.txt": robots, "/": ""})
    with pytest.raises(CrowdtraceError, match=r"robots\.txt could not be read"):
        crawl(home, clock, site.url)
    assert site.paths == []
    del site.pages["/robots.txt"]
    crawl(home, clock, retry=True)
    assert site.paths == ["/"]


def test_robots_rules_hold_behind_redirects(home, clock, serve):
    rules = "User-agent: *\nDisallow: /\n\nUser-agent: crowdtrace\nDisallow: /private"
    pages = {"/": linking("/private/a", "/jump"), "/jump": moved("/private/b")}
    twice = reply(301, b"", location="/rules", Location="/rules")
    site = serve({"/robots.txt": twice, "/rules": text_file(rules), **pages})
    crawl(home, clock, site.url)
    assert site.paths == ["/rules", "/", "/jump"]
    assert problems(home, site) == dict.fromkeys(["A/private/a", "A/private/b"], "refused by robots.txt")


def test_one_request_at_a_time_to_each_host_and_many_hosts_at_once(home, clock, serve):
    together, busy, overlaps = threading.Barrier(4), set(), []

    def page(handler):
        if handler.server in busy:
            overlaps.append(handler.path)
        busy.add(handler.server)
        together.wait(20)
        time.sleep(0.02)
        busy.discard(handler.server)
        html(linking("/1", "/2", "/3"))(handler)

    sites = [serve(dict.fromkeys(["/", "/1", "/2", "/3"], page)) for _ in range(4)]
    assert "16 pages fetched, 0 failed" in crawl(home, clock, *(site.url for site in sites))
    assert overlaps == []


def test_each_trap_costs_little_and_a_log_line(home, clock, serve, monkeypatch, caplog):
    monkeypatch.setattr("crowdtrace.features.links.crawl.crawl.TIMEOUT_SECONDS", 2)
    traps = {
        "/ping": (moved("/pong"), None),
        "/pong": (moved("/ping"), "redirect loop"),
        "/self": (moved("/self"), "redirect loop"),
        "/cookie": (html("", set_cookie="town=Zürich"), None),
        "/nowhere": (reply(302, b""), "bad redirect"),
        "/broken": (moved("http://["), "unusable reply"),
        "/drip": (drip, "too slow"),
        "/stall": (stall, "too slow"),
        "/endless": (endless, "too large"),
        "/bomb": (reply(200, gzip.compress(bytes(10**8), 1), content_encoding="gzip"), "too large"),
        "/film": (reply(200, b"", content_type="video/mp4", content_length=10**10), "not a web page"),
        "/paper.PDF": (None, "not a web page"),
        "/nested": ("<div>" * 100_000, "too tangled to read"),
        "/wide": ("<p " + " ".join(f"a{n}=1" for n in range(100_000)) + ">", "too tangled to read"),
        "/" + "x" * 3000: (None, "the address is too long"),
    }
    site = serve({"/": linking(*traps), **{path: step for path, (step, _) in traps.items() if step}})
    with caplog.at_level(logging.INFO):
        crawl(home, clock, site.url)
    expected = {f"A{path}": problem for path, (_, problem) in traps.items() if problem}
    assert problems(home, site) == expected
    assert sorted(site.paths) == sorted(site.pages)
    assert len([line for line in caplog.messages if line.startswith(("Failed", "Skipped"))]) == len(expected)


def test_sites_without_end(home, clock, serve):
    def onward(handler):
        kind, _, number = handler.path.partition("=")
        following = f"{kind}={int(number or 0) + 1}"
        steps = {"/calendar?month": html(linking(following)), "/hop?n": moved(following)}
        steps.get(kind, html(linking("deeper/")))(handler)

    site = serve({"/": linking("/calendar?month=1", "/hop?n=1", "/deeper/"), "/robots.txt": text_file("")})
    site.otherwise = onward
    assert "frontier is empty" in crawl(home, clock, site.url)
    assert problems(home, site) == {
        "A/calendar?month=51": "a calendar",
        "A/hop?n=11": "too many redirects",
        "A" + "/deeper" * 4 + "/": "the address repeats itself",
    }


def test_a_failing_host_is_left_alone(home, clock, serve):
    site = serve({"/": linking(*range(100)), "/robots.txt": text_file("")})
    site.otherwise = reply(500, b"")
    assert "failed 20 times in a row" in crawl(home, clock, site.url)
    assert len(site.paths) == 21
    site.otherwise = html("")
    crawl(home, clock, retry=True)
    assert query(home, "SELECT outcome, count(*) FROM web_pages GROUP BY 1") == [("page", 101)]
