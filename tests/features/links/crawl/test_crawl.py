"""What a crawl fetches, in which order, and the graph that it makes."""

import json

import pytest
from pydantic import ValidationError

from crowdtrace.core.errors import CrowdtraceError
from tests.features.links.crawl.sites import crawl, html, linking, links, moved, problems, short, states
from tests.net.scripted import reply
from tests.support import cli, configure, query

pytestmark = pytest.mark.slow


def test_the_command_crawls_and_ranks_and_counts_what_it_drops(home, tmp_path, serve):
    site = serve(
        {
            "/": "<title>Home <b></title>"
            + linking("a#top", "a?utm_source=x", "/gone", "mailto:x@a.test", "/"),
            "/a": '<base href="/deep/">' + linking("B", "http://["),
            "/deep/B": linking("/"),
        }
    )
    (seeds := tmp_path / "seeds.csv").write_text(f"Party;URL\nGreens;{site.url}\nPirates;\n")
    said = cli(home, "webcrawl", str(seeds), "--name", "web", "--delay", "0").stdout
    assert "seeds.csv gives 1 seed. Rows without one: 1." in said
    assert "3 pages fetched, 1 failed and 0 skipped. The graph has 3 pages with 3 links" in said
    assert site.paths == ["/", "/a", "/gone", "/deep/B"]
    assert links(home, site, where="ranked") == {("A/", "A/a"), ("A/a", "A/deep/B"), ("A/deep/B", "A/")}
    assert states(home, site)["A/gone"] == "failed"
    assert short(
        query(home, "SELECT url, status, found_on FROM web_pages WHERE outcome = 'failed'"), site
    ) == {("A/gone", 404, "A/")}
    assert dict(query(home, "SELECT reason, records FROM dropped_records")) == {
        "link that is not to the web, such as mailto:": 1,
        "malformed link": 1,
        "link within one node": 1,
    }
    assert query(home, "SELECT label FROM nodes WHERE node = ?", [site.url + "/"]) == [("Home <b>",)]
    assert query(home, "SELECT count(*) FROM node_scores") == [(3,)]
    assert "Crowdtrace/" in site.seen[0].headers["user-agent"]


@pytest.mark.parametrize(
    ("scope", "asked"),
    [("sites", [[], []]), ("neighbours", [["/"], []]), ("any", [["/", "/more"], ["/"]])],
)
def test_scopes(home, clock, serve, scope, asked):
    far = serve({"/": "far"})
    near = serve({"/": linking("/more", far.url), "/more": "more"})
    own = serve({"/": linking("/inner"), "/inner": linking(near.url)})
    crawl(home, clock, own.url, scope=scope)
    assert [own.paths, near.paths, far.paths] == [["/", "/inner"], *asked]
    assert states(home, own, near)["B/"] == ("not fetched" if scope == "sites" else "crawled")


def test_include_and_exclude(home, clock, serve):
    site = serve(
        {"/": linking("/news/1", "/news/print", "/shop", "/news/2"), "/news/2": moved("/news/print")}
    )
    crawl(home, clock, site.url, include="/news/", exclude="print")
    assert site.paths == ["/", "/news/1", "/news/2"]


def test_keywords_in_the_address_or_the_text_come_first(home, clock, serve):
    front = linking("/plain", "/sea-level") + '<a href="/both-sea_level">The <b>CLIMATE</b></a>'
    site = serve({"/": front, "/sea-level": '<a href="/deep">climate</a>'})
    crawl(home, clock, site.url, keywords=["climate, sea level"])
    assert site.paths == ["/", "/both-sea_level", "/sea-level", "/deep", "/plain"]


def test_the_most_linked_address_comes_first(home, clock, serve):
    site = serve(
        {"/": linking("/a", "/b", "/c", "/d"), "/a": linking("/d", "/d#again", "/c"), "/c": linking("/d")}
    )
    crawl(home, clock, site.url, order="in_links")
    assert site.paths == ["/", "/a", "/c", "/d", "/b"]


def test_each_limit_holds_and_can_be_raised(home, clock, serve):
    chain = serve({f"/{n}": linking(f"/{n + 1}") for n in range(20)})
    wide = serve({"/": linking(*range(20))})
    assert "past the limit of depth" in crawl(
        home, clock, f"{chain.url}/0", wide.url, max_depth=2, max_pages_per_site=5
    )
    assert (len(chain.paths), len(wide.paths)) == (3, 5)
    assert "stopped at max_pages" in crawl(home, clock, max_depth=50, max_pages_per_site=50, max_pages=19)
    assert len(chain.paths) + len(wide.paths) == 19
    assert "frontier is empty" in crawl(home, clock, max_pages=100)
    assert (len(chain.paths), len(wide.paths)) == (21, 21)
    assert query(home, "SELECT count(DISTINCT edition), count(*) FROM internal.edition_pages") == [(1, 42)]
    assert query(home, "SELECT count(*) FROM graph_editions") == [(3,)]


def test_a_sites_last_page_is_followed_through_its_redirect_and_each_seed_is_a_node(home, clock, serve):
    site, late = serve({"/": moved("/en/"), "/en/": linking("/more")}), serve()
    crawl(home, clock, site.url, late.url, max_pages_per_site=1, max_pages=2, connections=1)
    assert states(home, site, late) == {"A/en/": "crawled", "A/more": "not fetched", "B/": "not fetched"}


def test_time_runs_out_and_the_next_run_goes_on(home, clock, serve):
    site = serve({f"/{n}": linking(f"/{n + 1}") for n in range(7)})
    assert "Time ran out" in crawl(home, clock, f"{site.url}/0", minutes=1, delay_seconds=11)
    assert len(site.paths) == 5
    crawl(home, clock, delay_seconds=11)
    assert site.paths == [f"/{n}" for n in range(8)]


def test_one_site_is_one_node_and_links_stay_intact(home, clock, serve):
    blog = serve({"/": linking("/page:1"), "/page:1": "one", "/old": moved("/")})
    former = serve(
        {"/": moved(blog.url, 302), "/x": f'<meta http-equiv="refresh" content="0; URL={blog.url}">'}
    )
    target = serve({"/": "target"})
    wrapper = f"https://www.google.com/url?q={target.url}/&sa=D"
    start = serve({"/": linking(former.url, f"{former.url}/x", f"{blog.url}/old", wrapper)})
    crawl(home, clock, start.url, scope="any")
    assert links(home, start, blog, target) == {("A/", "B/"), ("A/", "C/"), ("B/", "B/page:1")}
    assert sorted(blog.paths) == ["/", "/old", "/page:1"]
    crawl(home, clock, level="site")
    assert states(home, start, blog, target) == dict.fromkeys("ABC", "crawled")


def test_a_site_link_weighs_as_many_as_the_pages_that_have_it(home, clock, serve):
    other = serve({"/": "", "/x": ""})
    site = serve({"/": linking("/2", other.url, f"{other.url}/x"), "/2": linking(other.url)})
    crawl(home, clock, site.url, level="site")
    assert short(query(home, "SELECT source, target, weight FROM links"), site, other) == {("A", "B", 2)}


def test_default_pages_are_merged_on_request(home, clock, serve):
    site = serve({"/": linking("/d/", "/d/index.html"), "/d/": "", "/d/index.html": linking("/")})
    crawl(home, clock, site.url)
    assert len(states(home)) == 3
    crawl(home, clock, merge_default_pages=True)
    assert links(home, site) == {("A/", "A/d/"), ("A/d/", "A/")}


def test_fields_from_a_page_in_a_legacy_encoding(home, clock, serve):
    page = '<meta charset="gbk"><h1>北京 <i>news</i><script>x()</script></h1><a class=by href="/ann">Ann</a>'
    site = serve({"/": reply(200, page.encode("gbk"), content_type="text/html")})
    crawl(home, clock, site.url, max_depth=0, fields=["headline=h1", "author = a.by @href", "none=h2"])
    [(fields,)] = query(home, "SELECT fields FROM web_pages")
    assert json.loads(fields) == {"headline": ["北京 news"], "author": ["/ann"], "none": []}


def test_a_page_may_ask_that_its_links_not_be_followed(home, clock, serve):
    site = serve(
        {
            "/": linking("/meta", "/header"),
            "/meta": '<meta name="ROBOTS" content="noindex, NoFollow">' + linking("/x"),
            "/header": html(linking("/y"), x_robots_tag="none"),
        }
    )
    crawl(home, clock, site.url)
    assert site.paths == ["/", "/meta", "/header"]
    assert links(home, site, where="NOT ranked") == {("A/meta", "A/x"), ("A/header", "A/y")}


def test_private_addresses_are_refused_unless_typed_or_allowed(home, clock, serve):
    inside = serve({"/": "secret", "/x": "secret"})
    site = serve({"/": linking(inside.url, "/jump"), "/jump": moved(f"{inside.url}/x")})
    site.pages["/"] += linking(f"https://{site.host}/")
    strict = configure(home)
    crawl(strict, clock, site.url)
    assert inside.seen == []
    assert problems(strict, site, inside) == {
        "B/": "private address",
        "B/x": "private address",
        # The seed's own host is tried, but has no TLS.
        "https://A/": "robots.txt could not be read",
    }
    crawl(configure(home, allow_private_addresses=True), clock, retry=True)
    assert sorted(inside.paths) == ["/", "/x"]


def test_a_crawl_with_no_page_says_why(home, clock, serve):
    with pytest.raises(CrowdtraceError, match=r"No page could be fetched.*HTTP 404"):
        crawl(home, clock, serve().url)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["--field", "a=h1 >>> b"], "not a CSS selector"),
        (["--field", "h1"], "NAME=SELECTOR"),
        (["--include", "("], "not a regular expression"),
        (["--order", "keywords"], "needs keywords"),
        (["--blogroll-selector", "ul"], "only for a crawl of blogrolls"),
        (["--name", "../up"], "letters, digits"),
    ],
)
def test_bad_settings_are_refused_before_any_request(home, serve, given, message):
    site = serve()
    done = cli(home, "webcrawl", site.url, "--name", "web", *given, check=False)
    assert (done.returncode, site.seen) == (1, [])
    assert message in done.stderr


def test_a_rebuild_cannot_also_crawl(home, clock):
    with pytest.raises(ValidationError, match="sends no request"):
        crawl(home, clock, rebuild=True, again=True)
