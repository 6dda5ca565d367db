"""The sparse measures against networkx."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kendalltau

from crowdtrace.features.links.options import RankSettings
from crowdtrace.features.links.ranking import communities, paths
from crowdtrace.features.links.ranking.communities import find_communities, modularity
from crowdtrace.features.links.ranking.matrix import LinkMatrix
from crowdtrace.features.links.ranking.pagerank import eigenvector, pagerank, urank
from crowdtrace.features.links.ranking.paths import follow_paths
from crowdtrace.features.links.ranking.rank import analyse


def matrix(network, weighted=False):
    rows = [(f"{s:05}", f"{t:05}", float(weight)) for s, t, weight in network.edges(data="weight", default=1)]
    links = pl.DataFrame(rows, {"source": pl.String, "target": pl.String, "weight": pl.Float64}, orient="row")
    return LinkMatrix.of(
        pl.Series([f"{node:05}" for node in network]), links, network.is_directed(), weighted
    )


def close_to(scores, within=1e-9):
    return pytest.approx([score for _, score in sorted(dict(scores).items())], abs=within)


@st.composite
def networks(draw):
    size = draw(st.integers(1, 12))
    network = nx.empty_graph(size, draw(st.sampled_from([nx.Graph, nx.DiGraph])))
    node = st.integers(0, size - 1)
    links = draw(st.lists(st.tuples(node, node, st.floats(0.1, 50)), max_size=40))
    network.add_weighted_edges_from(link for link in links if link[0] != link[1])
    return network


@given(networks(), st.booleans(), st.floats(0.05, 0.95))
def test_pagerank_is_that_of_networkx_and_urank_is_it_less_what_dead_ends_lose(network, weighted, damping):
    graph = matrix(network, weighted)
    expected = nx.pagerank(network, damping, tol=1e-14, max_iter=5000, weight="weight" if weighted else None)
    assert pagerank(graph, damping, 1e-13).scores == close_to(expected)
    scores = urank(graph, damping, 1e-13).scores
    assert scores / scores.sum() == close_to(expected)
    assert 1 - scores.sum() == pytest.approx(
        damping / (1 - damping) * scores[graph.out_degree == 0].sum(), abs=1e-9
    )


@given(networks(), st.integers(1, 12))
def test_a_fixed_number_of_iterations_follows_the_definition(network, iterations):
    links, size = network.to_directed(), len(network)
    scores, changes = dict.fromkeys(links, 1 / size), []
    for _ in range(iterations):
        passed = {node: scores[node] / max(1, links.out_degree(node)) for node in links}
        after = {node: 0.2 / size + 0.8 * sum(map(passed.get, links.predecessors(node))) for node in links}
        changes.append(sum(abs(after[node] - scores[node]) for node in links))
        scores = after
    walk = urank(matrix(network), 0.8, 0.5, iterations)
    assert (walk.scores, walk.changes) == (close_to(scores), pytest.approx(changes, abs=1e-12))


@given(networks())
def test_degrees_and_paths_are_those_of_networkx(network):
    graph = matrix(network, weighted=True)
    paths = follow_paths(graph)
    assert graph.degree == close_to(network.degree)
    assert graph.in_degree == close_to(network.to_directed().in_degree)
    assert paths.betweenness == close_to(nx.betweenness_centrality(network))
    assert paths.closeness == close_to(nx.closeness_centrality(network))
    assert paths.sampled_sources is None


@settings(max_examples=50)
@given(networks(), st.booleans())
def test_the_eigenvector_of_a_connected_graph_is_that_of_networkx(network, weighted):
    size = max(3, len(network))
    nx.add_cycle(network, range(size), weight=20)
    expected = nx.eigenvector_centrality(network, 50_000, 1e-13, weight="weight" if weighted else None)
    assert eigenvector(matrix(network, weighted))[0] == close_to(expected, 1e-7)


def test_names_with_one_hash_stay_apart(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda texts, seed: real(texts, seed) % (2**62 if seed else 2))
    assert matrix(nx.star_graph(4)).degree.tolist() == [4, 1, 1, 1, 1]


def test_a_graph_with_no_eigenvector_says_why():
    assert eigenvector(matrix(nx.path_graph(4, nx.DiGraph))) == (
        None,
        "no path of links leads back to its start",
    )
    assert eigenvector(matrix(nx.empty_graph(3))) == (None, "the graph has no links")
    tied_pairs = nx.DiGraph([(0, 1), (1, 0), (1, 2), (2, 3), (3, 2)])
    assert eigenvector(matrix(tied_pairs)) == (None, "it did not settle in 10,000 iterations")


def test_paths_are_right_when_sources_take_turns_and_lie_far_apart(monkeypatch):
    monkeypatch.setattr(paths, "_STEPS_AT_ONCE", 10_000)
    network = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 70))
    assert follow_paths(matrix(network)).betweenness == close_to(nx.betweenness_centrality(network))


def test_a_large_graph_has_estimates_that_are_near_the_truth(monkeypatch):
    graph = matrix(nx.barabasi_albert_graph(600, 3, seed=1))
    exact = follow_paths(graph)
    monkeypatch.setattr(paths, "MOST_STEPS", 200 * (graph.size + graph.weights.nnz))
    estimate = follow_paths(graph)
    assert (exact.sampled_sources, estimate.sampled_sources) == (None, 200)
    assert estimate.closeness == pytest.approx(exact.closeness, rel=0.06)
    assert estimate.betweenness.sum() == pytest.approx(exact.betweenness.sum(), rel=0.02)
    assert kendalltau(estimate.betweenness, exact.betweenness).statistic > 0.7


@pytest.mark.parametrize("most_for_networkx", [100_000, 200])
def test_communities_are_as_good_as_those_of_networkx(monkeypatch, most_for_networkx):
    monkeypatch.setattr(communities, "_MOST_TIES_FOR_NETWORKX", most_for_networkx)
    network = nx.random_partition_graph([120, 80, 40], 0.25, 0.005, seed=2)
    network.add_node(240)
    ties = matrix(network).undirected
    found = find_communities(ties)
    assert found.tolist() == [1] * 120 + [2] * 80 + [3] * 40 + [0]
    theirs = nx.community.louvain_communities(network, seed=1)
    assert modularity(ties, found) == pytest.approx(nx.community.modularity(network, theirs))


@settings(max_examples=15)
@given(networks(), st.randoms())
def test_the_order_of_rows_changes_nothing_and_every_linked_node_has_a_place(network, random):
    shuffled = type(network)()
    shuffled.add_nodes_from(random.sample(list(network), len(network)))
    shuffled.add_edges_from(random.sample(list(network.edges), len(network.edges)))
    one, other = (analyse(matrix(graph), RankSettings()).scores for graph in (network, shuffled))
    assert one.equals(other)
    assert one["x"].is_not_null().to_list() == [network.degree(node) > 0 for node in network]
    assert np.all(np.abs(one.select("x", "y").drop_nulls().to_numpy() - 0.5) <= 0.5)
