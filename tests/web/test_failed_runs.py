"""What the pages say of a run that collected nothing."""

import json

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from tests.exports.files import command
from tests.features.links.crawl.sites import Site
from tests.features.links.crawl.sites import crawl as crawl_web
from tests.features.people.archives.warcs import extract, page, write
from tests.net.scripted import FakeClock, reply
from tests.simulation import add_post, crawl, harvest, source_on
from tests.support import configure, query
from tests.web.pages import follow, rows, text

pytestmark = pytest.mark.slow


@pytest.fixture
def broken():
    """A server that refuses everything, in a way that is not retried."""
    with Site(FakeClock(), {}) as site:
        site.otherwise = reply(429, b"", retry_after=86400)
        yield site


@pytest.fixture
def news(home, sandbox, world, paper):
    """Sets the source up, with changes."""
    add_post(world, paper, likes=3)
    return lambda maintenance=None, **changes: configure(
        home, sources=[source_on(sandbox, paper, **changes)], maintenance=maintenance
    )


def last_report(client, home, stage):
    [(batch_id,)] = query(home, "SELECT max(batch_id) FROM batches WHERE stage = ?", [stage])
    return client.get(f"quality/{batch_id}").raise_for_status()


def assert_not_green(client, report, *words):
    assert 'class="notice bad" id="outcome"' in report.text
    assert [word for word in ("Nothing collected", *words) if word not in text(report)] == []
    assert rows(client.get("quality"), "batches")[0][0] == "Nothing collected"


def test_a_harvest_that_is_turned_away_names_its_accounts_and_the_cause(client, home, news, broken):
    news(base_url=broken.url, maintenance={"stale_after_hours": 1e-6})
    with pytest.raises(CrowdtraceError, match="Nothing could be collected"):
        harvest(home)
    report = last_report(client, home, "harvest")
    assert_not_green(client, report, "paper.test", "asks for no requests until")
    assert "accounts_failed" not in text(report)
    assert "paper.test" in command(home, "batches", "show", report.url.path.rpartition("/")[2])
    overview = client.get("overview")
    [source] = rows(overview, "sources")
    assert source[0].endswith("Stale")
    assert source[3].startswith("Never The last attempt collected nothing")
    assert follow(client, overview, "The last attempt collected nothing").url == report.url


def test_a_failed_harvest_does_not_erase_the_last_success(client, home, news, broken):
    news()
    harvest(home)
    [(succeeded_at,)] = query(home, "SELECT max(observed_at) FROM internal.feed_walks")
    broken.otherwise = reply(403, b"")
    news(base_url=broken.url)
    with pytest.raises(CrowdtraceError, match="Nothing could be collected"):
        harvest(home, since="2020-01-01")
    report = last_report(client, home, "harvest")
    assert_not_green(client, report)
    assert [(name, "403" in cause) for name, cause in rows(report, "problems")] == [("paper.test", True)]
    [source] = rows(client.get("overview"), "sources")
    assert f"{succeeded_at:%Y-%m-%d %H:%M} UTC The last attempt collected nothing" in source[3]
    assert "Stale" not in source[0]
    news(maintenance={"stale_after_hours": 1e-6})
    assert rows(client.get("overview"), "sources")[0][0].endswith("Stale")
    harvest(home, since="2020-01-01")
    assert "collected nothing" not in text(client.get("overview"))
    assert 'class="notice good" id="outcome"' in last_report(client, home, "harvest").text


def test_a_harvest_of_feeds_that_answer_empty_is_no_success(client, home, news, broken, paper):
    profile = json.dumps({"did": paper.did, "handle": paper.handle, "postsCount": 300, "feed": []})
    broken.otherwise = reply(200, profile.encode(), content_type="application/json")
    news(base_url=broken.url, include_replies=True)
    harvest(home)
    report = last_report(client, home, "harvest")
    assert_not_green(client, report)
    assert [name for name, _ in rows(report, "problems")] == ["paper.test"]
    assert rows(client.get("overview"), "sources")[0][3].startswith("Never The last attempt")


def test_a_crawl_that_collected_nothing_is_not_the_last_crawl(client, home, news, broken):
    news()
    harvest(home)
    news(base_url=broken.url)
    with pytest.raises(CrowdtraceError, match="Nothing could be collected"):
        crawl(home)
    assert_not_green(client, last_report(client, home, "crawl"), "paper.test", "asks for no requests until")
    assert rows(client.get("overview"), "sources")[0][4].startswith(
        "Never The last attempt collected nothing"
    )


def test_a_round_of_the_watch_that_read_nothing(client, home, news, broken):
    news(base_url=broken.url, watch=True)
    with pytest.raises(CrowdtraceError, match="Nothing could be collected"):
        list(run_round(Home(home.path), WatchOptions()))
    assert_not_green(client, last_report(client, home, "watch"), "paper.test", "asks for no requests until")


def test_an_extraction_that_read_nothing_is_not_the_last_read(client, home, tmp_path):
    (file := tmp_path / "cut.wacz").write_bytes(b"PK\x03\x04....")
    with pytest.raises(CrowdtraceError, match="cut short"):
        extract(home, file)
    assert_not_green(client, last_report(client, home, "extract"), "cut.wacz", "cut short")
    assert rows(client.get("overview"), "collections")[0][-1].startswith("Never The last attempt")
    extract(home, write(tmp_path / "whole.warc", [page()]))
    assert rows(client.get("overview"), "collections")[0][-1].endswith("UTC")


def test_a_web_crawl_that_got_no_page(client, home, broken):
    broken.otherwise = reply(404, b"")
    with pytest.raises(CrowdtraceError, match="No page could be fetched"):
        crawl_web(home, FakeClock(), broken.url)
    assert_not_green(client, last_report(client, home, "webcrawl"), broken.url, "HTTP 404")


def test_a_budget_that_sources_share_counts_once(client, home, news, world, today):
    news(requests_per_day=50)
    harvest(home)
    harvest(home, source="news", accounts=[world.person("other.test").handle], save_as="more")
    overview = client.get("overview")
    assert "Requests today (UTC) 4 46 left of 50 budgeted " in text(overview)
    assert [row[5] for row in rows(overview, "sources")] == [
        f"4 of 50 46 left Shared with {other} 2 by this source" for other in ("more", "news")
    ]
