"""Settings and seeds as people give them."""

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.features.links.crawl.folder import latest_crawl
from crowdtrace.features.links.crawl.seed_file import read_seed_file
from crowdtrace.features.links.settings import WebCrawl
from tests.features.links.crawl.sites import collect, linking, plan_crawl

SEEDS = ["https://a.test/", "http://b.test/x,1.html", "https://c.test/"]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("s.txt", "a.test\n\n# Left\nhttp://b.test/x,1.html  # new\n<https://C.test>", "utf-8"),
        ("s.txt", "Parties\r\na.test\r\nhttp://b.test/x,1.html\r\nc.test\r\n", "utf-16"),
        ("s.csv", "URL\na.test\nhttp://b.test/x,1.html\nc.test\n", "utf-8-sig"),
        ("s.csv", 'a.test,left\n"http://b.test/x,1.html",right\n,\nc.test,left\n', "utf-8"),
        ("s.CSV", "Blogs;\nName;Website\nA.org;a.test\nCafé;http://b.test/x,1.html\nC; c.test\n", "cp1252"),
        ("s.tsv", "Parti\tAdresse\nA\ta.test\nB\thttp://b.test/x,1.html\nC\tc.test\n", "utf-8"),
    ],
)
def test_a_file_of_seeds(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_seed_file(tmp_path / name) == (SEEDS, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no web address"),
        ("a.test\nb test\n", "line 2: 'b test' is not one web address"),
        ("url\nb test\na.test\n", "line 2"),
        ("home,feed\na.test,a.test/feed\n", "several columns"),
        ("url,camp\nhttp://b.test/x,1.html,left\n", "line 2: there are more cells"),
        ('"a.test\nb.test\n', "quotation marks"),
    ],
)
def test_a_file_of_seeds_that_is_not_clear(tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_seed_file(tmp_path / "s.csv")


@pytest.mark.parametrize(
    ("text", "seeds"),
    [
        ("a.test,b.test;c.test", ["a.test", "b.test", "c.test"]),
        ("http://a.test,b.test", ["http://a.test", "b.test"]),
        ("a.test/x,1.html,www.b.test/,HTTP://c.test", ["a.test/x,1.html", "www.b.test/", "HTTP://c.test"]),
    ],
)
def test_several_seeds_on_a_line(text, seeds):
    assert WebCrawl(name="web", seeds=text).seeds == seeds


def test_a_crawl_that_turns_to_blogrolls_gets_their_scope(home, clock, serve):
    collect(plan_crawl(home, seeds=serve().url, scope="Neighbors", max_depth=0, delay_seconds=0), clock)
    settings = plan_crawl(home, blogrolls=True, again=True).manifest.parameters
    assert (settings["scope"], settings["max_depth"], settings["delay_seconds"]) == ("any", 0, 0)


def test_a_rebuild_leaves_a_crawl_that_was_cut_off_to_the_schedule(home, clock, serve):
    site = serve({"/": linking("/a", "/b")})
    collect(plan_crawl(home, seeds=site.url, minutes=1, delay_seconds=40), clock)
    collect(plan_crawl(home, rebuild=True), clock)
    scheduled = plan_crawl(home, trigger="scheduled")
    assert scheduled.manifest.job["crawl_id"] == latest_crawl(home, "web").crawl_id
