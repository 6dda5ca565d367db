"""Mends, events and whole sentences on the People page."""

import csv
import io
import json
from datetime import date, timedelta

import networkx as nx
import polars as pl
import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from tests.features.people.pages.test_people import download, drawing
from tests.features.people.stores import mention, sentence_of, store
from tests.support import configure, query
from tests.web.pages import FROM_OUR_PAGES, follow, rows, text

BANK = '<img src="/nothing" onerror="top.ran = 1">'
SENTENCES = (
    ["Ann Lee", "Joe Biden"],
    ["Joseph Biden", "Ann Lee", BANK],
    ["Cy Poe", "Joe Biden", "Joseph Biden"],
)
THIRD = 0.67
UNMENDED = {
    ("Ann Lee", "Joe Biden"): 1,
    ("Ann Lee", "Joseph Biden"): THIRD,
    (BANK, "Ann Lee"): THIRD,
    ("Cy Poe", "Joe Biden"): THIRD,
    ("Joe Biden", "Joseph Biden"): THIRD,
}


def store_sentences(home, *more):
    sentences = enumerate((*SENTENCES, *more), 1)
    store(
        home,
        [row for n, names in sentences for row in sentence_of(names, f"2008-0{n}-01")],
        whole_sentence=True,
    )


def edges_in_every_download(client):
    """The same in all of them, with nodes that are their ends."""

    def of_rows(listed):
        return {(row["Source"], row["Target"]): round(float(row["Weight"]), 2) for row in listed}

    def of_network(form, read, measure):
        network = read(io.BytesIO(download(client, form)))
        nodes.append(set(network))
        return {tuple(sorted(pair)): round(weight, 2) for *pair, weight in network.edges(data=measure)}

    def tables(part):
        yield csv.DictReader(io.StringIO(download(client, f"{part}.csv").decode("utf-8-sig")))
        yield map(json.loads, download(client, f"{part}.jsonl").splitlines())
        yield pl.read_parquet(download(client, f"{part}.parquet")).to_dicts()
        header, *values = workbook[part.title()].values
        yield [dict(zip(header, row, strict=True)) for row in values]

    workbook = load_workbook(io.BytesIO(download(client, "xlsx")))
    nodes = [{row["Id"] for row in table} for table in tables("nodes")]
    edges, *others = (
        *map(of_rows, tables("edges")),
        of_network("gexf", nx.read_gexf, "weight"),
        of_network("dynamic.gexf", nx.read_gexf, "total_weight"),
        of_network("graphml", nx.read_graphml, "weight"),
    )
    assert others == [edges] * 6
    assert nodes == [{name for pair in edges for name in pair}] * 7
    shared = pl.read_parquet(download(client, "edges.parquet", contents="shared"))
    assert sorted(shared["Weight"].round(2)) == sorted(edges.values())
    return edges


@pytest.mark.slow
def test_after_merging_removing_and_undoing_the_page_and_every_download_agree(tab, client, home):
    store_sentences(home, ["Di Fox", "Mir-Hossein Mousavi"], ["Di Fox", "Mir Hossein Mousavi"])
    apart = {("Di Fox", "Mir-Hossein Mousavi"): 1, ("Di Fox", "Mir Hossein Mousavi"): 1}
    joined = {("Di Fox", "Mir Hossein Mousavi"): 2}

    def agree(notice, expected, mends):
        if notice:
            expect(tab.locator("#mended p")).to_have_text(notice)
        listed = tab.locator("#edges button")
        expect(listed).to_have_count(len(expected))
        assert set(listed.all_text_contents()) == {f"{a} – {b}{w:g}" for (a, b), w in expected.items()}
        assert edges_in_every_download(client) == expected
        assert len(json.loads(download(client, "provenance.json"))["mends"]) == mends

    tab.goto("people")
    expect(tab.locator("#suggestions .mend")).to_have_count(1)
    agree(None, UNMENDED | apart, 0)
    tab.locator("#suggestions").get_by_role("button", name="Merge").click()
    agree("Merged Mir-Hossein Mousavi into Mir Hossein Mousavi.", UNMENDED | joined, 1)

    for name in ("Joseph Biden", "Joe Biden"):
        tab.locator(f".node[data-name='{name}']").click(modifiers=["Shift"])
    tab.keyboard.press("Enter")
    merged = {("Ann Lee", "Joe Biden"): 1.67, (BANK, "Ann Lee"): THIRD, ("Cy Poe", "Joe Biden"): 1}
    agree("Merged Joseph Biden into Joe Biden.", merged | joined, 2)

    tab.get_by_label("Name to mend").fill(BANK)
    tab.locator("#mend").get_by_role("button", name="Remove").click()
    agree(f"Removed {BANK}.", {("Ann Lee", "Joe Biden"): 2, ("Cy Poe", "Joe Biden"): 1} | joined, 3)
    tab.locator("#edges button", has_text="Ann Lee").click()
    expect(tab.locator("#evidence mark")).to_have_text(["Ann Lee", "Joe Biden", "Joseph Biden", "Ann Lee"])
    expect(tab.locator("#evidence .weight")).to_have_text(["Weight 1, with 2 persons in the sentence"] * 2)

    tab.locator("#mends .mend", has_text="Merged Joseph").get_by_role("button", name="Undo").click()
    without = {pair: weight for pair, weight in UNMENDED.items() if BANK not in pair}
    agree(
        "Undone: Merged Joseph Biden into Joe Biden.", without | {("Ann Lee", "Joseph Biden"): 1} | joined, 2
    )
    tab.locator("#mends .mend", has_text="Removed").get_by_role("button", name="Undo").click()
    agree(f"Undone: Removed {BANK}.", UNMENDED | joined, 1)
    expect(tab.locator("#mends .mend").first).to_contain_text("Undone by ada")


def test_a_viewer_and_another_site_change_nothing(client, home):
    store_sentences(home)
    remove = {"url": "people/mends?collection=news", "data": {"action": "remove", "name": "Ann Lee"}}
    undo, viewer = {"url": "people/mends/1/undo?collection=news"}, {"user": "vera"}
    assert client.post("people/mends", data=remove["data"], headers=FROM_OUR_PAGES).status_code == 400
    for change, stored in ((remove, []), (undo, [(None,)])):
        for headers in (
            {**FROM_OUR_PAGES, **viewer},
            {"Sec-Fetch-Site": "cross-site"},
            {"Origin": "http://a.test"},
            {},
        ):
            assert client.post(**change, headers=headers).status_code == 403
        assert query(home, "SELECT undone_by FROM name_mends") == stored
        for address in ("people?mended=1", "people/mends"):
            assert 'method="post"' not in client.get(address, headers=viewer).raise_for_status().text
        client.post(**change, headers=FROM_OUR_PAGES).raise_for_status()
    assert "Removed Ann Lee By ada" in text(client.get("people/mends", headers=viewer))


def test_an_older_collection_can_be_mended_and_says_what_it_lacks(client, home):
    pairs = (
        ("Ann Lee", "Joe Biden"),
        ("Ann Lee", "Joseph Biden"),
        ("Cy", "Bill Gates"),
        ("Cy", "William Gates"),
    )
    store(
        home,
        [
            mention(*pair, "2008-05-01", 3, sentence=f"{pair[0]} and {pair[1].split()[1]}, {n}.")
            for n, pair in enumerate(pairs)
        ],
    )
    for action, name, other in (
        ("merge", "Joseph Biden", "Joe Biden"),
        ("keep_apart", "William Gates", "Bill Gates"),
    ):
        assert f"{name} into {other}" in text(client.get("people/mends"))
        sent = {"action": action, "name": name, "other_name": other}
        client.post("people/mends?collection=news", data=sent, headers=FROM_OUR_PAGES).raise_for_status()
    listed = text(client.get("people/mends"))
    assert ("their n is not counted again" in listed, "No two names look like" in listed) == (True, True)
    edge = client.get("people/edge?edge=Ann Lee&edge=Joseph Biden")
    assert edge.text.count("<mark>Ann Lee</mark> and <mark>Biden</mark>") == 2
    assert "weight 1.33" in text(edge)
    assert "These are only the pairs that stand close together" in text(
        client.get("people?whole_sentence=yes")
    )
    origin = json.loads(download(client, "provenance.json", whole_sentence="yes"))
    assert origin["parameters"]["whole_sentence"] is False


def test_whole_sentences_add_their_pairs_and_unknown_names_are_reported(client, home):
    configure(home, collections=[{"name": "nwes", "aliases_file": "a.txt"}])
    assert "a.txt for nwes, but the store has no such collection" in text(client.get("people"))
    store_sentences(home)
    counts = [
        drawing(client.get(f"people?whole_sentence={whole}"))["whole"]["count"] for whole in ("no", "yes")
    ]
    assert counts == [5, 7]
    page = client.get("people", params={"person": "cy poe, Nemo"})
    assert drawing(page)["whole"]["count"] == 1
    assert ("Nemo is in no co-mention of news" in text(page), "a.txt for nwes" in text(page)) == (True, True)


@pytest.fixture
def eventful(home):
    days = [date(2008, 1, 1) + timedelta(n) for n in range(360)]
    steady = [mention(f"A{n % 4}", f"B{n % 3}", day) for n, day in enumerate(days)]
    store(home, [*steady, *(mention(BANK, f"B{n % 3}", days[180 + n], pattern="sued") for n in range(12))])


def test_an_event_is_listed_for_its_people_and_dates_and_has_its_sentences(client, eventful):
    listed = client.get("people/events")
    assert rows(listed, "events")[0] == [f"{BANK} 2008-06-29 to 2008-07-10", "12 of 12", "0 of 348", "<0.001"]
    sentences = follow(
        client, listed, "<bdi>&lt;img src=&#34;/nothing&#34; onerror=&#34;top.ran = 1&#34;&gt;</bdi>"
    )
    assert "12 sentences, 12 entries, weight 6, from 2008-06-29, before 2008-07-11" in text(sentences)
    for other in ("person=A1", "since=2008-07-11", "until=2008-06-29"):
        assert "None is of these people and dates" in text(client.get(f"people/events?{other}"))
    for odd in (
        "first=2008-01-01&last=2008-01-02",
        "who=a&first=2008-01-02&last=2008-01-01",
        "who=a&first=2008-01-01&last=9999-12-31",
    ):
        assert client.get(f"people/event?{odd}").status_code == 400


@pytest.mark.slow
def test_an_event_is_marked_at_its_days_and_opens_its_sentences(tab, eventful):
    tab.goto("people")
    mark = tab.locator("#marks a").first
    expect(mark).to_have_attribute("title", f"{BANK}, 2008-06-29 to 2008-07-10")
    box, timeline = mark.bounding_box(), tab.locator("#timeline").bounding_box()
    assert (box["x"] - timeline["x"]) / timeline["width"] == pytest.approx(180 / 360, abs=0.005)
    assert box["width"] / timeline["width"] == pytest.approx(12 / 360, abs=0.005)
    mark.click()
    expect(tab.locator("#evidence mark").first).to_have_text(BANK)
    tab.locator("#evidence").get_by_role("link", name="Next").click()
    expect(tab.locator("#evidence article")).to_have_count(2)
    tab.keyboard.press("Escape")
    expect(tab.locator("#edge-list")).to_be_visible()
