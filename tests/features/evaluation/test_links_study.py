from datetime import timedelta
from itertools import pairwise

import pytest

from tests.features.evaluation.nights import evaluate, metrics
from tests.features.links.link_graphs import rank
from tests.support import NOON, query
from tests.web.pages import publish


def crawl(home, day, crawl_id, chain, ranked=True):
    """A graph in which each node links to the next, so that the last ranks first."""
    edition = {"graph": "blogs", "edition": f"day-{day}", "observed_at": NOON + timedelta(days=day)}
    publish(
        home,
        graph_editions=[
            {**edition, "origin": "crawl", "crawl_id": crawl_id, "directed": True, "simulated": True}
        ],
        edition_nodes=[{**edition, "node": node, "state": "crawled", "ranked": True} for node in chain],
        edition_links=[
            {**edition, "source": source, "target": target, "ranked": True}
            for source, target in pairwise(chain)
        ],
    )
    if ranked:
        rank(home, "blogs")


def test_ranks_are_compared_with_the_crawl_before_and_not_with_a_part_of_this_one(home):
    assert "There is no link graph" in evaluate(home, "links")
    crawl(home, 0, "first", "abcde")
    crawl(home, 1, "second", "ab", ranked=False)
    assert "last crawl is not ranked" in evaluate(home, "links")
    crawl(home, 2, "second", "fbced")
    assert "5 nodes of blogs (simulated), Urank converged" in evaluate(home, "links")
    found = metrics(home, "blogs")
    # Of the six pairs of b, c, d and e, one has changed places.
    assert found["rank_stability"] == pytest.approx((5 - 1) / 6)
    assert (found["nodes_new"], found["nodes_gone"], found["top_ten_kept"]) == (1, 1, 4 / 5)
    assert (found["urank_converged"], found["tau_pagerank"]) == (1, pytest.approx(1))
    moves = query(home, "SELECT node, place_before, place FROM rank_moves ORDER BY node")
    assert moves == [("a", 5, None), ("d", 2, 1), ("e", 1, 2), ("f", None, 5)]
    assert "No earlier crawl or import was ranked" in evaluate(home, "links", NOON.date())
