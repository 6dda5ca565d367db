import networkx as nx
import pytest

from crowdtrace.core.home import Home
from tests.exports.files import all_text, description, export, read, refusal
from tests.features.links.link_graphs import bring_text
from tests.features.people.stores import FILE_HASH, mention, store

ONE, OTHER = "Ann <a href=", 'Bo & "B"'
READERS = {"gexf": nx.read_gexf, "graphml": nx.read_graphml}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("graphs"))
    days = ["2010-05-01", "2010-05-02", "2010-05-03", "2010-07-15"]
    pairs = [mention(ONE, OTHER, day) for day in days]
    store(home, [*pairs, mention("Cy\x0b Bell", "Di Marr", "2010-07-15")])
    bring_text(home, "source,target,weight\nalpha.test,beta.test,2\nbeta.test,gamma.test,1\n")
    return home


def weights(graph):
    label = dict(graph.nodes(data="label"))
    return {
        frozenset((label[one], label[other])): weight for one, other, weight in graph.edges(data="weight")
    }


@pytest.mark.parametrize("ending", READERS)
def test_a_person_graph_keeps_its_labels_and_weights(graphs, tmp_path, ending):
    file = export(graphs, "people:news", tmp_path / f"people.{ending}")
    found = weights(READERS[ending](file))
    assert (found[frozenset((ONE, OTHER))], len(found)) == (4, 2)
    assert description(file)["inputs"] == [{"location": "news.warc", "sha256": FILE_HASH}]


def test_a_dynamic_graph_has_one_edge_with_a_spell_for_each_period(graphs, tmp_path):
    graph = nx.read_gexf(export(graphs, "people:news", tmp_path / "dynamic.gexf", "--set", f"person={ONE}"))
    [(*_, spells)] = graph.edges(data="spells")
    assert spells == [("2010-05-01", "2010-05-30"), ("2010-06-30", "2010-07-29")]


def test_edge_and_node_tables_have_the_columns_that_gephi_reads(graphs, tmp_path):
    edges = read(export(graphs, "links:ring", tmp_path / "edges.csv"))
    nodes = read(export(graphs, "links:ring", tmp_path / "nodes.csv"))
    assert [float(edge["Weight"]) for edge in edges] == [2, 1]
    assert {edge[end] for edge in edges for end in ("Source", "Target")} == {node["Id"] for node in nodes}


@pytest.mark.parametrize("ending", READERS)
def test_a_query_with_sources_and_targets_is_a_graph(graphs, tmp_path, ending):
    asked = "SELECT 'a' AS source, 'b' AS target, 2.5 AS weight"
    graph = READERS[ending](export(graphs, asked, tmp_path / f"asked.{ending}"))
    assert weights(graph) == {frozenset("ab"): 2.5}


@pytest.mark.parametrize("what", ["people:news", "links:ring"])
@pytest.mark.parametrize("ending", READERS)
def test_a_shared_graph_has_its_shape_and_no_names(graphs, tmp_path, what, ending):
    plain = READERS[ending](export(graphs, what, tmp_path / f"plain.{ending}"))
    file = export(graphs, what, tmp_path / f"shared.{ending}", "--share")
    same_weight = nx.isomorphism.numerical_edge_match("weight", 0)
    assert nx.is_isomorphic(plain, READERS[ending](file), edge_match=same_weight)
    assert [name for name in ("Ann", "Marr", "alpha", "news.warc") if name in all_text(file)] == []


@pytest.mark.parametrize(
    ("what", "option", "said"),
    [
        ("people:news", "--set=person=Di Mar", "Did you mean Di Marr"),
        ("people:news", "--set=colour=red", "no parameter 'colour'"),
        ("people:news", "--set=days", "NAME=VALUE"),
        ("people:olds", "--share", "olds"),
        ("links:ring", "--ids-only", "no ids-only form"),
    ],
)
def test_a_mistake_is_named(graphs, tmp_path, what, option, said):
    assert said in refusal(graphs, what, tmp_path / "out.gexf", option)
