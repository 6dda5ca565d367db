"""Archives that are packed with Zstandard."""

import random
from io import BytesIO
from itertools import pairwise

import pytest
from backports import zstd

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.people.archives import frames as frame_reading
from crowdtrace.features.people.archives.job import Job
from crowdtrace.features.people.archives.parts import Part
from crowdtrace.features.people.archives.pieces import Piece, joined, lines_of, read_piece
from crowdtrace.features.people.archives.records import Damage, Record, read_records
from crowdtrace.features.people.archives.stream import ZstdStream
from tests.features.people.archives.warcs import (
    dictionary,
    extract,
    frames,
    page,
    pages_in,
    record,
    skippable,
)
from tests.support import query


def read(data):
    items = list(read_records(ZstdStream(BytesIO(data), len(data), None), len(data), len(data)))
    names = [item.headers["warc-target-uri"].rpartition("/")[2] for item in items if isinstance(item, Record)]
    return "".join(names), [item.place.offset for item in items if isinstance(item, Damage)]


def test_each_form_is_read_and_a_capture_leads_to_its_frame(home, tmp_path):
    content = dictionary().dict_content
    files = {
        "a.warc.zst": frames([page("a")]),
        "b.warc.zst": [skippable(content), *frames([page("b")], dictionary())],
        "unnamed": [
            skippable(zstd.compress(content)),
            *frames([page("c")], dictionary()),
            skippable(b"x", 0x184D2A5E),
        ],
        "whole.warc.zst": frames([page("d") + page("e")]),
        "index.cdx.zst": frames([b"test,news)/ 2009"]),
    }
    (folder := tmp_path / "crawl").mkdir()
    for name, parts in files.items():
        (folder / name).write_bytes(b"".join(parts))
    assert "Left out, for the reasons in the log: 1 file" in extract(home, folder)
    assert pages_in(home) == list("abcde")
    assert query(home, "SELECT sum(damaged) FROM archive_files") == [(0,)]
    assert query(home, "SELECT byte_offset FROM captures WHERE url LIKE '%/b'") == [(len(content) + 8,)]


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (lambda: skippable(zstd.compress(bytes(2**25))), "larger than 16 MB"),
        (lambda: b"\x5d\x2a\x4d\x18\xff\xff\xff\xff", "larger than 16 MB"),
        (lambda: skippable(dictionary().dict_content)[:500], "cut short or damaged"),
        (lambda: skippable(b"\x37\xa4\x30\xec" + b"\xff" * 100), "cut short or damaged"),
    ],
)
def test_a_dictionary_that_cannot_be_used_is_named(home, tmp_path, start, cause):
    (file := tmp_path / "a.warc.zst").write_bytes(start() + frames([page("a")])[0])
    with pytest.raises(CrowdtraceError, match=f"Zstandard dictionary is {cause}"):
        extract(home, file)


def test_a_frame_that_is_cut_or_flipped_anywhere_costs_only_its_record():
    first, middle, last = frames(page(name) for name in "abc")
    for at in range(8, len(middle)):
        assert read(first + middle[:at]) == ("a", [len(first)]), at
        for broken in (middle[:at], middle[:at] + bytes([middle[at] ^ 0x55]) + middle[at + 1 :]):
            names, damaged = read(first + broken + last)
            assert (names, damaged[:1]) in (("ac", [len(first)]), ("abc", [])), at


def test_a_false_length_within_one_long_frame_costs_only_its_record(monkeypatch):
    monkeypatch.setattr(frame_reading, "_KEPT_CHUNKS", 2)
    wrong = record("resource", b"0123456789").replace(b"Length: 10", b"Length: 99999999")
    large = [page(name, body=random.Random(name).randbytes(400_000)) for name in "abc"]
    names, damaged = read(frames([large[0] + wrong + large[1] + large[2]])[0])
    assert (names, len(damaged)) == ("abc", 1)


@pytest.mark.parametrize("step", [40, 170, 900])
def test_pieces_give_what_one_reader_gives(tmp_path, step):
    stored = frames([page(str(number)) for number in range(12)], dictionary())
    data = skippable(zstd.compress(dictionary().dict_content)) + skippable(b"x", 0x184D2A50).join(stored)
    (tmp_path / "file").write_bytes(data)
    part = Part("file", tmp_path / "file", 0, len(data))
    job = Job(collection={"name": "c"}, extraction={}, fingerprint="", inputs=[], window={})
    bounds = [*range(0, len(data), step), len(data)]
    pieces = [Piece(part, start, end, start == 0, tmp_path, 0) for start, end in pairwise(bounds)]
    results = list(joined(pieces, lambda piece: read_piece(job, piece)))
    ids = {line.capture_id for result in results for line in lines_of(tmp_path, result)}
    assert (len(ids), sum(result.tally.records for result in results)) == (12, 12)


@pytest.mark.parametrize("start", [b"", record("resource", b"").replace(b"h: 0", b"h: 99999999999999")])
def test_a_bomb_is_reported_and_not_unpacked(start):
    data = b"".join(frames([page("a") + start])) + zstd.compress(b" " * 2**24) * 5000
    stream = ZstdStream(BytesIO(data), len(data), None)
    first, *rest = read_records(stream, len(data), len(data))
    assert isinstance(first, Record)
    assert "times its size" in rest[-1].reason + rest[-1].detail
    assert stream.bytes_read < 2**29
