import gzip
import json

import pytest
from click.testing import CliRunner

from benchmarks.person_names import LEAST_F1, by_command, read_rows
from crowdtrace.core.errors import InputError
from crowdtrace.features.evaluation.persons import extracted_pairs, pairs, score
from crowdtrace.features.people.commands import persons
from crowdtrace.features.people.names.extract import ExtractOptions, Extractor


def run(file, *options):
    result = CliRunner().invoke(persons, [str(file), *map(str, options)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line)["persons"] for line in result.stdout.splitlines()]


def names(tmp_path, rows, *options):
    file = tmp_path / "texts.jsonl"
    file.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    found = zip(rows, run(file, *options), strict=True)
    return [[row["text"][start:end] for start, end in spans] for row, spans in found]


def test_every_line_gets_its_persons_in_order(tmp_path):
    texts = [
        "😀 Dr. Angela Merkel's speech ended.\u2028 Then Franc\u0327ois Hollande spoke.",
        "",
        "It rained.",
    ]
    assert names(tmp_path, [{"text": text} for text in texts]) == [
        ["Angela Merkel", "Franc\u0327ois Hollande"],
        [],
        [],
    ]


def test_invisible_characters_cut_no_name_and_keep_their_positions(tmp_path):
    text = "Pre\xadsident \u200eBarack Oba\xadma\u200e met An\xadge\xadla\u2009Mer\xadkel in Paris."
    assert names(tmp_path, [{"text": text}]) == [["Barack Oba\xadma", "An\xadge\xadla\u2009Mer\xadkel"]]


def test_lines_of_one_document_inform_each_other_wherever_they_are(tmp_path):
    (tmp_path / "names.txt").write_text("Борис Ельцин\n", encoding="utf-8")
    rows = [
        {"doc": 1, "text": "Ельцин ушёл."},
        {"doc": 2, "text": "Ельцин ушёл."},
        {"text": "Ельцин ушёл."},
        {"doc": 1, "text": "Борис Ельцин, Tony Blair"},
    ]
    found = names(tmp_path, rows, "--names", tmp_path / "names.txt", "--names-only")
    assert found == [["Ельцин"], [], [], ["Борис Ельцин"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_and_compressed_files(tmp_path, encoding):
    file = tmp_path / "texts.jsonl.gz"
    file.write_bytes(gzip.compress('{"text": "Tony Blair spoke."}\r\n\r\n'.encode(encoding)))
    assert run(file) == [[[0, 10]]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"Tony Blair", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'["Tony Blair"]', '"text" is missing'),
        (b'{"text": 7}', "not a string"),
        (b'{"text": "Fran\xe7ois"}', "not UTF-8"),
    ],
    ids=["plain", "deep", "array", "number", "latin-1"],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    file = tmp_path / "texts.jsonl"
    file.write_bytes(b'{"text": "Fine."}\n\n' + line)
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        run(file)


@pytest.mark.parametrize("name", ["open", "newswire"])
def test_pair_f1_on_documents_not_trained_on(real_data, name):
    rows = read_rows(real_data, name)
    for found in by_command(rows, accurate=False), extracted_pairs(rows, Extractor(ExtractOptions())):
        assert score(found, (pairs(row.text, row.persons) for row in rows)).f1 >= LEAST_F1[False][name]
