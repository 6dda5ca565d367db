"""Counting modes, repeats, windows, backfills, and keeping settings apart."""

import logging
from datetime import UTC, datetime, timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.time import Window, utc_now
from crowdtrace.features.people import ArchiveOptions, stages
from crowdtrace.features.people.archives import pieces, plan, rows
from crowdtrace.features.people.collections import drop_collection
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.batch import Batch
from tests import support
from tests.features.people.archives.warcs import (
    digest,
    extract,
    html,
    page,
    pages_in,
    record_id,
    revisit,
    write,
)
from tests.support import configure, finish, query

pytestmark = pytest.mark.slow

MARCH = datetime(2009, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def pages_read(monkeypatch):
    read, read_text = [], rows.read_text
    monkeypatch.setattr(rows, "read_text", lambda capture: read.append(capture.url) or read_text(capture))
    return read


def daily(file, days):
    return write(file, [page(str(day), (MARCH + timedelta(days=day)).isoformat()) for day in range(days)])


def planned(home, run_id, day=None, **options):
    return support.planned(home, stages.EXTRACT, ArchiveOptions(**options), run_id, day=day)


@pytest.mark.parametrize(
    ("reference", "revisit_first"),
    [
        ({"WARC_Payload_Digest": digest(html())}, False),
        ({"WARC_Refers_To": record_id("http://news.test/a")}, True),
        ({"WARC_Refers_To_Target_URI": "http://news.test/a", "WARC_Refers_To_Date": MARCH.isoformat()}, True),
    ],
)
def test_a_recrawl_is_a_sighting_but_no_new_mention(home, tmp_path, reference, revisit_first):
    old = {"last_modified": "Mon, 01 Jan 2001 00:00:00 GMT"}
    pages = write(tmp_path / "pages.warc", [page("a", **old), page("a", "2009-06-01T00:00:00Z", **old)])
    again = write(tmp_path / "again.warc", [revisit("a", "2009-09-01T00:00:00Z", **reference)])
    if revisit_first:
        assert "repeats is read: 1 revisit" in extract(home, again)
        assert "revisit" not in extract(home, pages)
    else:
        extract(home, pages, again)
    dates = "SELECT month(captured_at), year(modified_at)"
    assert query(home, f"{dates} FROM co_mentions ORDER BY 1") == [(3, 2001), (6, 2001), (9, 2001)]
    assert query(home, f"{dates}, sightings FROM distinct_co_mentions") == [(3, 2001, 3)]


def test_only_what_is_new_is_read_and_a_copy_adds_nothing(home, tmp_path, pages_read):
    folder = tmp_path / "crawl"
    write(folder / "a.warc", [page("a"), revisit("r", "2009-09-01", WARC_Payload_Digest=digest(html()))])
    for name in ("news", "NEWS"):
        extract(home, folder, name=name)
    assert (len(pages_read), query(home, "SELECT count(*) FROM batches")) == (1, [(1,)])
    write(folder / "copy.warc.gz", [(folder / "a.warc").read_bytes(), page("b")])
    extract(home, folder)
    assert (len(pages_read), pages_in(home)) == (3, ["a", "b", "r"])


def test_a_run_that_keeps_nothing_says_what_the_files_span_and_a_wider_one_reads_them(home, tmp_path):
    file = daily(tmp_path / "days.warc", 3)
    for _ in range(2):
        said = extract(home, file, since="2026-01-01")
        assert "holds 0 co-mentions" in said
        assert "span 2009-03-01 to 2009-03-03" in said
    extract(home, file, since=MARCH, until=MARCH + timedelta(days=1))
    assert pages_in(home) == ["0"]
    extract(home, file)
    assert pages_in(home) == ["0", "1", "2"]


def test_a_backfill_reads_each_file_once(home, tmp_path, pages_read):
    asked = {"paths": [str(daily(tmp_path / "days.warc.gz", 4))]}
    days = [Window(MARCH + timedelta(days=day), MARCH + timedelta(days=day + 1)) for day in range(3)]
    for [batch] in [planned(home, str(day), day, **asked) for day in days]:
        assert "Found 1 co-mention" in finish(batch)
    assert (pages_in(home), len(pages_read)) == (["0", "1", "2"], 4)
    assert planned(home, "again", days[1], **asked) == []
    assert planned(home, "later", Window(utc_now()), **asked) == []


def test_a_run_that_was_cut_off_goes_on_from_its_last_piece(home, tmp_path, pages_read, monkeypatch):
    monkeypatch.setattr(pieces, "SMALLEST_PIECE_BYTES", 1)
    file, read_text = daily(tmp_path / "days.warc", 9), rows.read_text

    def interrupted(capture):
        if capture.url.endswith("/6"):
            raise KeyboardInterrupt
        return read_text(capture)

    monkeypatch.setattr(rows, "read_text", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extract(home, file)
    monkeypatch.setattr(rows, "read_text", read_text)
    extract(home, file)
    assert (pages_in(home), len(pages_read)) == (list("012345678"), 9)
    assert Batch.unfinished(home) == []


def test_other_settings_are_refused_until_the_collection_is_replaced(home, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_SHARD_FILES", 1)
    a, b, c = (write(tmp_path / f"{name}.warc", [page(name)]) for name in "abc")
    [late] = planned(home, "late", paths=[str(a)], name="news")
    extract(home, a)
    with pytest.raises(CrowdtraceError, match=r"max_pattern_words: 3, now 2.*--replace"):
        extract(home, b, max_pattern_words=2)
    extract(home, b, c, max_pattern_words=2, replace=True)
    with pytest.raises(CrowdtraceError, match="other settings"):
        finish(late)
    assert pages_in(home) == ["b", "c"]


def test_a_collection_is_dropped_alone_and_can_be_made_again(home, tmp_path):
    file = write(tmp_path / "a.warc", [page("a")])
    for name in ("one", "two"):
        extract(home, file, name=name)
    drop_collection(home, "ONE")
    assert query(home, "SELECT collection FROM co_mentions UNION SELECT name FROM collections") == [("two",)]
    with pytest.raises(CrowdtraceError, match="no collection 'one'"):
        drop_collection(home, "one")
    assert "one holds 1 co-mention" in extract(home, file, name="one")


def test_what_a_killed_run_left_staged_goes_with_its_collection(home, tmp_path):
    a, b, c = (write(tmp_path / f"{name}.warc", [page(name)]) for name in "abc")
    extract(home, a)
    [left] = planned(home, "command-killed", paths=[str(b)], name="news")
    runner.collect(left)
    drop_collection(home, "news")
    extract(home, c)
    assert pages_in(home) == ["c"]


def test_a_scheduled_run_reads_the_settings_and_one_bad_collection_stops_no_other(home, caplog):
    with caplog.at_level(logging.INFO):
        assert planned(home, "empty") == []
    assert "add `collections`" in caplog.text
    write(home.path / "crawl" / "a.warc", [page("a", body=html("Then kim min met li na at noon."))])
    (home.path / "names.txt").write_text("kim min\nli na\n")
    own = {"name": "own", "paths": "crawl", "names_file": "names.txt", "names_only": True, "simulated": True}
    home = configure(home, collections=[{"name": "lost", "paths": ["missing"]}, own])
    with pytest.raises(CrowdtraceError, match="no file or folder"):
        extract(home, name=None)
    assert query(home, "SELECT name, simulated, (settings->>'names') FROM collections") == [
        ("own", True, "2")
    ]
    assert pages_in(home, "captures") == ["a"]
