"""Finding records among damage, alone and in pieces."""

import gzip
import random
from io import BytesIO
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.features.people.archives.job import Job
from crowdtrace.features.people.archives.parts import Part
from crowdtrace.features.people.archives.pieces import Piece, joined, lines_of, read_piece
from crowdtrace.features.people.archives.records import MAX_RECORD_BYTES, Damage, Record, read_records
from crowdtrace.features.people.archives.stream import Stream
from tests.features.people.archives.warcs import arc_page, members, page, record

FORMS = {
    "warc": lambda names: [page(name) for name in names],
    "warc.gz": lambda names: members(page(name) for name in names),
    "arc": lambda names: [arc_page(name) for name in names],
    "arc.gz": lambda names: members(arc_page(name) for name in names),
}


def read(data, packed):
    items = list(read_records(Stream(BytesIO(data), len(data), packed=packed), len(data), len(data)))
    names = [item.headers["warc-target-uri"].rpartition("/")[2] for item in items if isinstance(item, Record)]
    return "".join(names), [item.place.offset for item in items if isinstance(item, Damage)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("after", ["", "cde"])
def test_a_record_cut_at_any_byte_is_reported_and_its_neighbours_are_read(form, after):
    first, cut, *rest = FORMS[form](f"ab{after}")
    # The line ends after a plain record are no part of it.
    for kept in range(1, len(cut) - (0 if form.endswith("gz") else 4)):
        names, damaged = read(first + cut[:kept] + b"".join(rest), form.endswith("gz"))
        if form == "arc" and after and kept <= cut.index(b" "):
            # Nothing tells what is left of a URL from the beginning of the next.
            assert names == f"a{after}"
        else:
            assert (names, damaged) == (f"a{after}", [len(first)]), kept


def test_any_flipped_byte_of_a_gzip_member_costs_only_its_record():
    first, middle, last = FORMS["warc.gz"]("abc")
    for at in range(10, len(middle) - 9):
        flipped = middle[:at] + bytes([middle[at] ^ 0x55]) + middle[at + 1 :]
        names, damaged = read(first + flipped + last, True)
        assert (names, damaged[0]) == ("ac", len(first)), at


@pytest.mark.parametrize("length", [b"5", b"99999999", b"-1", b"many"])
@pytest.mark.parametrize("packing", ["plain", "each", "whole"])
def test_a_false_length_costs_only_its_record(length, packing):
    wrong = record("resource", b"0123456789" * 3).replace(b"Length: 30", b"Length: " + length)
    records = [page("a"), wrong, page("c"), page("d")]
    data = {"plain": records, "each": members(records), "whole": members([b"".join(records)])}[packing]
    names, damaged = read(b"".join(data), packing != "plain")
    assert (names, len(damaged)) == ("acd", 1)


def test_gzip_members_need_not_follow_the_records():
    data = b"".join(FORMS["warc"]("abcd"))
    assert read(b"".join(members(data[at : at + 97] for at in range(0, len(data), 97))), True) == ("abcd", [])


def test_a_record_over_the_limit_is_passed_without_being_held():
    data = gzip.compress(record("resource", bytes(MAX_RECORD_BYTES + 1)) + page("b"), 1)
    large, small = read_records(Stream(BytesIO(data), len(data), packed=True), len(data), len(data))
    assert (large.too_large, small.too_large) == (True, False)
    assert len(large.block) < 2**17


@settings(max_examples=40)
@given(st.booleans(), st.integers(0, 10**6), st.integers(50, 3000))
def test_pieces_give_what_one_reader_gives_even_where_a_record_quotes_an_archive(
    tmp_path_factory, packed, seed, step
):
    chance = random.Random(seed)
    quoted = [page("quoted")] * 4
    records = [page(str(number)) for number in range(8)]
    records.insert(chance.randrange(8), record("resource", b"".join(members(quoted) if packed else quoted)))
    stored = members(records, level=0) if packed else records
    stored[chance.randrange(9)] = chance.randbytes(200)
    folder = tmp_path_factory.mktemp("pieces")
    (folder / "file").write_bytes(b"".join(stored))
    *_, size = accumulate(map(len, stored))
    part = Part("file.gz" if packed else "file", folder / "file", 0, size)
    job = Job(collection={"name": "c"}, extraction={}, fingerprint="", inputs=[], window={})

    def found(bounds):
        pieces = [Piece(part, start, end, start == 0, folder, 0) for start, end in pairwise(bounds)]
        results = list(joined(pieces, lambda piece: read_piece(job, piece)))
        ids = [line.capture_id for result in results for line in lines_of(folder, result)]
        return ids, sum(result.tally.records for result in results)

    whole = found([0, size])
    assert len(whole[0]) >= 8
    assert found([*range(0, size, step), size]) == whole


@pytest.mark.parametrize("filler", [b" ", b"\n", b" \n", b"\0"])
def test_a_gzip_bomb_is_reported_and_not_unpacked(filler):
    [good] = members([page("a")])
    data = good + gzip.compress(filler * 2**22) * 1000
    stream = Stream(BytesIO(data), len(data), packed=True)
    first, bomb = read_records(stream, len(data), len(data))
    assert isinstance(first, Record)
    assert "over 200 times its size" in bomb.detail
    assert stream.bytes_read < 2**27


def test_a_gzip_bomb_of_whole_records_is_given_up_early():
    data = gzip.compress(page("a", body=b" " * 10**7)) * 2600
    stream = Stream(BytesIO(data), len(data), packed=True)
    for last in read_records(stream, len(data), len(data)):  # noqa: B007
        assert stream.bytes_read < 2**28
    assert "over 200 times its size" in last.detail
