"""Real crawls, and the awkward test files of other archive tools."""

from pathlib import Path

import pytest
from warcio import ArchiveIterator

from tests.features.people.archives.warcs import dropped, extract
from tests.support import query

pytestmark = pytest.mark.slow

DAMAGED = {
    "clipped.warc.gz",
    "badexample.arc.gz",
    "bad.arc",
    "example-space-in-url.arc",
    "example-trunc.warc",
}


def test_every_file_is_read_and_every_record_is_accounted_for(home, real_data):
    folder = (real_data / "archives").resolve()
    extract(home, folder)
    files = query(
        home, "SELECT location, records, damaged, captures FROM archive_files WHERE problem IS NULL"
    )
    assert {Path(row[0]) for row in files} == {file for file in folder.rglob("*") if file.is_file()}
    assert {Path(location).name for location, _, damaged, _ in files if damaged} == DAMAGED
    unused = sum(count for reason, count in dropped(home).items() if not reason.startswith("within a page"))
    assert sum(row[1] - row[3] for row in files) == unused
    for location, records, damaged, _ in files:
        if "crawls" in Path(location).parts and not damaged:
            with Path(location).open("rb") as file:
                assert records == sum(1 for _ in ArchiveIterator(file)), location


def test_the_arc_and_warc_forms_of_a_crawl_give_the_same_pairs(home, real_data):
    for form in ("arc", "warc"):
        extract(home, real_data / "archives" / "crawls" / "aut" / f"example.{form}.gz", name=form)
    pairs = "SELECT person1, pattern, person2, weight, sentence, url, captured_at FROM co_mentions"
    arc, warc = (
        query(home, f"{pairs} WHERE collection = ? ORDER BY ALL", [form]) for form in ("arc", "warc")
    )
    assert arc
    assert arc == warc
