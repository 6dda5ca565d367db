import json

import pytest

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.features.people import ArchiveOptions, extraction_options, measured_figures
from crowdtrace.features.people.archives import plan
from crowdtrace.features.people.collections import list_collections
from crowdtrace.features.people.settings import Collection
from crowdtrace.features.people.stages import EXTRACT
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.stage import Run
from crowdtrace.store.connection import writing
from tests.exports.files import command
from tests.features.evaluation.nights import evaluate, metrics
from tests.features.people.archives.warcs import digest, dropped, extract, html, page, revisit, write
from tests.features.people.texts import GERMAN, ITALIAN
from tests.support import configure, query


@pytest.fixture
def archive(tmp_path):
    again = revisit("again", "2009-04-01T12:00:00Z", WARC_Payload_Digest=digest(html(GERMAN)))
    return write(tmp_path / "a.warc", [again, page("de", body=html(GERMAN)), page("it", body=html(ITALIAN))])


def test_languages_are_stored_counted_and_shown(home, archive, client):
    said = extract(home, archive)
    assert "Languages: German 2. No names were sought in 1 capture in other languages: Italian 1." in said
    assert query(home, "SELECT url[18:], language FROM captures ORDER BY 1") == [
        ("again", "de"),
        ("de", "de"),
        ("it", "it"),
    ]
    assert query(home, "SELECT DISTINCT person1, person2 FROM co_mentions") == [
        ("Angela Merkel", "Emmanuel Macron")
    ]
    assert dropped(home) == {"within a page: all names, as its language is Italian": 1}

    german = measured_figures()["de"]
    shown = client.get("people").text
    assert all(each in shown for each in ("German", f"{german.f1:.2f}", "GermEval", "Italian", 'id="unread"'))
    assert "WikiNEuRal" not in shown
    assert "older finder" not in shown

    assert "Your collections have 2 captures in German." in evaluate(home, "persons")
    assert metrics(home, "German, on GermEval 2014")["name_f1"] == pytest.approx(german.f1)
    gaps = query(home, "SELECT missing FROM evaluation_gaps")
    assert any("No names were sought in 1 capture of news in Italian" in gap for (gap,) in gaps)


def test_an_unidentified_page_in_another_script_is_counted_as_unread(home, tmp_path):
    said = extract(home, write(tmp_path / "a.warc", [page("short", body=html("Иван и Анна"))]))
    assert "No names were sought in 1 capture in other languages: Unidentified (other script) 1." in said


def test_a_list_reads_the_other_languages(home, archive, client):
    (home.path / "names.txt").write_text("Giorgia Meloni\nMario Draghi\n")
    assert "No names were sought" not in extract(home, archive, names_file="names.txt")
    assert query(home, "SELECT DISTINCT person1 FROM co_mentions ORDER BY 1") == [
        ("Angela Merkel",),
        ("Giorgia Meloni",),
    ]
    assert "your list of names" in client.get("people").text


def test_a_collection_of_the_older_finder_says_so_and_is_not_added_to(home, archive, client, tmp_path):
    extract(home, archive)
    older = {"accurate": False, "model": "dslim/bert-base-NER", "max_pattern_words": 3, "names": 0}
    with writing(home) as con:
        con.execute("UPDATE collections SET fingerprint = 'older', settings = ?", [json.dumps(older)])
        con.execute("UPDATE captures SET language = NULL")
    shown = client.get("people").text
    assert "news was made by the older finder" in shown
    assert "Angela Merkel" in shown
    assert list_collections(home)[0]["finder"] == "older, English only"
    assert "made by the older finder" in command(home, "export", "people:news", "--to", tmp_path / "a.gexf")
    evaluate(home, "persons")
    assert any("older finder" in gap for (gap,) in query(home, "SELECT missing FROM evaluation_gaps"))
    with pytest.raises(CrowdtraceError, match=r"made by the older finder.*--replace"):
        extract(home, write(tmp_path / "b.warc", [page("new")]))
    extract(home, archive, replace=True)
    assert list_collections(home)[0]["finder"] == "six languages"


def test_a_batch_that_another_version_planned_is_not_collected(home, archive, monkeypatch):
    [batch] = runner.plan(EXTRACT, home, Run("run", ArchiveOptions(paths=[str(archive)]))).batches
    monkeypatch.setattr(plan, "TEXT_VERSION", -1)
    with pytest.raises(InputError, match="must not mix"):
        runner.collect(batch)


def test_a_model_is_a_folder_or_a_name_on_the_hub(home):
    (home.path / "mine").mkdir()
    for given, expected in ("mine", str(home.path.resolve() / "mine")), ("org/model", "org/model"):
        assert extraction_options(home, Collection(name="a", model=given)).model == expected
    with pytest.raises(InputError, match="There is no folder"):
        extraction_options(home, Collection(name="a", model="./typo"))


def test_labelled_texts_in_several_languages_are_scored_by_language(home):
    rows = [
        {"text": GERMAN, "persons": ["Angela Merkel", "Emmanuel Macron"]},
        {"text": ITALIAN, "persons": ["Giorgia Meloni", "Mario Draghi"]},
    ]
    (home.path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows * 10))
    configure(home, evaluation={"persons_file": "a.jsonl"})
    evaluate(home, "persons")
    recalls = [metrics(home, f"a.jsonl, in {each}")["name_recall"] for each in ("German", "Italian")]
    assert recalls == [1, 0]
