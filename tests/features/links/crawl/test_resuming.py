"""Kills, rebuilds from the WARC files, and crawling anew."""

import os
import subprocess
from collections import Counter

import pytest
from warcio.archiveiterator import ArchiveIterator

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from tests.features.links.crawl.sites import crawl, graph, html, linking, moved
from tests.features.people.archives.warcs import extract
from tests.support import CROWDTRACE, cli, query

pytestmark = pytest.mark.slow


@pytest.fixture
def site(serve):
    pages = {f"/{n}": f"<title>Page {n}</title><h1>{n}</h1>" + linking(f"/{n % 5 + 1}") for n in range(1, 6)}
    pages["/5"] += linking("/old", "/gone", "/a.pdf") + "<p>Angela Merkel met Barack Obama in Berlin.</p>"
    return serve({**pages, "/old": moved("/2")})


def folder_of(home):
    return max((home.path / "crawls" / "web").iterdir())


def test_a_kill_costs_at_most_one_page(home, tmp_path, clock, site):
    whole = Home(tmp_path / "whole")
    crawl(whole, clock, f"{site.url}/1")
    expected, fourth = Counter(site.paths), site.pages["/4"]
    site.seen.clear()
    site.pages["/4"] = [lambda _: process.kill(), fourth]
    arguments = ["webcrawl", f"{site.url}/1", "--name", "web", "--delay", "0"]
    process = subprocess.Popen([CROWDTRACE, "--home", home.path, *arguments])
    assert process.wait(120) == -9
    cli(home, *arguments)
    assert graph(home) == graph(whole)
    assert Counter(site.paths) - expected == {"/4": 1}


def test_a_torn_record_is_fetched_again_and_a_damaged_one_is_named(home, clock, site):
    crawl(home, clock, f"{site.url}/1", max_pages=5)
    before, [file] = graph(home), folder_of(home).glob("*.warc.gz")
    os.truncate(file, file.stat().st_size - 20)
    crawl(home, clock, retry=True)
    assert (graph(home), site.paths[5:]) == (before, ["/5"])
    last = max(folder_of(home).glob("*.warc.gz"))
    last.write_bytes(last.read_bytes()[:-100] + bytes(5000))
    crawl(home, clock, retry=True)
    assert (graph(home), site.paths[5:]) == (before, ["/5", "/5"])
    content = file.read_bytes()
    file.write_bytes(content[:-60] + bytes(30) + content[-30:])
    with pytest.raises(CrowdtraceError, match=r"00001\.warc\.gz is damaged at offset"):
        crawl(home, clock, rebuild=True)
    assert graph(home) == before


@pytest.mark.usefixtures("ranking")
def test_a_rebuild_gives_the_same_graph_though_the_site_has_changed(home, clock, site):
    crawl(home, clock, f"{site.url}/1")
    before, ranks = graph(home), query(home, "SELECT node, urank FROM node_scores ORDER BY 1")
    site.pages.clear()
    site.seen.clear()
    assert "rebuilt from its WARC files" in crawl(home, clock, rebuild=True)
    assert (graph(home), query(home, "SELECT node, urank FROM node_scores ORDER BY 1")) == (before, ranks)
    crawl(home, clock, rebuild=True, fields=["number=h1"])
    assert query(home, "SELECT sum((fields ->> '$.number[0]')::INT) FROM web_pages") == [(15,)]
    assert site.seen == []


def test_each_address_leads_to_its_record_and_the_crawl_is_an_archive(home, clock, site):
    crawl(home, clock, f"{site.url}/1")
    pages = query(home, "SELECT url, warc_file, record_id FROM web_pages")
    with (home.path / pages[0][1]).open("rb") as file:
        records = {}
        for record in ArchiveIterator(file, check_digests="raise"):
            record.content_stream().read()
            records[record.rec_headers["WARC-Record-ID"]] = record.rec_headers["WARC-Target-URI"]
    assert len(pages) == 8
    assert all(records[record_id] == url for url, _, record_id in pages)
    extract(home, home.path / "crawls" / "web", name="crawled")
    assert query(home, "SELECT person1, person2, url FROM co_mentions") == [
        ("Angela Merkel", "Barack Obama", f"{site.url}/5")
    ]


def test_another_scope_needs_a_new_crawl_which_keeps_the_old(home, clock, site):
    crawl(home, clock, f"{site.url}/1")
    with pytest.raises(CrowdtraceError, match="another value of `exclude`"):
        crawl(home, clock, exclude="/4$")
    crawl(home, clock, exclude="/4$", again=True)
    assert query(home, "SELECT count(*) FROM internal.edition_pages GROUP BY edition ORDER BY 1") == [
        (3,),
        (8,),
    ]
    assert query(home, "SELECT count(*) FROM web_pages") == [(3,)]


def test_a_crawl_that_collapses_is_held_and_the_last_graph_stays(home, clock, serve):
    site = serve({"/": linking(*range(20))})
    site.otherwise = html("")
    crawl(home, clock, site.url)
    before = graph(home)
    site.pages["/"] = "Checking your browser."
    with pytest.raises(CrowdtraceError, match="crawl_volume"):
        crawl(home, clock, again=True)
    assert graph(home) == before
    assert query(home, "SELECT stage FROM batches WHERE state = 'held'") == [("webcrawl",)]
