"""Files, folders and URLs, from end to end."""

import hashlib
import json
import zipfile
from datetime import UTC, datetime

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.people.archives import pieces
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import decide
from tests.features.people.archives.warcs import (
    SENTENCE,
    arc_page,
    dropped,
    extract,
    html,
    http,
    members,
    page,
    pages_in,
    record,
    record_id,
    write,
)
from tests.net.scripted import FakeClock, ScriptedServer, cut_short, reply
from tests.support import cli, query, query_records

pytestmark = pytest.mark.slow


def test_a_cut_file_is_reported_and_its_intact_records_load(home, tmp_path):
    first, second, third = members([page("a"), page("b"), page("c")])
    write(tmp_path / "crawl" / "good.warc.gz", [page("d")])
    cut = tmp_path / "crawl" / "cut.warc.gz"
    cut.write_bytes(first + second + third[:-30])
    done = cli(home, "extract", "crawl", cwd=tmp_path)
    where = f"{cut}, offset {len(first + second)}"
    assert f"{where}: damaged record: it is cut short" in done.stderr
    assert query(home, "SELECT location FROM set_aside WHERE faulty") == [(where,)]
    assert pages_in(home) == ["a", "b", "d"]
    [listed] = json.loads(cli(home, "collections", "list", "--format", "json").stdout)
    assert (listed["name"], listed["files"], listed["co_mentions"]) == ("crawl", 2, 3)


def test_the_gate_holds_a_shard_with_too_much_damage_until_it_is_released(home, tmp_path):
    file = write(
        tmp_path / "bad.warc", [page(str(number))[: -40 if number % 2 else None] for number in range(10)]
    )
    with pytest.raises(CrowdtraceError, match=r"damaged: 50%.*damaged_share"):
        extract(home, file)
    with pytest.raises(CrowdtraceError, match="waits in the held batch"):
        extract(home, file)
    [(batch_id,)] = query(home, "SELECT batch_id FROM batches")
    assert pages_in(home) == []
    decide(Batch(home, batch_id), "released", "tester", "The rest is sound.")
    assert pages_in(home) == list("02468")


def test_three_encodings_give_one_person(home, tmp_path):
    text = "<p>François Mitterrand met Helmut Kohl in Verdun.</p>"
    forms = [("cp1252", "windows-1252"), ("utf-8", "utf-8"), ("utf-8", "iso-8859-1")]
    pages = [
        page(label, body=text.encode(real), content_type=f"text/html; charset={label}")
        for real, label in forms
    ]
    extract(home, write(tmp_path / "old.warc", pages))
    assert query(home, "SELECT person1, count(*) FROM co_mentions GROUP BY 1") == [("François Mitterrand", 3)]


def test_each_pair_leads_to_its_record_its_file_and_the_code(home, tmp_path):
    file = write(tmp_path / "one.warc", [page("a", body=html("Nobody is here.")), page("b")])
    extract(home, file)
    [row] = query_records(
        home,
        """SELECT m.sentence, m.url, m.record_id, byte_offset, sha256, first_capture_at, records,
            code_version, (settings->>'max_pattern_words') AS words
        FROM co_mentions m JOIN captures USING (collection, capture_id)
        JOIN archive_files USING (collection, location) JOIN collections ON name = collection
        JOIN batches b ON b.batch_id = m.batch_id""",
    )
    assert file.read_bytes()[row.pop("byte_offset") :] == page("b")
    assert row.pop("code_version")
    assert row == {
        "sentence": SENTENCE,
        "url": "http://news.test/b",
        "record_id": record_id("http://news.test/b"),
        "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
        "first_capture_at": datetime(2009, 3, 1, 12, tzinfo=UTC),
        "records": 2,
        "words": "3",
    }
    stored = "SELECT * EXCLUDE (observed_at, batch_id) FROM co_mentions"
    before = query(home, stored)
    extract(home, file, replace=True)
    assert query(home, stored) == before


def test_every_record_of_every_form_is_used_or_counted(home, tmp_path, caplog):
    folder = tmp_path / "mixed"
    write(
        folder / "crawl.warc.gz",
        [
            record("warcinfo", b"software: test"),
            record("request", b"GET / HTTP/1.1\r\n\r\n"),
            page("kept"),
            page("kept"),
            page("gone", status="404 Not Found"),
            page("picture", content_type="image/png"),
            page("blank", body=b""),
            page("private"),
            page("late", "2020-01-01T00:00:00Z"),
            page("undated", "some day"),
            record("response", http(html()), "<http://news.test/wget>"),
        ],
    )
    write(folder / "old" / "no-ending", [arc_page("arc")])
    text = record("conversion", SENTENCE.encode(), "http://news.test/wet", Content_Type="text/plain")
    write(folder / "text.wet.gz", [text])
    write(folder / "whole.warc.gz", [page("whole1") + page("whole2")])
    with zipfile.ZipFile(folder / "site.wacz", "w") as wacz:
        wacz.writestr("datapackage.json", "{}")
        wacz.writestr("archive/a.warc.gz", members([page("stored")])[0])
        wacz.writestr("archive/b", page("deflated"), zipfile.ZIP_DEFLATED)
    (folder / "notes.txt").write_text("Crawled in March.")
    said = extract(home, folder, until="2010-01-01", url_filter="/(?!private)[a-z0-9]+$")
    assert "in the log: 1 file" in said
    assert pages_in(home) == ["arc", "deflated", "kept", "stored", "wet", "wget", "whole1", "whole2"]
    assert dropped(home) == {
        "warcinfo record": 1,
        "request record": 1,
        "the same capture again": 1,
        "HTTP status 404": 1,
        "neither HTML nor plain text": 1,
        "empty page": 1,
        "URL outside the filter": 1,
        "captured outside the dates": 1,
        "set aside: damaged record: it has no valid date": 1,
    }
    assert query(home, "SELECT sum(records), sum(captures) FROM archive_files") == [(17, 8)]
    assert "notes.txt is left out: it is not a WARC" in caplog.text
    assert not any((home.path / "readings").iterdir())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.warc", b"", "it is empty"),
        ("table.csv", b"a,b\n", "it is not a WARC"),
        ("new.warc.xz", b"\xfd7zXZ....", "packed with xz"),
        ("cut.wacz", b"PK\x03\x04....", "ZIP file that is cut short"),
    ],
)
def test_what_cannot_be_read_fails_with_its_cause(home, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CrowdtraceError, match=f"{name}.*{cause}"):
        extract(home, tmp_path / name)


def test_a_url_is_downloaded_once_and_one_that_fails_is_tried_again(home):
    steps = [cut_short, reply(body=members([page("a")])[0]), reply(404), reply(body=page("b"))]
    with ScriptedServer(FakeClock(), steps) as server:
        urls = f"{server.url}/a.warc.gz", f"{server.url}/b?part=2"
        with pytest.raises(CrowdtraceError, match=r"b\?part=2: the server answered HTTP 404"):
            extract(home, *urls, requests_per_second=1000)
        assert pages_in(home) == ["a"]
        for _ in range(2):
            extract(home, *urls, requests_per_second=1000)
    assert pages_in(home) == ["a", "b"]
    assert [seen.path for seen in server.seen] == ["/a.warc.gz"] * 2 + ["/b?part=2"] * 2


def test_a_changed_file_is_named_and_each_capture_keeps_the_hash_of_its_source(home, tmp_path, caplog):
    hashes = {}
    for name in ("first", "second"):
        file = write(tmp_path / "a.warc", [page(name)])
        hashes[f"http://news.test/{name}"] = hashlib.sha256(file.read_bytes()).hexdigest()
        extract(home, file)
    assert caplog.text.count("a.warc has changed") == 1
    traced = query(home, "SELECT url, sha256 FROM captures JOIN archive_files USING (location, batch_id)")
    assert dict(traced) == hashes


def test_two_processes_share_one_file(home, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "SMALLEST_PIECE_BYTES", 1000)
    names = sorted(str(number) for number in range(50))
    extract(home, write(tmp_path / "one.warc.gz", [page(name) for name in names]), processes=2)
    assert (pages_in(home), dropped(home)) == (names, {})
