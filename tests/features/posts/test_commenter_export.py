import csv
import json

import networkx as nx
import pytest
from click.testing import CliRunner

from crowdtrace.cli.main import crowdtrace
from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.posts import projection
from crowdtrace.store.connection import writing
from tests.features.evaluation.dumps import import_site
from tests.simulation import add_post, crawl, follow

ODD = '=<b a="1">&{}, \'北京'
EDGES = {frozenset(pair): weight for *pair, weight in [("1", "2", 2), ("1", ODD, 1), ("2", ODD, 1)]}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("site"))
    import_site(home, "site", [[1, 2, 3, 2], [2, 1, ""], [7]])
    import_site(home, "mute", [[], []])
    with writing(home) as con:
        con.execute("UPDATE comments SET author_id = ? WHERE author_id = '3'", [ODD])
    return home


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(projection, "TIES_PER_BLOCK", 1)


def export(home, name, file):
    arguments = ["--home", str(home.path), "export", name, "--to", str(file)]
    return CliRunner().invoke(crowdtrace, arguments, catch_exceptions=False).output


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(("file", "read"), [("a.graphml", nx.read_graphml), ("A.GEXF", nx.read_gexf)])
def test_networkx_reads_the_same_network_back(site, tmp_path, file, read):
    said = export(site, "network:Site", tmp_path / file)
    network = read(tmp_path / file)
    assert not network.is_directed()
    assert {frozenset(pair): weight for *pair, weight in network.edges(data="weight")} == EDGES
    assert dict(network.nodes(data="posts")) == {"1": 2, "2": 2, "7": 1, ODD: 1}
    assert network.nodes[ODD]["label"] == ODD
    assert "4 nodes and 3 edges" in said
    assert "Left out 1 comment without an author" in said
    assert "sample" not in said


def test_the_tables_keep_names_as_text(site, tmp_path):
    for file in ("edges.csv", "nodes.csv"):
        export(site, "network:stackexchange/site", tmp_path / file)
    edges = [(row["Source"], row["Target"], row["Weight"]) for row in read_csv(tmp_path / "edges.csv")]
    assert edges == [("1", "2", "2"), ("1", f"'{ODD}", "1"), ("2", f"'{ODD}", "1")]
    degrees = {row["Id"]: row["Degree"] for row in read_csv(tmp_path / "nodes.csv")}
    assert degrees == {"1": "2", "2": "2", "7": "0", f"'{ODD}": "2"}


def test_the_network_of_a_sample_says_that_it_is_one(home, sandbox, world, paper, tmp_path):
    for likes in range(1, 6):
        add_post(world, paper, likes=likes, comments=likes)
    follow(home, sandbox, paper)
    crawl(home, requests=4)
    said = export(home, "network:@paper.test", tmp_path / "a.graphml")
    assert "paper.test (simulated) has 5 nodes and 10 edges" in said
    assert "It is a sample: 5 posts have comments" in said
    network = nx.read_graphml(tmp_path / "a.graphml")
    assert network.nodes[world.person("commenter0.test").did]["label"] == "commenter0.test"
    assert json.loads(network.graph["provenance"])["simulated"]


@pytest.mark.parametrize(
    ("name", "file", "message"),
    [
        ("site", "a.csv", "network:ACCOUNT"),
        ("network:nobody", "a.csv", "no account 'nobody'"),
        ("network:mute", "a.csv", "Crawl its posts first"),
        ("network:site", "a.png", "must end in"),
        ("network:site", "nowhere/a.csv", "no folder"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(site, tmp_path, name, file, message):
    with pytest.raises(InputError, match=message):
        export(site, name, tmp_path / file)
    assert not list(tmp_path.iterdir())
