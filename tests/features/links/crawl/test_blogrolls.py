import gzip
from collections import Counter

import pytest
from lxml import html as lxml_html

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.links.crawl.capture import Capture, Entry
from crowdtrace.features.links.crawl.reading import read
from crowdtrace.features.links.crawl.urls import canonical
from crowdtrace.features.links.settings import WebCrawl
from tests.features.links.crawl.sites import (
    blog,
    crawl,
    html,
    linking,
    links,
    moved,
    short,
    states,
    text_file,
)
from tests.net.scripted import reply
from tests.support import NOON, query

BLOGROLLS = WebCrawl(name="blogs", blogrolls=True)


def finding(url, body, is_file=False):
    return read(Capture(Entry(url, 0, is_file), NOON, 200, [("Content-Type", "text/html")], body), BLOGROLLS)


def opml(*outlines):
    body = "".join(f"<outline {outline}/>" for outline in outlines)
    return reply(200, f"<opml><body>{body}</body></opml>".encode(), content_type="text/xml")


def test_the_real_pages(real_data):
    files = sorted((real_data / "blogrolls").glob("*.html.gz"))
    signs, anchors = Counter(), 0
    for file in files:
        body, url = gzip.decompress(file.read_bytes()), "https://blog.test/2020/01/post/"
        hrefs = [a.get("href") for a in lxml_html.fromstring(body).cssselect("ul.blogroll a")]
        found = finding(url, body)
        assert set(found.links) == {canonical(href, url) for href in hrefs} - {None}, file.name
        assert found.blog
        anchors += len(hrefs)
        signs[found.wordpress] += 1
    assert (len(files), anchors, signs["generator tag"], signs[None]) == (26, 433, 21, 0)


def test_the_recorded_replies_of_wordpress(real_data):
    folder, roll = (
        real_data / "responses/wordpress",
        ["http://alpha.example.test/", "http://beta.example.test/"],
    )
    assert list(finding("http://blog.test/", (folder / "home.html").read_bytes()).links) == roll
    file = finding("http://blog.test/wp-links-opml.php", (folder / "links.opml").read_bytes(), is_file=True)
    assert list(file.links) == roll


@pytest.mark.parametrize(
    ("page", "sign"),
    [
        ('<meta name="Generator" content="WordPress.com">', "generator tag"),
        ('<link rel="https://api.w.org/" href="/wp-json/">', "API link"),
        ('<img src="/wp-content/uploads/a.png">', "wp-content path"),
        ("<ul class='xoxo blogroll'></ul>", "blogroll list"),
        ('<p>WordPress</p><img src="https://other.test/wp-content/uploads/a.png">', None),
    ],
)
def test_recognising_wordpress(page, sign):
    assert finding("https://blog.test/", page.encode()).wordpress == sign


@pytest.mark.usefixtures("ranking")
def test_only_blogrolls_are_followed_and_other_links_are_kept_but_not_ranked(home, clock, serve):
    a, b, c, d, shop, advert = sites = [serve() for _ in range(6)]
    a.pages["/"] = blog(b.url, shop.url, f"{d.url}/gone/", body=linking(advert.url))
    a.pages["/wp-links-opml.php"] = opml(f'htmlUrl="{b.url}"', f'htmlUrl="{c.url}"')
    b.pages["/"] = '<link rel="blogroll" href="/friends.opml">'
    b.pages["/friends.opml"] = opml(f'xmlUrl="{a.url}/feed/"')
    c.pages["/"] = f'<div id="friends">{linking(a.url)}</div>{linking(advert.url)}'
    shop.pages["/"] = linking(advert.url)
    crawl(home, clock, a.url, blogrolls=True, blogroll_selector="#friends")
    assert advert.seen == []
    assert links(home, *sites, where="ranked") == {("A", "B"), ("A", "C"), ("B", "A"), ("C", "A")}
    assert links(home, *sites, where="NOT ranked") == {("A", "E"), ("A", "D/gone")}
    assert states(home, *sites) == dict.fromkeys("ABC", "crawled") | {"E": "not a blog", "D/gone": "failed"}
    assert query(home, "SELECT DISTINCT weight FROM links") == [(1,)]
    assert short(query(home, "SELECT source, target, found_on FROM links WHERE ranked"), *sites) == {
        *(("A", "B", "A/"), ("A", "C", "A/wp-links-opml.php")),
        *(("B", "A", "B/friends.opml"), ("C", "A", "C/")),
    }
    assert short(query(home, "SELECT node FROM node_scores"), *sites) == {("A",), ("B",), ("C",)}


def test_blogs_in_the_folders_of_one_host_stay_apart_and_posts_belong_to_their_blog(home, clock, serve):
    host = serve()
    api = f'<{host.url}/bo/wp-json/>; rel="https://api.w.org/"'
    host.pages |= {
        "/ann/": blog("/bo/my-first-post/", "/old-name/", "/ann/about/"),
        "/ann/about/": blog(),
        "/bo/my-first-post/": html("A post, with no side bar.", link=api),
        "/bo/": html(blog("/ann/"), link=api),
        "/old-name/": moved("/bo/"),
    }
    crawl(home, clock, f"{host.url}/ann/", blogrolls=True)
    assert states(home, host) == {"A/ann": "crawled", "A/bo": "crawled"}
    assert links(home, host) == {("A/ann", "A/bo"), ("A/bo", "A/ann")}


def test_a_dead_post_counts_for_its_blog_and_a_page_is_not_taken_for_a_missing_file(home, clock, serve):
    host, solo = serve(), serve({"/": blog()})
    host.pages |= {
        "/ann/": blog(f"{solo.url}/dead-post/", "/bo/dead-post/", "/bo/", "/dead-blog/", "/"),
        "/ann/wp-links-opml.php": moved("/"),
        "/bo/": blog(),
        "/": blog(solo.url),
    }
    crawl(home, clock, f"{host.url}/ann/", blogrolls=True)
    assert links(home, host, solo, where="ranked") == {
        ("A/ann", "B"),
        ("A/ann", "A/bo"),
        ("A/ann", "A"),
        ("A", "B"),
    }
    assert links(home, host, where="NOT ranked") == {("A/ann", "A/dead-blog")}


@pytest.mark.parametrize(
    ("url", "own_file", "folder"),
    [("/", "http://www.blog.test/wp/xmlrpc.php?rsd", "/wp/"), ("/ann/", "/xmlrpc.php", "/ann/")],
)
def test_where_the_blogroll_file_of_wordpress_lies(url, own_file, folder):
    page = blog(head=f'<link rel="https://api.w.org/" href="wp-json/"><link rel="EditURI" href="{own_file}">')
    assert finding(f"https://blog.test{url}", page.encode()).blogroll_files == [
        f"https://blog.test{folder}wp-links-opml.php"
    ]


@pytest.mark.parametrize("path", ["p/about.html", "search/label/food", "2020/01/soup.html"])
def test_a_page_of_other_software_belongs_to_its_blog(path):
    assert finding(f"https://blog.test/{path}", b'<link rel="blogroll" href="/a.opml">').blog == "blog.test"


def test_a_blog_that_refuses_crawlers_can_be_added_by_hand(home, clock, serve):
    shy = serve({"/robots.txt": text_file("User-agent: *\nDisallow: /")})
    friend = serve({"/": blog()})
    start = serve({"/": blog(shy.url)})
    crawl(home, clock, start.url, blogrolls=True)
    assert links(home, where="ranked") == set()
    crawl(home, clock, added_blogs=[f"{shy.url} {start.url}, {friend.url}"])
    assert links(home, start, shy, friend, where="ranked") == {("A", "B"), ("B", "A"), ("B", "C")}
    assert links(home, start, shy, friend, where="found_on IS NULL") == {("B", "A"), ("B", "C")}
    assert (shy.paths, states(home, start, shy)["B"]) == ([], "added by hand")


def test_the_last_blog_within_the_limit_gets_its_blogroll_file(home, clock, serve):
    other = serve()
    site = serve({"/": blog(), "/wp-links-opml.php": opml(f'htmlUrl="{other.url}"')})
    crawl(home, clock, site.url, blogrolls=True, max_pages=1)
    assert (links(home, site, other), other.seen) == ({("A", "B")}, [])


def test_a_seed_that_is_no_blog_is_named(home, clock, serve):
    with pytest.raises(CrowdtraceError, match="No seed is a blog"):
        crawl(home, clock, serve({"/": "A shop"}).url, blogrolls=True)
