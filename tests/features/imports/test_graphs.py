"""Reading graph files."""

import gzip
import re

import networkx as nx
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.features.imports.graphs import formats
from crowdtrace.features.imports.options import GraphOptions
from crowdtrace.features.imports.stages import GRAPH
from tests.features.imports.conftest import Staged
from tests.features.links.link_graphs import EDGES, NODES, bring_text
from tests.support import cli, planned, query

TRIANGLE = {("a", "b"): 1, ("b", "c"): 1, ("c", "a"): 1}
WEIGHTED = {("a", "b"): 1.5, ("b", "c"): 2, ("c", "a"): 1200}


class Graph(Staged):
    @property
    def links(self):
        return {(row["source"], row["target"]): row["weight"] for row in self.rows("edition_links", "ALL")}

    @property
    def nodes(self):
        return {row["node"]: (row["label"], row["attributes"]) for row in self.rows("edition_nodes", "node")}

    @property
    def directed(self):
        return self.rows("graph_editions", "graph")[0]["directed"]


@pytest.fixture
def read(home, tmp_path):
    def stage(content, file="links.csv", nodes=None, directed=None, **options):
        path, nodes_file = tmp_path / file, tmp_path / "nodes.csv"
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        if isinstance(nodes, str):
            nodes_file.write_text(nodes, encoding="utf-8")
            nodes = nodes_file
        asked = GraphOptions(path=path, nodes_file=nodes, directed=directed, **options)
        return Graph(*planned(home, GRAPH, asked))

    return stage


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("Source,Target\r\na,b\r\n\r\nb,c\r\n,\r\nc,a", TRIANGLE),
        ("\ufeffMy links\n\nTO;FROM;note\nb;a;x\nc;b;\na;c;\n", TRIANGLE),
        ('"","from","to"\n"1","a","b"\n"2","b"," c"\n"3","c","a"\n', TRIANGLE),
        ("a,b\nb,c\nc,a\n", TRIANGLE),
        ("# Directed graph\n# FromNodeId\tToNodeId\na\tb\nb\tc\nc\ta\n", TRIANGLE),
        ("source target\na b\nb  c\nc a\n", TRIANGLE),
        ("source,target\na,b\nsource,target\nb,c\nc,a\n", TRIANGLE),
        ("a b {'weight': 1.5}\nb c {'weight': 2}\nc a {'weight': 1200}\n", WEIGHTED),
        ("a,b,{'weight': np.float64(1.5)}\nb,c,{'x': 1, 'weight': 2}\nc,a,{'weight': 1200}\n", WEIGHTED),
        ("a\tb\t{}\nb\tc\t{}\nc\ta\t{'x': 2}\n", TRIANGLE),
        (",source,target\n0,a,b\n1,u,v\n", {("a", "b"): 1, ("u", "v"): 1}),
        ("source,target\n1,2.0\n2,1.0\n", {("1", "2"): 1, ("2", "1"): 1}),
        ("source,target\n1.0,1.1\n1,1.10\n", {("1.0", "1.1"): 1, ("1", "1.10"): 1}),
        ("source;target;weight\na;b;1,5\nb;c;2\nc;a;1.200\n", WEIGHTED),
        ('source,target,Weight\na,b,1.5\nb,c,2\nc,a,"1,200"\n', WEIGHTED),
        ("source,target\n007,7\nNA,#tag\n", {("007", "7"): 1, ("NA", "#tag"): 1}),
    ],
)
def test_edge_lists_as_people_save_them(read, text, links):
    graph = read(text)
    assert (graph.links, graph.directed, graph.set_aside()) == (links, True, [])


def test_other_containers_and_named_columns(read, tmp_path):
    assert read(gzip.compress(b"a b\nb c\nc a\n"), "links.txt.gz").links == TRIANGLE
    assert read(
        "von,nach\né,b\n".encode("cp1252"), encoding="cp1252", columns={"source": "von", "target": "nach"}
    ).links == {("é", "b"): 1}
    with xlsxwriter.Workbook(tmp_path / "both.xlsx") as book:
        for name, rows in {
            "Edges": [("Source", "Target"), (1, 2)],
            "Nodes": [("Id", "Label"), (1, "x"), (2, "y")],
        }.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    assert read(None, "both.xlsx", tmp_path / "both.xlsx", sheet="Edges").links == {("x", "y"): 1}


def test_every_record_that_goes_is_counted(read):
    graph = read("source,target,weight\na,b,3\na,b,1\nz,z,1\nb,,1\nb,c,many\nb,c,1,1,1\nb,a,\n")
    assert (graph.links, list(graph.nodes)) == ({("a", "b"): 4, ("b", "a"): 1}, ["a", "b", "z"])
    assert "The weight is blank in 1 row, and is taken for 1." in graph.batch.seal.note
    assert sum(graph.dropped().values()) == 5
    assert graph.set_aside()[:2] == [
        ("links.csv, line 5", "no source or no target"),
        ("links.csv, line 6", "the weight is not a number"),
    ]


@pytest.mark.parametrize("other", ["A b", "a\xa0b", "a b/"])
def test_names_that_are_nearly_the_same_stay_apart_with_a_warning(read, other):
    graph = read(f"source,target\na b,\xe9\n{other},e\u0301\n")
    assert graph.nodes.keys() == {"a b", other, "é"}
    assert "nearly the same" in graph.batch.seal.note


def test_directions(read):
    assert read("source,target,type\nb,a,0\nb,c,1\n").links.keys() == {("b", "a"), ("b", "c")}
    mixed = "Source,Target,Type\nb,a,Undirected\nb,c,Directed\n"
    assert list(read(mixed).links) == [("a", "b"), ("b", "a"), ("b", "c")]
    undirected = read(mixed + "a,b,Directed\n", directed=False)
    assert (undirected.links, undirected.directed) == ({("a", "b"): 2, ("b", "c"): 1}, False)
    assert not read("Source,Target,Type\nb,a,Undirected\n").directed


def test_a_table_of_nodes(read):
    graph = read(
        "from,to\n1,2\n2,3\n2,9\n",
        nodes="Id;Label;Party;Community\n1;Ann;red;x\n2;Bo;;\n3;Bo;blue;\n4;Cy;Red;\n",
    )
    assert graph.nodes == {
        "Ann": ("Ann", {"file_id": "1", "Party": "red", "imported Community": "x"}),
        "Bo (2)": ("Bo", {"file_id": "2"}),
        "Bo (3)": ("Bo", {"file_id": "3", "Party": "blue"}),
        "Cy": ("Cy", {"file_id": "4", "Party": "Red"}),
        "9": (None, {}),
    }
    assert "'Red' and 'red' are different groups" in graph.batch.seal.note
    assert "Added 1 node that only the links name" in graph.batch.seal.note


@pytest.mark.parametrize(
    "nodes",
    [
        ",party\na,red\nb,blue\n",
        '"","name","party"\n"1","a","red"\n"2","b","blue"\n',
        "id,party,\na,red,a note\nb,blue,\n",
        "Blogs,2020\n\nid,party\na,red\nb,blue\n",
    ],
)
def test_tables_of_nodes_as_pandas_r_and_spreadsheets_write_them(read, nodes):
    graph = read("source,target\na,b\n", nodes=nodes)
    assert {node: values for node, (_, values) in graph.nodes.items()} == {
        "a": {"party": "red"},
        "b": {"party": "blue"},
    }


def test_nodes_with_no_links_keep_all_their_attributes(read, tmp_path):
    (tmp_path / "nodes.jsonl").write_text('{"id": "a", "community": 1, "imported community": 2}')
    graph = read("source,target\n", nodes=tmp_path / "nodes.jsonl")
    assert graph.nodes == {"a": (None, {"imported community": "1", "imported imported community": "2"})}


@pytest.mark.parametrize(
    ("links", "nodes", "warning"),
    [
        ("u v\nv w\n", None, "taken for the header, though 'v' is also a node"),
        ("x,y\nu,v\na,b\n", None, "what stands above it for a title"),
        (EDGES, "z\na\nb\n", "its first, headed 'z', is taken for the ids"),
        (EDGES, "id,party\na,NA\nb,red\n", "Of the attribute 'party', 'NA' is a group"),
    ],
)
def test_what_may_be_misread_is_named(read, links, nodes, warning):
    assert warning in read(links, nodes=nodes).batch.seal.note


NAMES = st.text("aB7 <&\"'é北😀=[]#", min_size=1, max_size=5).map(lambda text: f"n:{text}.")


@pytest.mark.parametrize("form", ["gml", "graphml", "gexf"])
@settings(max_examples=4)
@given(
    links=st.dictionaries(st.tuples(NAMES, NAMES), st.floats(0.001, 1e6), min_size=1, max_size=6),
    kind=st.sampled_from([nx.Graph, nx.DiGraph]),
)
def test_what_networkx_writes_is_read_back(read, tmp_path, form, links, kind):
    network = kind([("x", "y", {"weight": 1.0})])
    network.add_weighted_edges_from((*pair, weight) for pair, weight in links.items() if pair[0] != pair[1])
    network.add_node("alone")
    nx.set_node_attributes(network, {node: f"<{node}>" for node in network}, "camp")
    getattr(nx, f"write_{form}")(network, tmp_path / f"net.{form}")
    graph = read(None, f"net.{form}")
    assert graph.directed == network.is_directed()
    assert {node: values["camp"] for node, (_, values) in graph.nodes.items()} == dict(network.nodes("camp"))
    assert {pair: network.edges[pair]["weight"] for pair in graph.links} == graph.links
    assert len(graph.links) == len(network.edges)


def test_what_other_programs_write(read):
    gml = 'Creator "x"\n# note\ngraph\n[ Directed 1 node [ id 0 name "Zoë\nB" graphics [ x 1 ] ]'
    gml += 'node [ id 1 name "c" ]'
    graph = read(f"{gml} edge [ source 0 target 1 value 2.5 ] ]", "igraph.gml")
    assert (graph.links, graph.directed) == ({("Zoë\nB", "c"): 2.5}, True)
    yed = """<graphml xmlns:y="y"><key id="d0" for="node" attr.name="camp"><default>red</default></key>
        <graph edgedefault="directed"><edge source="n0" target="n1" directed="false"/>
        <node id="n0"><data key="d6"><y:ShapeNode><y:NodeLabel>Ann</y:NodeLabel></y:ShapeNode></data></node>
        <node id="n1"><data key="d0">blue</data></node><hyperedge id="h"/></graph></graphml>"""
    graph = read(yed, "yed.graphml")
    assert graph.nodes == {"Ann": ("Ann", {"file_id": "n0", "camp": "red"}), "n1": (None, {"camp": "blue"})}
    assert (graph.directed, len(graph.set_aside())) == (False, 1)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "source,target\n", "no nodes or links|no rows"),
        ("a.csv", "s,t\nt,u\nu,v\nv,s\n", "the row with u, v is taken for the header, but 's' is a node"),
        ("a.csv", "blog,friend\na,b\n", "name them with --column source=HEADER"),
        ("a.csv", 'source,target,weight\na,b,"1,200"\n', "line 2: the weight 1,200 could be 1.200 or 1200"),
        ("a.csv", "source,target\n1.29403E+18,b\n", "line 2: the id 1.29403E.18 .* has lost digits"),
        ("a.gml", "graph [ node [ id 1 ]", "cut short"),
        ("a.gml", 'graph [\nnode [ id 1 label "a ] ]', "line 2: a quote is never closed"),
        ("a.gml", "graph [ " + "a [ " * 60, "nested more than 50 deep"),
        ("a.gml", "graph [ ] graph [ ]", "holds 2 graphs"),
        ("a.gexf", "<gexf><graph><nodes>", "damaged or cut short"),
        ("a.gexf", '<!DOCTYPE a [<!ENTITY a "b">]><gexf/>', "entity declaration is not allowed"),
        ("a.graphml", "<html/>", "neither GraphML nor GEXF"),
        ("a.graphml", "<graphml><graph/></graphml>", "no nodes or links"),
        ("a.gephi", "x", "export it as GEXF"),
    ],
)
def test_a_file_that_cannot_be_read_says_why_and_leaves_nothing(read, home, file, text, message):
    with pytest.raises(InputError, match=message):
        read(text, file)
    assert not list(home.folder("staging").glob("graph-*"))


def test_too_many_records_are_refused(read, monkeypatch):
    monkeypatch.setattr(formats, "MOST_RECORDS", 4)
    with pytest.raises(InputError, match="more than 4 nodes and links"):
        read(EDGES)


def test_a_mostly_faulty_file_is_held(home):
    with pytest.raises(CrowdtraceError, match="set aside as faulty"):
        bring_text(home, EDGES + "x,,1\n" * 4)
    assert query(home, "FROM graphs") == []


def test_the_command_imports_ranks_and_knows_the_file_again(home, tmp_path):
    (tmp_path / "My links.csv").write_text(EDGES)
    (tmp_path / "nodes.csv").write_text(NODES)
    command = ("import", "graph", tmp_path / "My links.csv", "--nodes", tmp_path / "nodes.csv")
    said = cli(home, *command).stdout
    assert re.match(r"Imported 5 nodes and 5 directed links as My links\..*\nRanked 5 nodes", said)
    assert cli(home, *command).stdout.startswith("Nothing to add")
    assert query(home, "SELECT count(*) FROM graph_editions") == [(1,)]
