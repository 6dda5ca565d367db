"""JSON's shapes: lines, arrays and envelopes, however they are laid out and wherever a piece ends."""

import json
import random

import pytest
from backports import zstd

from crowdtrace.core.errors import InputError
from crowdtrace.store.sql import connect
from crowdtrace.tabular import json_records
from crowdtrace.tabular.json_records import JsonFile
from crowdtrace.tabular.read import read_table
from crowdtrace.tabular.table import Reading

KNOWN = {"id", "text", "date"}.__contains__
SHAPES = (
    lambda page: page,
    lambda page: [page],
    lambda page: [{"id": 7, "messages": page, "more": True}],
    lambda page: [{"data": page[:1], "meta": {}}, {"data": []}, {"data": page[1:]}],
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (file := tmp_path / "a.json").write_bytes(content.encode(errors="surrogateescape"))
        return list(JsonFile(Reading(None, file, "", KNOWN), file, opens_envelopes=True))

    return read


def test_every_shape_gives_the_same_records(read, monkeypatch):
    chance = random.Random(14)
    for _ in range(300):
        monkeypatch.setattr(json_records, "_PIECE_CHARACTERS", chance.randint(1, 60))
        monkeypatch.setattr(json_records, "_WHOLE_CHARACTERS", chance.choice([250, 10**6]))
        records = [
            {
                "id": chance.choice([chance.getrandbits(63), 1.5e-7, None]),
                "text": "".join(chance.choices('a"\\]},\n北😀', k=6)),
            }
            for _ in range(chance.randint(1, 20))
        ]
        layout = {"indent": chance.choice([None, 0, 2]), "ensure_ascii": chance.random() < 0.5}
        content = "\n".join(json.dumps(value, **layout) for value in chance.choice(SHAPES)(records))
        assert [record.value for record in read(content)] == records, content


def test_a_post_with_a_list_of_comments_is_no_envelope(read):
    post = {"id": 1, "date": "x", "comments": [{"id": 2, "date": "x", "text": "y"}]}
    assert [record.value for record in read(json.dumps(post))] == [post]


def test_a_fault_costs_only_its_record(read):
    problems = [record.problem for record in read('{"data": [{"id": "\udcff"}, 5, {"id": "\\ud83d"}]}')]
    assert problems == ["undecodable text", "not a JSON object", None]
    assert [record.problem for record in read('{"id":\n{"id": 2}')] == ["not a JSON object", None]


@pytest.mark.parametrize(
    "content", ['[{"id": 1},\n{"id": 2}', '[{"id": 1},\n{"id" 2}]', '{\n"data": [{"id": 1}']
)
def test_a_damaged_document_is_refused_with_its_line(read, content):
    with pytest.raises(InputError, match="line 2: the JSON is damaged or cut short"):
        read(content)


def test_a_dump_with_a_long_window_and_no_ending_is_read(tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    packed = packer.compress(b'{"id": 1}\n{"id": 2}\n') + packer.flush()
    (file := tmp_path / "RC_2024-01.zst").write_bytes(packed)
    with connect() as con:
        table = read_table(Reading(con, file, "cells", KNOWN), tmp_path)
        assert con.execute(f"SELECT c0 FROM {table.rows}").fetchall() == [("1",), ("2",)]
        file.write_bytes(packed[:-3])
        with pytest.raises(InputError, match="cut short, damaged or not Zstandard"):
            read_table(Reading(con, file, "again", KNOWN), tmp_path)
