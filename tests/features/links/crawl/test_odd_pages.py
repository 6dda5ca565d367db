"""Odd pages, headers and robots.txt files, each read by itself."""

import pytest

from crowdtrace.features.links.crawl.capture import Capture, Entry
from crowdtrace.features.links.crawl.reading import read
from crowdtrace.features.links.crawl.visits import Robots
from crowdtrace.features.links.settings import WebCrawl
from tests.support import NOON


def finding(page="", headers=(), status=200):
    capture = Capture(Entry("http://a.test/d/", 0), NOON, status, list(headers), page.encode())
    return read(capture, WebCrawl(name="web"))


def test_a_frameset_links_to_its_frames():
    found = finding('<frameset><frame src="menu.html"><frame></frameset><iframe src="/advert"></iframe>')
    assert list(found.links) == ["http://a.test/d/menu.html"]


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0;url=", None),
        ("0; URL=''", None),
        ("3", None),
        ("30; url=/x", None),
        ("0; url=#top", None),
        ("0; URL='/x' ", "http://a.test/x"),
        ("0 url=/x", "http://a.test/x"),
        ("0.5,/l'avenir", "http://a.test/l'avenir"),
    ],
)
def test_a_refresh(content, target):
    assert finding(f'<meta http-equiv="Refresh" content="{content}">').redirects_to == target


@pytest.mark.parametrize(
    ("values", "follow"),
    [
        (["noindex nofollow"], False),
        (["noindex; nofollow"], False),
        (["Crowdtrace: nofollow"], False),
        (["max-snippet: 20, nofollow"], False),
        (["googlebot: noindex", "nofollow"], False),
        (["googlebot: noindex, nofollow"], True),
        (["max-image-preview: none"], True),
    ],
)
def test_whom_a_robots_header_is_for(values, follow):
    assert finding(headers=[("X-Robots-Tag", value) for value in values]).follow == follow


def test_a_huge_base_is_not_copied_into_each_link():
    assert finding(f'<base href="/{"x" * 10**5}/"><a href=a>').problem == "too tangled to read"


@pytest.mark.parametrize(
    ("name", "is_ours"),
    [
        ("Crowdtrace/0.1", True),
        ("crowdtrace (research crawler)", True),
        ("Crowd", False),
        ("Crowdtracer", False),
    ],
)
def test_which_group_of_a_robots_file_is_ours(name, is_ours):
    robots = Robots.parse(f"User-agent: *\rDisallow: /all\rUSER-AGENT : {name}\rDisallow: /named".encode())
    assert (robots.allows("http://a.test/all"), robots.allows("http://a.test/named")) == (
        is_ours,
        not is_ours,
    )


def test_a_robots_file_with_many_names_above_many_rules():
    names = "".join(f"User-agent: bot{number}\n" for number in range(10_000))
    rules = "".join(f"Disallow: /{number}/\n" for number in range(10_000))
    robots = Robots.parse(f"{names}User-agent: *\n{rules}".encode())
    assert (robots.allows("http://a.test/9999/"), robots.allows("http://a.test/")) == (False, True)
