"""Pages that a browser shows, though their servers bend the rules."""

import gzip

import brotlicffi
import pytest
from backports import zstd

from crowdtrace.features.links.crawl.capture import Capture, Entry
from crowdtrace.features.links.crawl.reading import read
from crowdtrace.features.links.settings import WebCrawl
from tests.features.links.crawl.sites import crawl, graph, html, linking, links, problems
from tests.net.scripted import reply, verbatim
from tests.support import NOON

UNREAD = "OPML entry with no address that can be read"


def finding(body, content_type="text/html", is_file=False):
    capture = Capture(Entry("http://a.test/", 0, is_file), NOON, 200, [("Content-Type", content_type)], body)
    return read(capture, WebCrawl(name="web"))


def behind_cookie(name, otherwise):
    def step(handler):
        (html(linking("/found")) if name in handler.headers.get("Cookie", "") else otherwise)(handler)

    return step


def test_odd_replies_are_read_and_a_rebuild_agrees(home, clock, serve, real_data):
    def saved(name):
        return verbatim((real_data / "failing" / f"reply-{name}.http").read_bytes())

    body = linking("/found").encode()
    pages = {
        "/x-gzip": saved("x-gzip"),
        "/colon": saved("line-without-colon"),
        "/to-itself": behind_cookie("a=1", saved("cookie-redirect-to-itself")),
        "/round": behind_cookie("b=1", reply(302, b"", location="/consent")),
        "/zstd": reply(200, zstd.compress(body), content_encoding="zstd"),
        "/br": reply(200, brotlicffi.compress(body), content_encoding="br"),
        "/twice": reply(200, gzip.compress(gzip.compress(body)) + b"\n", content_encoding="gzip"),
        "/hints": verbatim(b"HTTP/1.1 103 Early Hints\r\nodd\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + body),
        "/xhtml": reply(200, b"<head><title/></head>" + body, content_type="application/xhtml+xml"),
    }
    others = {
        "/gbk": saved("gbk-query"),
        "/moved": reply(301, b"\x00\x01", location="/found", content_encoding="gzip"),
        "/never": reply(302, b"", location="/never", set_cookie="c=1"),
    }
    site = serve({"/": linking(*pages, *others), **pages, **others, "/found": "", "/tag?q=%B1%B1%BE%A9": ""})
    site.pages["/consent"] = reply(302, b"", location="/round", set_cookie="b=1")
    # The limit leaves no room for an address to count twice.
    crawl(home, clock, site.url, max_pages=len(site.pages))
    assert problems(home, site) == {"A/never": "redirect loop"}
    found = links(home, site, where="ranked")
    assert {source for source, target in found if target == "A/found"} == {
        "A/",
        *(f"A{path}" for path in pages),
    }
    assert ("A/gbk", "A/tag?q=%B1%B1%BE%A9") in found
    assert [site.paths.count(path) for path in ("/to-itself", "/round", "/never")] == [2, 2, 3]
    before = graph(home)
    crawl(home, clock, rebuild=True)
    assert graph(home) == before


@pytest.mark.parametrize(
    ("href", "encoding", "target"),
    [
        ("/北京?q=北京#北", "gbk", "%E5%8C%97%E4%BA%AC?q=%B1%B1%BE%A9"),
        ("/?q=&#x5317;", "gbk", "?q=%B1%B1"),
        ("/?q=é&amp;r=&#x5317;&amp;s=%C3%A9", "iso-8859-1", "?q=%E9&r=%26%2321271%3B&s=%C3%A9"),
        ("/?q=表", "shift_jis", "?q=%95\\"),
        ("/?q=é", "utf-8", "?q=%C3%A9"),
        ("/?q=é", "utf-16", "?q=%C3%A9"),
    ],
)
def test_a_query_is_sent_in_its_pages_encoding(href, encoding, target):
    def found(markup):
        return finding(markup.encode(encoding), f"text/html; charset={encoding}")

    assert list(found(linking(href)).links) == [f"http://a.test/{target}"]
    assert (
        found(f'<meta http-equiv=refresh content="0; url={href}">').redirects_to == f"http://a.test/{target}"
    )


@pytest.mark.parametrize(
    ("outline", "unread"),
    [
        ('<outline text="B" description="By <a href="/shop" rel="me">us</a>." xmlUrl="/b/feed/" />', 1),
        ('<outline text="B" type="rss" />', 1),
        ('<outline text="B" xmlUrl="/b/feed/ />\n<outline text="C" />', 2),
        ('<outline type="category" title="Empty"></outline><!-- <outline text="Old" /> -->', 0),
    ],
)
def test_an_opml_entry_that_cannot_be_read_is_counted(outline, unread):
    text = f"""<opml><body><outline text="Folder"><outline htmlUrl="/a/"/></outline>
        <outline htmlUrl="/y/"/>{outline}<outline htmlUrl="/z/"/></body></opml>"""
    found = finding(text.encode(), "text/xml", is_file=True)
    assert (list(found.links), found.dropped[UNREAD]) == (
        [f"http://a.test/{name}/" for name in "ayz"],
        unread,
    )


def test_the_opml_file_that_was_misread(real_data):
    found = finding((real_data / "failing" / "unescaped.opml").read_bytes(), "text/xml", is_file=True)
    assert (list(found.links), found.dropped) == (["http://a.test/one/"], {UNREAD: 1})
