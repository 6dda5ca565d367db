"""Ranking through the gate, and the commands."""

import json
from dataclasses import replace

import pytest
from scipy.stats import kendalltau

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.features.links.crawl.folder import crawl_lock
from crowdtrace.features.links.editions import drop_graph
from crowdtrace.features.links.ranking.pagerank import pagerank
from crowdtrace.features.links.tables import EDITION_KEY
from crowdtrace.store.tables import merged_tables
from tests.features.links.link_graphs import EDGES, NODES, bring, bring_text, rank
from tests.support import cli, query, query_records


def scores(home, measure="urank"):
    return dict(query(home, f"SELECT node, round({measure}, 6) FROM node_scores"))


def ranking(home):
    (only,) = query_records(home, "FROM rankings")
    return only


def test_the_six_pages_of_the_course(home, real_data):
    bring(home, real_data / "graphs/udacity.csv")
    assert scores(home) == {
        **{"kathleen": 0.116619, "nickel": 0.097440, "arsenic": 0.054133},
        **{"zinc": 0.038667, "hummus": 0.038667, "index": 0.033333},
    }
    assert round(ranking(home)["urank_sum"], 6) == 0.378859
    assert sorted(scores(home, "place").values()) == [1, 2, 3, 4, 4, 6]


def test_the_political_blogs(home, real_data):
    said = bring(home, real_data / "graphs/polblogs.gml")
    assert "dropped 65 (repeated link, merged with the first), 3 (link from a node to itself)" in said
    found = ranking(home)
    assert (found["nodes"], found["links"], found["dead_ends"]) == (1490, 19_022, 426)
    assert (round(found["urank_sum"], 6), round(found["within_share"], 4)) == (0.604484, 0.9115)
    assert (scores(home)["dailykos.com"], scores(home, "pagerank")["dailykos.com"]) == (0.010287, 0.017938)
    assert query(home, "SELECT sum(links) FROM group_links WHERE source_group = target_group") == [(17_339,)]
    tau = kendalltau(*zip(*query(home, "SELECT round(urank, 13), degree FROM node_scores"), strict=True))
    stored = query(home, "SELECT tau FROM rank_correlations WHERE (measure, other) = ('urank', 'degree')")
    assert stored == [(pytest.approx(tau.statistic),)]


def test_options_change_the_ranking_and_hold_for_the_next_edition(home):
    assert "Grouped by camp, 60.00% of links stay within a group" in bring_text(home, nodes=NODES)
    plain = scores(home)
    said = rank(home, "RING", weighted=True, iterations=3, sample=2, group_by="Camp")
    assert "had not converged after 3 iterations" in said
    assert "Betweenness and closeness are estimates, from a sample of 2 nodes" in said
    assert scores(home)["e"] < plain["e"]
    assert query(home, "SELECT DISTINCT sampled FROM node_scores") == [(True,)]
    assert query(home, "SELECT count(*) FROM rank_correlations WHERE sampled") == [(11,)]
    assert query(home, "SELECT check_name FROM quality_results WHERE NOT passed") == [("not_converged",)]
    # This edition has no camps.
    assert "after 3 iterations" in bring_text(home, EDGES + "e,f,1\n")
    assert (ranking(home)["grouped_by"], len(scores(home))) == ("community", 6)
    assert query(home, "SELECT count(*) FROM ranking_history") == [(3,)]


def test_what_cannot_be_ranked_is_refused(home):
    bring_text(home, EDGES + "e,a,-1\n", NODES)
    for name, options, message in (
        ("other", {}, "There is no graph 'other'. Graphs: ring."),
        ("ring", {"group_by": "party"}, "Group by one of: camp, community."),
        ("ring", {"weighted": True}, "1 link with a weight of 0 or less"),
    ):
        with pytest.raises(InputError, match=message):
            rank(home, name, **options)


def test_a_node_with_no_group_counts_neither_way(home):
    bring_text(home, nodes=NODES.replace("e,blue", "e,"), directed=False)
    pairs = query(home, "SELECT source_group, target_group, links FROM group_links ORDER BY ALL")
    assert pairs == [("blue", "red", 1), ("red", "red", 3), ("red", None, 1)]
    assert ranking(home)["within_share"] == 0.75


def test_faulty_scores_are_held_and_the_last_ranking_stands(home, monkeypatch):
    bring_text(home)
    before = ranking(home)

    def leaking(*arguments):
        walk = pagerank(*arguments)
        return replace(walk, scores=walk.scores * 0.9)

    monkeypatch.setattr("crowdtrace.features.links.ranking.rank.pagerank", leaking)
    with pytest.raises(CrowdtraceError, match="PageRank"):
        rank(home, "ring")
    assert ranking(home) == before


def test_a_crawl_is_not_dropped_while_it_runs(home):
    folder = home.folder("crawls", "web")
    with crawl_lock(home, "Web"), pytest.raises(InputError, match="A run is crawling WEB"):
        drop_graph(home, "WEB")
    assert folder.exists()
    drop_graph(home, "WEB")
    assert not folder.exists()


def test_the_commands(home):
    bring_text(home)
    best = json.loads(cli(home, "rank", "ring", "--top", 2, "--damping", 0.5, "--format", "json").stdout)
    assert [(row["place"], row["node"]) for row in best] == [(1, "a"), (2, "b")]
    assert (
        "damping: Input should be less than" in cli(home, "rank", "ring", "--damping", 1, check=False).stderr
    )
    assert "ring,import,,True,False,5,5,1," in cli(home, "graphs", "list", "--format", "csv").stdout
    estimated = cli(home, "rank", "ring", "--sample", 2, "--format", "csv").stdout
    assert ",degree,betweenness_estimate,closeness_estimate,eigenvector," in estimated
    bring_text(home, name="kept")
    assert cli(home, "graphs", "drop", "Ring", "--yes").stdout == "Dropped ring.\n"
    tables = [table for table in merged_tables().values() if table.key[:2] == EDITION_KEY]
    assert query(home, " UNION ".join(f"SELECT graph FROM {t.schema}.{t.name}" for t in tables)) == [
        ("kept",)
    ]
