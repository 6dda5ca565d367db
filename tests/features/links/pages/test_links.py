"""The Links page and its downloads."""

import csv
import hashlib
import html
import io
import json
import re
import shutil
from unittest.mock import ANY
from zipfile import ZipFile

import networkx as nx
import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.features.links.pages import drawing as drawing_page
from crowdtrace.store.connection import writing
from tests.features.links.crawl.sites import Site, blog, crawl, linking
from tests.features.links.link_graphs import NODES, bring, bring_text, rank
from tests.net.scripted import FakeClock, reply
from tests.support import configure, query
from tests.web.pages import charts, follow, part, rows, text

FORMATS = ("gexf", "graphml", "edges.csv", "nodes.csv", "pages.csv", "provenance.json")
ODD_NAMES = ["<a href=", 'A & "B"', "bell\a", "=1+1"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A home with an imported ring and a crawl, and the address of the crawled site, which is now gone."""
    home = configure(Home(tmp_path_factory.mktemp("links")), allow_private_addresses=True)
    bring_text(home, nodes=NODES)
    pages = {
        "/": linking("/a", "/b", "/gone", "/paper"),
        "/a": f"<title>First</title>{linking('/', '/b')}",
        "/b": linking("/deep"),
        "/paper": reply(200, b"%PDF", content_type="application/pdf"),
    }
    with Site(clock := FakeClock(), pages) as site:
        crawl(home, clock, site.url, max_depth=1)
    return home, site.url


@pytest.fixture
def site(made, home):
    shutil.copytree(made[0].path, home.path, dirs_exist_ok=True)
    return made[1]


def drawing(page):
    return json.loads(html.unescape(re.search(r'data-drawing="([^"]*)"', page.text)[1]))


def download(client, graph, form, **more):
    given = {"graph": graph, "format": form, **more}
    return client.get("links/download", params=given).raise_for_status().content


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_the_two_camps_of_the_political_blogs(client, home, real_data):
    bring(home, real_data / "graphs/polblogs.gml")
    page = client.get("links")
    assert "91.15% of links stay within a group: 17,339 of 19,022" in text(page)
    assert "426 dead ends, holding 0.098879" in text(page)
    assert "0.8 ÷ 0.2 × 0.098879 ≈ 0.395516, which leaves a sum of 0.604484" in text(page)
    assert rows(page, "ranking")[0][:5] == ["1", "dailykos.com", "0", "0.010287", "0.017938"]
    assert [row[1] for row in rows(page, "groups")[:2]] == ["758", "732"]
    nodes = drawing(page)["nodes"]
    assert {(node["group"], node["tone"]) for node in nodes} == {("0", "series-1"), ("1", "series-2")}
    on_its_side = sum((node["x"] < 0.5) == (node["group"] == "0") for node in nodes) / len(nodes)
    assert max(on_its_side, 1 - on_its_side) > 0.9
    assert "Drawn: 1,224 of 1,490 nodes" in text(page)


def test_the_figures_are_those_of_the_tables(client, home, site):
    page = client.get("links?graph=RING")
    change, total, *against = charts(page)
    steps = "SELECT iteration, {} FROM rank_convergence WHERE graph = 'ring' AND measure = 'urank' ORDER BY 1"
    assert (change["Urank"], total["Urank"]) == tuple(
        query(home, steps.format(c)) for c in ("change", "total")
    )
    assert len(against) == 6
    points = query(home, "SELECT urank, closeness FROM node_scores WHERE graph = 'ring' ORDER BY place, node")
    assert against[4] == {"Closeness": points}
    ((tau,),) = query(
        home, "SELECT tau FROM rank_correlations WHERE (graph, measure, other) = ('ring', 'urank', 'degree')"
    )
    assert f"Degree τ = {tau:.2f}" in text(page)
    assert rows(page, "groups")[2:] == [["red", "3", "1"], ["blue", "1", "0"]]
    names = [node["node"] for node in drawing(page)["nodes"]]
    assert {names[a] + names[b] for a, b in drawing(page)["links"]} == {"ab", "bc", "ca", "da", "ce"}
    assert "Crawl errors" not in text(page)


def test_sorting_filtering_and_regrouping(client, site):
    def listed(page):
        return [row[1] for row in rows(page, "ranking")]

    page = client.get("links?graph=ring")
    assert listed(follow(client, page, "Degree"))[:2] == ["c", "a"]
    assert listed(follow(client, page, "1 dead end")) == ["e"]
    assert listed(client.get("links?graph=ring&q=B")) == ["b"]
    assert "Modularity" in text(client.get("links?graph=ring&group_by=community"))


def test_estimates_samples_and_early_stops_are_labelled(client, home, site, monkeypatch):
    rank(home, "ring", iterations=2, sample=3)
    monkeypatch.setattr(drawing_page, "MOST_POINTS", 4)
    monkeypatch.setattr(drawing_page, "MOST_LINKS_DRAWN", 2)
    page = client.get("links?graph=ring")
    for words in ("Urank has not converged", "Betweenness (estimate)", "a sample of 3 of", "2 of 5 links"):
        assert words in text(page)
    assert "the loss settles" not in text(page)
    assert len(charts(page)[-1]["Eigenvector"]) == 4
    assert "closeness_estimate" in table(download(client, "ring", "nodes.csv"))[0]


def test_a_crawl_shows_its_errors_and_what_is_not_ranked(client, site):
    page = client.get("links")
    assert [row[:3] for row in rows(page, "errors")] == [
        [f"{site}/gone", "Failed", "404"],
        [f"{site}/paper", "Skipped", "200"],
    ]
    problem = re.search(r'problem=([^"#&]+)', page.text)[1]
    assert len(rows(client.get(f"links?problem={problem}"), "errors")) == 1
    assert "but only to what is not ranked: 1." in text(page)
    assert [f"{site}/deep", "Not fetched", "1"] in rows(client.get("links?show=unranked"), "ranking")


def test_a_blog_is_drawn_by_its_title_and_needs_no_blogroll_file(client, home):
    home, clock = configure(home, allow_private_addresses=True), FakeClock()
    with Site(clock, {"/": blog()}) as friend, Site(clock, {}) as first:
        first.pages["/"] = blog(friend.url, head="<title>Notes</title>")
        crawl(home, clock, first.url, blogrolls=True, simulated=True)
    page = client.get("links")
    assert [node["name"] for node in drawing(page)["nodes"]] == [friend.host, "Notes"]
    assert rows(page, "errors") == []
    assert "Not counted: 2 addresses" in text(page)
    assert "Simulated web" in text(page)
    assert (
        "web-simulated.gexf"
        in client.get("links/download?graph=web&format=gexf").headers["Content-Disposition"]
    )


def test_a_link_leads_to_the_record_that_it_was_read_from(client, home, site):
    target = client.get("links/node", params={"graph": "web", "node": f"{site}/b"})
    assert rows(target, "outgoing") == [[ANY, "Not fetched", "1"]]
    source = client.get(re.search(r'href="/crowdtrace/([^"]*%2Fa)"', html.unescape(target.text))[1])
    ((file, record),) = query(home, "SELECT warc_file, record_id FROM web_pages WHERE title = 'First'")
    assert rows(source, "saved")[0][-1] == file + record


def test_a_link_between_sites_leads_to_a_page_that_has_it(client, home):
    home, clock = configure(home, allow_private_addresses=True), FakeClock()
    with Site(clock, {"/": "Hello"}) as other, Site(clock, {"/": linking("/z", "/m", "/a")}) as first:
        first.pages |= {"/z": linking(other.url), "/m": linking(other.url), "/a": "No links"}
        crawl(home, clock, first.url, level="site")
    found_on, pair = f"{first.url}/m", (first.host, other.host)
    ((file, record),) = query(home, f"SELECT warc_file, record_id FROM web_pages WHERE url = '{found_on}'")
    for node, way in zip(pair, ("outgoing", "incoming"), strict=True):
        ((said, _, pages),) = rows(client.get("links/node", params={"graph": "web", "node": node}), way)
        assert (f"Found on {found_on}" in said, file + record in said, pages) == (True, True, "2")
    assert [row["Found_On"] for row in table(download(client, "web", "edges.csv"))] == [found_on]
    for form in ("gexf", "graphml"):
        network = getattr(nx, f"read_{form}")(io.BytesIO(download(client, "web", form)))
        assert network.edges[pair]["found_on"] == found_on


def test_a_graph_that_is_not_ranked_still_has_its_errors_and_downloads(client, home, site):
    with writing(home) as con:
        con.execute("DELETE FROM ranking_history")
    page = client.get("links")
    assert "web is not ranked yet" in text(page)
    assert len(rows(page, "errors")) == 2
    assert all(download(client, "web", form) for form in FORMATS)
    assert "Not ranked" in text(client.get("links/node?graph=ring&node=a"))


def test_a_crawl_that_got_nothing_says_why(client, home):
    home = configure(home, allow_private_addresses=True)
    with Site(clock := FakeClock(), {}) as empty, pytest.raises(CrowdtraceError, match="No page"):
        crawl(home, clock, empty.url)
    assert rank(home, "web") == "web has no nodes to rank."
    page = client.get("links")
    assert "web has no page to rank" in text(page)
    assert rows(page, "errors") == [[f"{empty.url}/", "Failed", "404", "HTTP error", "A seed"]]


@pytest.mark.parametrize("links", ["", "edge [ source 1 target 2 ]"])
def test_the_smallest_graphs(client, home, links):
    bring_text(home, f"graph [ node [ id 1 ] {links} ]", file="tiny.gml")
    page = client.get("links").raise_for_status()
    assert ("no rank is lost" if links else "There are no links to draw") in text(page)
    assert len(rows(client.get("links/node?graph=tiny&node=1"), "outgoing")) == bool(links)
    network = nx.read_gexf(io.BytesIO(download(client, "tiny", "gexf")))
    assert dict(network.degree) == ({"1": 1, "2": 1} if links else {"1": 0})
    assert network.has_edge("2", "1") == bool(links)


def test_an_odd_address_gets_a_clear_page(client, site):
    for address, status, message in (
        ("links?graph=none", 400, "There is no graph 'none'. Graphs: ring, web."),
        ("links?sort=node;", 400, "sort: give one of urank"),
        ("links?group_by=%27", 400, "No node has the attribute"),
        (f"links?q=%00%25&problem=%00&page={10**30}", 200, "No page matches"),
        ("links/node?graph=ring&node=%00", 404, "ring has no such node"),
        ("links/download?graph=ring&format=xls", 400, "format: give csv"),
    ):
        page = client.get(address)
        assert (page.status_code, message in text(page)) == (status, True), address


def test_downloads_open_with_odd_names_and_summed_weights(client, home, tmp_path):
    writer = csv.writer(edges := io.StringIO())
    writer.writerows(
        [("source", "target", "weight"), (*ODD_NAMES[:2], 3), (*ODD_NAMES[:2], 1), (*ODD_NAMES[2:], 0.5)]
    )
    bring_text(home, edges.getvalue(), 'id,Urank,"a""<b",=2+2\n=1+1,old,x,y\n', name="odd")
    for form in ("gexf", "graphml"):
        network = getattr(nx, f"read_{form}")(io.BytesIO(download(client, "odd", form)))
        assert sorted(network.edges(data="weight")) == [(*ODD_NAMES[:2], 4), ("bell␇", "=1+1", 0.5)]
        node = network.nodes["=1+1"]
        assert (node["label"], node["imported Urank"], node['a"<b'], node["ranked"]) == (
            "=1+1",
            "old",
            "x",
            True,
        )
        assert [(node["urank"],)] == query(home, "SELECT urank FROM node_scores WHERE node = '=1+1'")
    assert "'=2+2" in table(download(client, "odd", "nodes.csv"))[0]
    links = table(download(client, "odd", "edges.csv"))
    assert [(row["Source"], row["Target"]) for row in links] == [tuple(ODD_NAMES[:2]), ("bell\a", "'=1+1")]

    for form in ("edges.csv", "nodes.csv"):
        (tmp_path / form).write_bytes(download(client, "odd", form))
    bring(home, tmp_path / "edges.csv", tmp_path / "nodes.csv", name="again")
    assert query(home, "SELECT DISTINCT count(*) FROM links GROUP BY source, target, weight") == [(2,)]


def test_downloads_name_their_origin_mark_the_unfetched_and_survive_a_rebuild(client, home, site):
    before = {form: download(client, "web", form) for form in FORMATS}
    origin = json.loads(before["provenance.json"])
    (file,) = origin["inputs"]
    assert file["sha256"] == hashlib.sha256((home.path / file["name"]).read_bytes()).hexdigest()
    assert (origin["parameters"]["max_depth"], origin["ranking"]["parameters"]["damping"]) == (1, 0.8)
    assert origin["code_version"].startswith("0.")
    assert json.loads(table(before["edges.csv"])[0]["Provenance"]) == origin
    network = nx.read_gexf(io.BytesIO(before["gexf"]))
    assert network.nodes[f"{site}/deep"]["state"] == "not fetched"
    assert network.edges[f"{site}/b", f"{site}/deep"]["ranked"] is False
    assert len(nx.read_graphml(io.BytesIO(download(client, "web", "graphml", nodes="ranked")))) == 3

    crawl(Home(home.path), FakeClock(), rebuild=True)
    assert query(home, "SELECT count(*) FROM graph_editions WHERE graph = 'web'") == [(2,)]
    assert {form: download(client, "web", form) for form in FORMATS} == before


def test_a_search_marks_what_it_finds_and_finds_the_unranked(client, site):
    page = client.get("links", params={"graph": "web", "q": f" {site}/A "})
    assert [node["node"] for node in drawing(page)["nodes"] if node["found"]] == [f"{site}/a"]
    assert "Found: 1 ranked 1 marked in the graph" in text(page)
    root = client.get("links/node", params={"graph": "web", "node": f"{site}/"})
    marked = drawing(follow(client, root, "Show it in the graph"))["nodes"]
    assert [node["node"] for node in marked if node["found"]] == [f"{site}/"]
    unranked = client.get("links?graph=web&q=deep")
    assert rows(unranked, "ranking") == [[f"{site}/deep", "Not fetched", "1"]]
    assert "Found: 1 not ranked The graph draws none of them." in text(unranked)


def test_an_earlier_crawl_opens_with_its_own_nodes_errors_and_export(client, home, site):
    [(earlier,)] = query(home, "SELECT edition FROM graphs WHERE graph = 'web'")
    with Site(clock := FakeClock(), {"/": linking("/new"), "/new": linking("/")}) as later:
        crawl(Home(home.path), clock, later.url, again=True)
    newest = client.get("links?graph=web")
    assert f'<option value="{earlier}"' in newest.text
    assert (len(rows(newest, "ranking")), rows(newest, "errors")) == (2, [])
    page = client.get("links", params={"graph": "web", "edition": earlier})
    assert "This is an earlier version of web" in text(page)
    assert (len(rows(page, "ranking")), len(rows(page, "errors"))) == (3, 2)
    assert "Place 1 of 3" in text(follow(client, page, f"<bdi>{rows(page, 'ranking')[0][1]}</bdi>"))
    assert f'name="edition" value="{earlier}"' in part(page, "export")
    with ZipFile(io.BytesIO(download(client, "web", "nodes.csv.zip", edition=earlier))) as archive:
        nodes, description = map(archive.read, archive.namelist())
    assert f"{site}/deep" in {row["Id"] for row in table(nodes)}
    assert json.loads(description)["gaps"]["pages_not_read"]
    assert "web has no edition 'none'" in text(client.get("links?graph=web&edition=none"))
