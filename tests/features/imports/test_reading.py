"""Damaged and oversized files. Every row is kept or accounted for, at its true line."""

import csv
import gzip
import io
import zipfile

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import InputError
from crowdtrace.store.sql import connect
from crowdtrace.tabular import unpack
from crowdtrace.tabular.delimited import read_delimited
from crowdtrace.tabular.table import Reading

HEADER = "id,text,date,likes\n"


def workbook(**sheets):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, cell in cells.items():
                sheet.write(place, cell)
    return content.getvalue()


@settings(max_examples=60)
@given(
    texts=st.lists(st.text('ab ,;\t"\n\\é🙂', max_size=12), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    gap_every=st.integers(1, 12),
    block=st.integers(30, 300),
)
def test_cells_and_lines_are_exact_wherever_blocks_end(
    tmp_path_factory, texts, separator, quoting, gap_every, block
):
    writer = csv.writer(content := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerow(["id", "text", "note"])
    expected = []
    for number, text in enumerate(texts, 1):
        expected.append((content.getvalue().count("\n") + 1, None, str(number), text, text[::-1]))
        writer.writerow(expected[-1][2:])
        writer.writerows([] if number % gap_every else [[]])
    file = tmp_path_factory.mktemp("cells") / "posts.csv"
    file.write_bytes(content.getvalue().encode())
    with connect() as con, pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpack, "_BLOCK_CHARACTERS", block)
        table = read_delimited(Reading(con, file, "cells", {"id", "text"}.__contains__), file)
        assert con.execute(f"SELECT line, problem, c0, c1, c2 FROM {table.rows}").fetchall() == expected


def test_each_dropped_row_has_its_line_and_reason(staged):
    result = staged(
        HEADER.encode() + b"1,f\xc3\xafr\xc5\x9bt,2021-01-01,1\n"
        b"1,again,2021-01-01,2\n"
        b",x,2021-01-01,1\n"
        b"4,x,soon,1\n"
        b"5,x,2021-01-01,many\n"
        b"6,x,y,2021-01-01,1\n"
        b"7,caf\xe9,2021-01-01,1\n"
        b'8,"open,2021-01-01,1\n'
        b"9,last,2021-01-01,1"
    )
    assert result.values("post_id", "text") == [("1", "fïrśt"), ("9", "last")]
    reasons = [
        *("repeated id", "missing id", "unreadable date", "unreadable count (likes)"),
        *("wrong number of cells", "undecodable text", "unbalanced quote"),
    ]
    assert result.set_aside() == [(f"posts.csv, line {line}", why) for line, why in enumerate(reasons, 3)]
    assert sum(result.dropped().values()) == 7


def test_two_stray_quotes_do_not_swallow_the_rows_between(staged):
    result = staged(f'{HEADER}1,"open,2021-01-01,1\n2,x,2021-01-02,1\n3,12",2021-01-03,1\n')
    assert result.values("post_id") == ["2", "3"]
    assert result.set_aside() == [("posts.csv, line 2", "unbalanced quote")]


def test_a_text_with_lines_commas_and_dates_is_one_cell(staged):
    text = "Tour: Bonn, Ulm, Kiel, Jena, Gera\n12.5.2021, at eight"
    assert staged(f'{HEADER}1,"{text}",2021-01-01,1\n').values("text") == [text]


def test_quotes_in_unquoted_tsv_are_text(staged):
    result = staged('id\ttext\tdate\n1\t"Yes," she said\t2021-01-01\n2\t"No\t2021-01-01\n', "a.tsv")
    assert result.values("text") == ['"Yes," she said', '"No']


def test_a_legacy_encoding_is_read_when_named(staged):
    assert staged(f"{HEADER}1,café,2021-01-01,1".encode("cp1252"), encoding="cp1252").values("text") == [
        "café"
    ]


def test_broken_json_lines_are_set_aside_and_late_fields_are_found(staged):
    lines = [
        '{"id": 1, "date": "2021-01-01"}',
        "",
        '{"id": 2, "da',
        '{"id": 3, "date": "2021-01-01", "likes": 4}',
    ]
    result = staged("\n".join(lines), "a.jsonl")
    assert result.values("post_id", "like_count") == [("1", None), ("3", 4)]
    assert result.set_aside() == [("a.jsonl, line 3", "not a JSON object")]


def test_a_workbook_with_two_tables_needs_a_sheet(staged):
    cells = {"A1": "id", "B1": "date", "A2": "1", "B2": "2021-01-01"}
    content = workbook(May=cells, June={**cells, "A2": "2"})
    with pytest.raises(InputError, match=r"sheets May, June. Pick one with --sheet"):
        staged(content, "a.xlsx")
    assert staged(content, "a.xlsx", sheet="june").values("post_id") == ["2"]


def inflated_workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(60 * 10**6))
    return content.getvalue()


REFUSED = {
    "empty.csv": (lambda: "", "is empty"),
    "header.csv": (lambda: HEADER, "has no rows"),
    "ragged.csv": (lambda: f"{HEADER}1,x\n2,y\n", "line 2: wrong number of cells, and no row can be read"),
    "cut.csv.gz": (lambda: gzip.compress(HEADER.encode() * 99)[:-9], "is cut short"),
    "inflated.csv.gz": (lambda: gzip.compress(bytes(60 * 10**6)), "250 times the compressed size"),
    "inflated.xlsx": (inflated_workbook, "250 times the compressed size"),
    "long.csv": (lambda: HEADER + "x" * 4_000_001, "line 2: the line is longer"),
    "wide.csv": (lambda: "id,date" + ",x" * 5000, "more than 5,000 columns"),
    "deep.jsonl": (lambda: '{"id": ' + "[" * 100_000 + "]" * 100_000 + "}", "line 1: .* more than 100 deep"),
    "array.json": (lambda: '[{"id": 1},\n{"id', "line 2: the JSON is damaged or cut short"),
    "sparse.xlsx": (lambda: workbook(A={"A1": "id", "XFD1000000": "x"}), "30,000,000 cells"),
    "text.xlsx": (lambda: HEADER, "not a readable workbook"),
    "text.parquet": (lambda: HEADER, "not readable Parquet"),
    "posts.zip": (lambda: "", "Unpack it"),
}


@pytest.mark.parametrize("file", REFUSED)
def test_an_unusable_file_is_refused_by_name(staged, file):
    content, message = REFUSED[file]
    with pytest.raises(InputError, match=f"{file}.*{message}"):
        staged(content(), file)
