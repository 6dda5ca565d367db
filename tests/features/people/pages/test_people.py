import csv
import hashlib
import html
import io
import json
import re
from xml.etree import ElementTree

import networkx as nx
import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.version import code_version
from crowdtrace.features.people import ArchiveOptions
from crowdtrace.features.people.stages import EXTRACT
from crowdtrace.orchestration.demo_check import verify_people
from crowdtrace.pipeline.runner import run_command
from crowdtrace.sandbox.archive import LOSER, RIVAL, WINNER, write_archive
from tests.features.people.stores import FILE_HASH, mention, store
from tests.support import configure, query
from tests.web.pages import charts, follow, part, rows, text

TAG, QUOTED, CONTROL, FORMULA = "<a href=", 'A & "B"', "Bell\x07 Ringer", "=1+1"
FORMATS = ("gexf", "dynamic.gexf", "graphml", "edges.csv", "nodes.csv", "provenance.json")


def extract(home, file, **options):
    list(run_command(home, [EXTRACT], ArchiveOptions(paths=[str(file)], name="news", processes=1, **options)))


def drawing(page):
    return json.loads(html.unescape(re.search(r'data-drawing="([^"]*)"', page.text)[1]))


def linked(page, one, other):
    """The first and last days of the windows in which the page draws this edge."""
    drawn = drawing(page)
    pair = {number for number, person in enumerate(drawn["people"]) if person["name"] in (one, other)}
    return [(w["first"], w["last"]) for w in drawn["windows"] if pair in [set(e[:2]) for e in w["edges"]]]


def download(client, form, **query):
    return client.get("people/download", params={"format": form, **query}).raise_for_status().content


def table(client, form):
    return list(csv.DictReader(io.StringIO(download(client, form).decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def odd_home(tmp_path_factory):
    days = ("2008-05-01", "2008-05-02", "2008-05-03", "2008-07-15")
    mentions = [
        *(mention(TAG, QUOTED, day) for day in days),
        mention(CONTROL, FORMULA, "2008-05-09", 4, "met"),
        *(mention("José Núñez", FORMULA, day, sentence="Again.") for day in ("2009-01-05", "2009-02-05")),
    ]
    return store(store(Home(tmp_path_factory.mktemp("odd")), [], "empty"), mentions)


@pytest.fixture
def odd(client, odd_home, monkeypatch):
    monkeypatch.setenv("CROWDTRACE_HOME", str(odd_home.path))
    return client


@pytest.mark.parametrize(("form", "read"), [("gexf", nx.read_gexf), ("graphml", nx.read_graphml)])
def test_a_static_export_parses_with_odd_labels_and_its_weights(odd, form, read):
    network = read(io.BytesIO(download(odd, form)))
    labels = {label for _, label in network.nodes(data="label")}
    assert labels == {TAG, QUOTED, "Bell␇ Ringer", FORMULA, "José Núñez"}
    assert (network.edges[TAG, QUOTED]["weight"], network.nodes[TAG]["weight"]) == (4, 2)
    assert read(io.BytesIO(download(odd, form, min_edge=0.5))).number_of_nodes() == 2
    assert read(io.BytesIO(download(odd, form, collection="empty"))).number_of_nodes() == 0


def test_a_dynamic_export_has_one_edge_with_a_spell_and_a_weight_for_each_window(odd):
    content = download(odd, "dynamic.gexf", person=TAG)
    [(_, _, edge)] = nx.read_gexf(io.BytesIO(content)).edges(data=True)
    assert edge["weight"] == 4
    assert edge["spells"] == [("2008-05-01", "2008-05-30"), ("2008-06-30", "2008-07-29")]
    root = ElementTree.fromstring(content)
    assert (root.find("{*}graph").get("mode"), root.find("{*}graph").get("timeformat")) == ("dynamic", "date")
    weights = root.findall(".//{*}edge//{*}attvalue[@for='weight']")
    assert [(w.get("start"), float(w.get("value"))) for w in weights] == [
        ("2008-05-01", 3),
        ("2008-06-30", 1),
    ]


def test_tables_have_gephis_columns_and_no_formulas(odd):
    edges = table(odd, "edges.csv")
    assert [(row["Source"], row["Target"], row["Weight"]) for row in edges][:2] == [
        (TAG, QUOTED, "4.0"),
        (f"'{FORMULA}", "José Núñez", "1.0"),
    ]
    ends = {row[end] for row in edges for end in ("Source", "Target")}
    assert {row["Id"] for row in table(odd, "nodes.csv")} == ends


@pytest.mark.parametrize("form", FORMATS)
def test_every_export_names_its_parameters_code_and_inputs(odd, form):
    content = download(odd, form, days=45).decode().replace('""', '"')
    for fact in ('"days": 45', code_version(), FILE_HASH):
        assert fact in content


def test_with_no_person_the_page_shows_the_most_mentioned(odd):
    page = odd.get("people")
    assert rows(page, "heaviest")[:3] == [[TAG, "4", "2"], [QUOTED, "4", "2"], [FORMULA, "2", "0.75"]]
    assert len(rows(page, "communities")) == 2
    assert "Simulated" not in page.text


def test_the_plots_hold_raw_counts_and_weights(odd):
    raw, weight = charts(odd.get("people", params={"person": FORMULA, "days": 200, "counting": "captures"}))
    assert raw == {FORMULA: [("2008-05-09", 1), ("2008-11-25", 2)]}
    assert weight == {FORMULA: [("2008-05-09", 0.25), ("2008-11-25", 1)]}
    weights, years = charts(odd.get("people/collection"))
    assert weights == {"Entries": [("1/4", 1), ("1/2", 5)]}
    assert years == {"Entries": [(2008, 5), (2009, 1)], "Distinct edges": [(2008, 2), (2009, 1)]}


def test_a_sample_is_declared(odd):
    page = odd.get("people?max_entries=3")
    assert "This is a sample: 3 of 6 entries" in text(page)
    assert "This is a sample" not in text(follow(odd, page, "Use all"))


def test_names_are_completed_and_recognised_without_case_or_accents(odd):
    assert odd.get("people/names?typed=NUN jo").json() == ["José Núñez"]
    page = odd.get("people", params={"person": f"jose nunez, {TAG}"})
    assert page.url.params.get_list("person") == ["José Núñez", TAG]


def test_an_edge_lists_its_sentences_with_every_source(odd):
    shown = text(odd.get("people/edge", params={"edge": [FORMULA, "José Núñez"]}))
    assert "1 sentence, 1 entry, weight 1 Commonest patterns “and” 1 Again. Weight 1," in shown
    for day in ("2009-01-05", "2009-02-05"):
        assert f"https://news.test/{day} Captured {day} 00:00:00 UTC <urn:test:{day}>" in shown
    in_may = odd.get("people/edge", params={"edge": [TAG, QUOTED], "window": "2008-05-01"})
    assert "3 sentences, 3 entries, weight 3" in text(in_may)


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("?person=Nunez", 200, "Nunez is in no co-mention of news. Did you mean José Núñez?"),
        ("?person=%00&person=,&pattern=%00'", 200, "No co-mention matches"),
        ("?person=&since=&since=0001-01-01&until=9999-12-31&days=36500", 200, "Everyone in news"),
        ("?min_edge=1&draw=1&window=1999-01-01", 200, "whole span has 2 people and 1 edge"),
        ("?collection=EMPTY", 200, "empty has no co-mentions"),
        ("/collection?collection=empty", 200, "The collection has no co-mentions"),
        ("?collection=none", 400, "There is no collection 'none'. Collections: news, empty."),
        ("?since=2009-01-01&until=2008-01-01", 400, "`since` must be before `until`"),
        ("?days=0", 400, "days: Input should be greater"),
        ("?min_weight=nan", 400, "min_weight: Input should be"),
        ("/edge?edge=a", 400, "give `edge` twice"),
        ("/edge?edge=a&edge=b&window=9999-12-31&page=9", 200, "No sentence pairs them"),
        ("/download?format=docx", 400, "format: give csv"),
    ],
)
def test_an_odd_address_gets_a_clear_page(odd, address, status, message):
    page = odd.get(f"people{address}")
    assert (page.status_code, message in text(page)) == (status, True), text(page)


def test_aliases_reach_the_query_the_completion_and_the_sentences(client, home):
    store(home, [mention("Barry", "Ann", "2008-05-01"), mention("Barry", "Bank", "2008-05-02")])
    configure(home, collections=[{"name": "news", "aliases_file": "a.txt", "stop_file": "s.txt"}])
    (home.path / "a.txt").write_text("Barry = Barack Obama")
    (home.path / "s.txt").write_text("Bank")
    assert client.get("people/names?typed=ba").json() == ["Barack Obama"]
    assert linked(client.get("people?person=barry"), "Barack Obama", "Ann") == [("2008-05-01", "2008-05-30")]
    assert "Barry and Ann on" in text(client.get("people/edge?edge=Ann&edge=Barack Obama"))
    assert "Bank is on the stop list of news" in text(client.get("people?person=Bank"))
    (home.path / "a.txt").write_text("Barry = Obama\nObama = Barry")
    assert "these aliases go round in a circle" in text(client.get("people"))


def test_the_demos_archive_tells_its_story_and_gives_the_same_exports_when_read_again(client, home):
    write_archive(file := home.path / "town.warc.gz")
    extract(home, file, simulated=True)
    verify_people(home)
    page = client.get("people", params={"person": WINNER})
    assert linked(page, WINNER, RIVAL)[-1] <= linked(page, WINNER, LOSER)[0]
    assert "The collection news is simulated data" in text(page)
    overview = client.get("overview")
    assert rows(overview, "collections")[0][0] == "news Simulated"
    assert 'id="sources"' not in overview.text
    assert "Extraction of news" in part(client.get("quality?stage=extract"), "batches")
    [(batch_id,)] = query(home, "SELECT batch_id FROM batches")
    report = client.get(f"quality/{batch_id}")
    assert "Everyone in news" in text(follow(client, report, "See the collection’s people"))

    exports = [download(client, form) for form in FORMATS]
    assert json.loads(exports[-1])["inputs"][0]["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    extract(home, file, simulated=True, replace=True)
    assert [download(client, form) for form in FORMATS] == exports


def test_the_campaign_of_2008_shows_at_default_filters(client, home, real_data):
    extract(home, real_data / "archives" / "events-2008-2009.warc.gz")
    obama = client.get("people?person=Barack Obama")

    def days(*pair):
        return re.findall(r"Captured (\S+)", text(client.get("people/edge", params={"edge": pair})))

    assert {"2008-01", "2008-02"} <= {day[:7] for day in days("Barack Obama", "Hillary Clinton")}
    clinton, mccain = (linked(obama, "Barack Obama", name) for name in ("Hillary Clinton", "John McCain"))
    assert [first[:7] for first, _ in clinton[:2]] == ["2008-01", "2008-02"]
    assert any("2008-03" < first < "2008-12" for first, _ in mccain)
    palin = linked(client.get("people?person=John McCain"), "Sarah Palin", "John McCain")
    assert any(first <= "2008-08-29" <= last for first, last in palin)
    assert "2008-08-29" in days("Sarah Palin", "John McCain")


def test_the_label_of_each_download_counts_what_it_holds(client, home):
    often = [mention("Ann Lee", "Bo Ng", f"2008-01-0{day}") for day in range(1, 6)]
    store(home, [*often, mention("Cy Oz", "Di Wu", "2008-06-01")])
    page = text(client.get("people?min_edge=0.5"))
    for ending, said, edges in (
        ("gexf", "whole span has 2 people", 1),
        ("dynamic.gexf", "GEXF, with 4 people", 2),
    ):
        assert f"{said} and {edges} edge" in page
        assert client.get(f"people/download?min_edge=0.5&format={ending}").text.count("<edge ") == edges
