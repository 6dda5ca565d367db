"""What an export's description says was left out."""

from datetime import timedelta

import pytest

from crowdtrace.core.time import Window
from crowdtrace.store.connection import writing
from tests.exports.files import command, description, export
from tests.features.people.archives.test_collections import MARCH, finish, planned
from tests.features.people.archives.warcs import dropped, extract, page, record, write
from tests.support import query

pytestmark = pytest.mark.slow

DAMAGED = "set aside: damaged record: it has no valid date"


def left_out(home, what):
    described = description(export(home, what, home.path.parent / "export.csv"))
    return {row["reason"]: row["records"] for row in described["quality"]["left_out"]}


def test_an_imports_repeats_and_faulty_rows_count_once(home, tmp_path):
    rows = [f"{number},2020-01-01,5,Words" for number in (*range(60), *range(16))]
    (file := tmp_path / "posts.csv").write_text(
        "\n".join(["id,created_at,likes,text", *rows, "x,never,5,Words"])
    )
    command(home, "import", "posts", file)
    assert sorted(dropped(home).values()) == [1, 16]
    assert left_out(home, "posts") == dropped(home)


@pytest.fixture
def archive(tmp_path):
    """A page for each of three days, a picture, a request and a damaged record."""
    pages = [page(str(day), (MARCH + timedelta(days=day)).isoformat()) for day in range(3)]
    others = [page("logo", content_type="image/png"), record("request", b"GET /"), page("bad", "never")]
    return write(tmp_path / "days.warc.gz", [*pages, *others])


def backfill(home, archive, days):
    windows = [Window(MARCH + timedelta(days=day), MARCH + timedelta(days=day + 1)) for day in days]
    for [batch] in [planned(home, str(day), day, paths=[str(archive)], name="days") for day in windows]:
        finish(batch)


@pytest.mark.parametrize("days", [(0, 1, 2), (2, 0, 1)])
def test_a_backfill_leaves_out_what_one_run_does(home, archive, days):
    extract(home, archive, name="whole")
    whole = dropped(home)
    assert (whole[DAMAGED], sum(whole.values())) == (1, 3)
    backfill(home, archive, days)
    for which in ("true", "url LIKE '%/1'"):
        assert left_out(home, f"FROM co_mentions WHERE collection = 'days' AND {which}") == whole
    assert {reason: dropped(home)[reason] - records for reason, records in whole.items()} == whole
    assert query(home, "SELECT count(*) FROM set_aside") == [(2,)]
    # The gate judges each day by the whole file's damage.
    assert query(home, "FROM quality_results WHERE check_name = 'damaged_share' AND observed = 0") == []


def test_a_stored_backfill_that_lists_its_damage_each_day(home, archive):
    backfill(home, archive, range(3))
    with writing(home) as con:
        for table in ("set_aside", "dropped_records"):
            con.execute(
                f"INSERT INTO {table} SELECT t.* REPLACE (b.batch_id AS batch_id) FROM {table} t, batches b "
                "WHERE contains(t.reason, 'damaged') AND b.batch_id != t.batch_id"
            )
    assert left_out(home, "co_mentions")[DAMAGED] == 1
