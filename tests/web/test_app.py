import subprocess
import sys
from pathlib import Path

import pytest

import crowdtrace
from crowdtrace.store.connection import writing
from crowdtrace.web.toolkit.format import percent
from crowdtrace.web.toolkit.navigation import all_pages
from tests.support import configure
from tests.web.pages import text

SLUGS = [page.slug for page in all_pages()]


@pytest.mark.parametrize("slug", SLUGS)
def test_an_empty_page_says_what_to_do(client, slug):
    page = client.get(slug).raise_for_status()
    dags = {"deletions": "deletion_watch", "people": "archive_co_mentions", "links": "web_crawl"}
    dags["evaluation"] = "nightly_evaluation"
    dag = dags.get(slug, "ranked_crawl")
    ways = {"overview": "Add a source", "sources": "First, name a source"}
    assert ways.get(slug, f"trigger {dag}") in text(page)
    assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("posts?page=0", 400, "page: Input should be greater than 0"),
        ("posts?since=yesterday", 400, "From (UTC) 'yesterday' is not a date"),
        ("posts?since=2026-02-01&until=2026-01-01", 400, "`since` must be before `until`"),
        ("posts?policy=loudest", 400, "Rank by Input should be 'likes'"),
        (f"posts?page={10**30}&since=0001-01-01&until=9999-12-31", 200, "26–34 of 34"),
        ("posts?source=%00%ff", 200, "No post matches"),
        ("posts/post?platform=test", 400, "account: Field required"),
        ("posts/post?platform=test&account=a&post=none", 404, "no such post"),
        ("posts/post?platform=test&account=a&post=1&likes_of=none", 404, "no such post or comment"),
        ("overview?accounts_page=x", 400, "accounts_page: Input should be a valid integer"),
        ("deletions?cause=censor", 400, "cause: Input should be 'author'"),
        ("deletions?source=%00&q=%00", 200, "Nothing matches"),
        ("deletions?q=row&account=nobody", 200, "No stored account has this"),
        ("deletions/rates?since=0001-01-01&until=9999-12-31", 200, "0 of the 34 posts in the store"),
        ("deletions/post?platform=test&account=a&post=none", 404, "no such post"),
        ("trending?window=year", 400, "window: Input should be '24h'"),
        (f"trending?min_followers={10**30}", 400, "Least followers Input should be less than"),
        ("quality?state=lost", 400, "State Input should be 'held'"),
        ("quality?source=none&check=none", 200, "No batch matches"),
        ("quality/import-none", 404, "There is no batch import-none"),
        ("quality/%3Cb%3E", 404, "There is no batch <b>"),
        ("static/none.js", 404, "Not found"),
        ("static/%00", 404, "Not found"),
        ("docs", 404, "no such page"),
        ("openapi.json", 404, "no such page"),
    ],
)
def test_an_odd_address_gets_a_clear_page(filled, address, status, message):
    page = filled.get(address)
    assert (page.status_code, page.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
    assert message in text(page)


@pytest.mark.parametrize("slug", SLUGS)
def test_invalid_settings_are_explained(client, home, slug):
    configure(home, sorces=[])
    page = client.get(slug)
    assert page.status_code == 503
    assert "sorces: there is no such setting" in text(page)


@pytest.mark.parametrize("slug", SLUGS)
def test_a_busy_store_is_explained_and_tried_again(client, home, slug):
    with writing(configure(home, store_wait_seconds=0.1)):
        page = client.get(slug)
    assert (page.status_code, page.headers["Refresh"]) == (503, "10")
    assert "The store is busy" in text(page)


def test_rounding_never_claims_all_or_nothing():
    assert [percent(share) for share in (0, 0.0001, 0.9999, 1)] == ["0%", "<0.1%", ">99.9%", "100%"]


def test_the_list_of_pages_is_cheap_for_tasks_to_import():
    script = "import sys; from crowdtrace.web.toolkit.navigation import all_pages; all_pages()\n"
    script += "print({'duckdb', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("folder", ["templates", "static"])
def test_no_file_of_a_feature_hides_that_of_another(folder):
    names = [file.name for file in Path(crowdtrace.__file__).parent.glob(f"**/{folder}/*")]
    assert len(set(names)) == len(names) > 0
