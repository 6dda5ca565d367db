"""Erasing reaches columns that no declaration covers, plan files, and rows that failed a check."""

import polars as pl

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.connection import writing
from tests.exports.files import command, export, read
from tests.privacy.erasing.traces import erase, traces
from tests.support import NOON, post_row, query
from tests.web.pages import publish, through_gate
from tests.web.watched import account

ADA = "did:plc:adaquill"


def planned(home, stage, name, **columns):
    with Batch.planning(
        home, stage, source="test", run_id="test", parameters={"platform": "bluesky"}
    ) as batch:
        pl.DataFrame(columns).write_parquet(batch.plan_file(name))
    return batch


def test_a_users_own_columns_and_tables_lose_the_person(home):
    publish(
        home, posts=[post_row(n, platform="bluesky", account_id=owner) for n, owner in enumerate([ADA, "b"])]
    )
    with writing(home) as con:
        con.execute(
            f"""ALTER TABLE posts ADD COLUMN "my note" VARCHAR;
            ALTER TABLE posts ADD COLUMN about VARCHAR[];
            UPDATE posts SET "my note" = 'See {ADA}', about = ['{ADA}'];
            CREATE TABLE codes AS
            FROM (VALUES ('{ADA}', 'Xylophones', 1), ('b', 'Like {ADA}', 2)) t(who, code, n)"""
        )
    said = command(home, "erase", "--platform", "bluesky", "--user", ADA, "--yes")
    assert traces(home, ADA, "Xylophones") == set()
    assert query(home, 'SELECT account_id, "my note", about FROM posts') == [("b", "See [erased]", None)]
    assert query(home, "FROM codes") == [("b", "Like [erased]", 2)]
    assert "who, code, n in codes" in said


def test_a_plan_of_an_unknown_stage_loses_the_person(home):
    batch = planned(home, "later", "people", who=[ADA, "b"], turn=[1, 2])
    erase(home, ADA)
    assert pl.read_parquet(batch.plan_file("people")).rows() == [("b", 2)]


def test_a_crawls_plan_loses_the_person_from_its_lists_of_commenters(home):
    batch = planned(home, "crawl", "network", account_id=["b"], post_id=["1"], commenters=[[ADA, "c"]])
    erase(home, ADA)
    assert pl.read_parquet(batch.plan_file("network")).rows() == [("b", "1", ["c"])]


def test_a_failed_row_is_withheld_and_erased_like_one_that_was_set_aside(home, tmp_path):
    def records(*flags):
        return [
            row.get("record") for row in read(export(home, "failed_rows", tmp_path / "out.jsonl", *flags))
        ]

    rows = [post_row(1, platform="bluesky", account_id=ADA, text="Xylophones", like_count=-1)]
    through_gate(home, posts=rows)
    assert "Xylophones" in records()[0]
    assert set(records("--share")) == {None}
    publish(home, accounts=[account(ADA, platform="bluesky", opted_out=True)])
    assert set(records()) == {None}
    erase(home, ADA)
    assert traces(home, ADA, "Xylophones") == set()


def test_erasing_a_name_reaches_a_failed_row_of_a_batch_that_was_never_published(home):
    record = f'{{"person1": "Ada Quill", "person2": "Bo Reed", "observed_at": "{NOON}"}}'
    with writing(home) as con:
        con.execute("INSERT INTO failed_rows VALUES ('held', 'keys_present', 'co_mentions', ?)", [record])
    command(home, "erase", "--name", "Ada Quill", "--yes")
    assert query(home, "SELECT record FROM failed_rows") == [("[erased]",)]
