import json
import re
import unicodedata

import pytest
import xlsxwriter

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.features.evaluation.persons import MODEL_LABELLED
from crowdtrace.features.evaluation.persons_labels import read_labelled
from tests.features.evaluation.nights import evaluate, metrics
from tests.support import configure, query

MET = "Ann Lee met René Ray, Jr. and Lee in Leeds."
NAMES = ["Ann Lee", "René Ray, Jr.", "Lee"]
SPANS = [(0, 7), (12, 25), (30, 33)]


def lines(key, labels, text=MET):
    return f"{json.dumps({'text': text, key: labels})}\n\n{json.dumps({'text': 'Nobody came.', key: []})}\n"


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.jsonl", lines("persons", NAMES), "utf-8"),
        ("a.jsonl", lines("persons", [list(map(float, span)) for span in SPANS]), "utf-8"),
        ("a.jsonl", lines("persons", SPANS).replace("\n", "\r\n"), "utf-16"),
        ("a.jsonl", lines("persons", NAMES, unicodedata.normalize("NFD", MET)), "utf-8-sig"),
        (
            "a.jsonl",
            lines("label", [[0, 8, "PER"], [12, 25, "per"], [30, 33, "PER"], [37, 42, "LOC"]]),
            "utf-8",
        ),
        ("a.jsonl", lines("spans", [{"start": a, "end": b, "label": "PERSON"} for a, b in SPANS]), "utf-8"),
        ("a.csv", f'text,persons\n"{MET}","{", ".join(NAMES)}"\nNobody came.,\n', "utf-8"),
        (
            "a.CSV",
            f"My labels;\n\nSentence;People\n{MET};{' | '.join(NAMES)}\n;\nNobody came.;\n",
            "utf-8-sig",
        ),
        ("a.tsv", f"Persons\tText\n{json.dumps(SPANS)}\t{MET}\n[]\tNobody came.\n", "utf-16"),
    ],
)
def test_every_way_to_save_the_labels_reads_the_same(home, tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    rows = read_labelled(home, tmp_path / name)
    assert [(row.text, row.persons) for row in rows] == [(MET, SPANS), ("Nobody came.", [])]
    assert rows[0].doc != rows[1].doc


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("persons", ["ann lee"]), "line 1: the text does not hold the name 'ann lee'"),
        (lines("persons", [[0, 7], [4, 9]]), "line 1: the positions [0, 7] and [4, 9] overlap"),
        (lines("persons", [[0, 99]]), "line 1: [0, 99] is not a name's start and end within 43 characters"),
        (lines("persons", [0, 7]), "line 1: 0 is not a name's start"),
        (lines("persons", [[0, 6], [30, 32]]), "line 1: the position of 'Ann Le' cuts a word, as 2 in"),
        (lines("persons", []), "labels no person"),
        (lines("who", NAMES), "needs a column named persons. It has: text, who"),
        (lines("persons", NAMES) + "{broken\n", "line 4: not a JSON object"),
        (lines("persons", NAMES) + '{"persons": []}\n', "line 4: there is no text"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(home, tmp_path, content, message):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(InputError, match=re.escape(message)):
        read_labelled(home, tmp_path / "a.jsonl")


def test_the_set_that_ships_is_labelled_as_a_models(home):
    said = evaluate(home, "persons")
    assert (
        f"Scored on {len(MODEL_LABELLED.read_bytes().splitlines())} texts of the model-labelled set" in said
    )
    assert query(home, "SELECT DISTINCT basis FROM evaluation_metrics") == [("model-labelled",)]
    found = metrics(home, "the model-labelled set")
    assert len(found) == 6
    assert all(0.6 < value <= 1 for value in found.values())


def test_a_sentence_that_is_repeated_counts_each_time_and_no_pair_spans_two(home):
    met = "Ann Lee met Bo Ray."
    (home.path / "a.csv").write_text(f"doc,text,persons\n1,Hello.,\n1,{met} {met},Ann Lee;Bo Ray\n")
    configure(home, evaluation={"persons_file": "a.csv"})
    said = evaluate(home, "persons")
    assert "Of 3 pairs, 2 were found" in said
    assert "A sentence seems to end between the names of 1 labelled pair." in said


def test_a_users_workbook_is_scored_with_a_collections_own_names(home):
    (home.path / "names.txt").write_text("Ann Lee\nBo Ray\nMorgan Stanley\n")
    with xlsxwriter.Workbook(home.path / "mine.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Text", "Persons"])
        sheet.write_row(1, 0, ["Ann Lee met Bo Ray and Cy Poe.", "Ann Lee\nBo Ray\nCy Poe"])
        sheet.write_row(
            2, 0, ["Di Fox thanked Ed Orr at length, and then left Morgan Stanley.", "Di Fox; Ed Orr"]
        )
    collections = [{"name": "Own", "names_file": "names.txt", "names_only": True}]
    configure(
        home, collections=collections, evaluation={"persons_file": "mine.xlsx", "persons_collection": "own"}
    )
    evaluate(home, "persons")
    assert metrics(home, "mine.xlsx, read as own") == {
        "name_precision": 2 / 3,
        "name_recall": 2 / 5,
        "name_f1": 1 / 2,
        "pair_precision": 1,
        "pair_recall": 1 / 3,
        "pair_f1": 1 / 2,
    }
    configure(home, evaluation={"persons_file": "typo.xlsx"})
    with pytest.raises(CrowdtraceError, match=r"There is no labelled file .*typo\.xlsx"):
        evaluate(home, "persons")
