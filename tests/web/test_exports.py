import io
import json
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from tests.exports.files import read
from tests.platforms.facebook import FacebookStandIn
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import crawl, harvest
from tests.support import configure, query
from tests.web.pages import part, text
from tests.web.watched import SECRETS

TABLES = {
    "overview": ["accounts"],
    "posts": ["posts", "comments", "likes", "post_counts", "post_media"],
    "quality": ["batches", "quality_results", "dropped_records", "set_aside"],
    "trending": [None],
}


def exported(client, page, **asked):
    reply = client.get(
        f"{page}/export", params={"format": "parquet", **{k: v for k, v in asked.items() if v}}
    )
    return pq.read_table(io.BytesIO(reply.raise_for_status().content)).to_pylist()


@pytest.mark.parametrize(("page", "table"), [(page, table) for page in TABLES for table in TABLES[page]])
def test_a_shared_export_of_a_page_has_the_same_rows_without_the_names(filled, page, table):
    plain, shared = (exported(filled, page, table=table, contents=kind) for kind in ("everything", "shared"))
    assert len(plain) == len(shared)
    assert "did:" not in repr(shared)
    assert "paper.test" not in repr(shared)


def test_an_export_has_all_that_the_filters_choose(filled, known):
    [(likes,)] = query(known[0], "SELECT count(*) FROM likes")
    assert len(exported(filled, "posts", source="news", table="likes")) == likes > 50
    assert len(exported(filled, "posts", source="test")) == 30


def test_a_zip_has_the_description_and_is_named_as_simulated(filled):
    reply = filled.get("posts/export", params={"source": "news", "format": "csv.zip"})
    assert "simulated" in reply.headers["content-disposition"]
    with ZipFile(io.BytesIO(reply.content)) as archive:
        assert json.loads(archive.read(archive.namelist()[1]))["parameters"]["source"] == "news"


@pytest.mark.parametrize("contents", ["everything", "shared", "ids"])
def test_the_deletions_export_gives_others_no_words_that_their_author_deleted(watched, contents):
    rows = exported(watched, "deletions", contents=contents, source="council")
    assert rows
    assert contents == "everything" or not any(secret in repr(rows) for secret in SECRETS)


def test_what_a_platform_does_not_show_is_said_and_is_no_zero(client, home, monkeypatch):
    with FacebookStandIn() as stage:
        monkeypatch.setenv(TOKEN_VARIABLE, stage.token)
        author, [fan] = stage.account(), stage.crowd(1)
        stage.like(fan, post := stage.post(author))
        home = configure(home, sources=[stage.source(author)])
        harvest(home), crawl(home)
    assert "Facebook" in part(client.get("overview"), "unobservable")
    page = client.get("posts/post", params={"platform": "facebook", "account": author.id, "post": post})
    assert "Not observable" in text(page.raise_for_status())
    assert "0 collected" not in part(page, "likes")


def test_the_form_downloads_a_workbook(filled, tab, tmp_path):
    tab.goto("posts?source=test")
    form = tab.locator("#export")
    form.get_by_label("Format").select_option("xlsx")
    expect(form.get_by_label("Contents")).to_have_value("everything")
    with tab.expect_download() as started:
        form.get_by_role("button").click()
    started.value.save_as(tmp_path / "posts.xlsx")
    assert {row["text"] for row in read(tmp_path / "posts.xlsx")} == {f"Row {n}" for n in range(30)}
