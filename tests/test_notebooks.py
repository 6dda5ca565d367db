import networkx as nx
import polars as pl
import pytest

import crowdtrace
from tests.features.links.link_graphs import bring_text
from tests.features.people.stores import mention, store
from tests.support import NOON, cli, post_row
from tests.web.pages import through_gate


def test_the_public_names():
    assert sorted(crowdtrace.__all__) == ["CrowdtraceError", "graph", "query"]


def test_a_query_gives_a_frame_and_leaves_the_store_free(home, tmp_path, monkeypatch):
    through_gate(home, posts=[post_row(1294030472427835393), post_row(2, like_count=9)])
    monkeypatch.setenv("CROWDTRACE_HOME", str(home.path))
    frame = crowdtrace.query("SELECT post_id, created_at FROM posts WHERE like_count < $most", {"most": 5})
    assert frame.schema == {"post_id": pl.String, "created_at": pl.Datetime("us", "UTC")}
    assert frame.rows() == [("1294030472427835393", NOON)]
    (tmp_path / "more.csv").write_text("id,account,date,likes\n3,a,2020-01-01,1\n")
    cli(home, "import", "posts", tmp_path / "more.csv")
    assert crowdtrace.query("SELECT count(*) FROM posts").item() == 3


def test_a_graph_has_its_weights_direction_and_description(home):
    store(home, [mention("Ann Lee", "Bo Marr", day) for day in ("2010-05-01", "2010-07-01")])
    bring_text(home, "source,target\na,b\nb,c\n")
    people = crowdtrace.graph("people:news", home=home.path, since="2010-06-01")
    assert (type(people), people["Ann Lee"]["Bo Marr"]["weight"]) == (nx.Graph, 1)
    assert people.graph["what"] == "people:news"
    links = crowdtrace.graph("links:ring", home=str(home.path))
    assert (type(links), sorted(links.edges)) == (nx.DiGraph, [("a", "b"), ("b", "c")])


@pytest.mark.parametrize(
    "asked", ["DROP TABLE posts", "FROM nothing", "SELECT 1; DELETE FROM posts", "SELECT ?"]
)
def test_a_bad_query_raises_the_public_error(home, asked):
    through_gate(home, posts=[post_row(1)])
    with pytest.raises(crowdtrace.CrowdtraceError):
        crowdtrace.query(asked, home=home.path)
    assert len(crowdtrace.query("FROM posts", home=home.path)) == 1


def test_a_wrong_folder_gets_no_new_store(tmp_path):
    with pytest.raises(crowdtrace.CrowdtraceError, match="no store"):
        crowdtrace.query("FROM posts", home=tmp_path / "elsewhere")
    assert not (tmp_path / "elsewhere").exists()
