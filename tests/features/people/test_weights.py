from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.people.graph.drawing import communities, layout, pairs_to_draw
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.people.graph.weights import build_graph
from tests.features.people.stores import edge_weights, entries_of, graph_of, mention, store
from tests.support import query

START = date(2008, 1, 1)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    four = "Bea met Ann, with Cy, and far from them all was Di."
    mentions = [
        mention("Ann", "Bea", "2008-05-01", sentence="Ann and Bea."),
        mention("Ann", "Bea", "2008-07-20", sentence="Ann and Bea."),
        mention("Bea", "Ann", "2008-05-30T23:59:59", 4, "met", four),
        mention("Ann", "Cy", "2008-05-30T23:59:59", 4, ", with", four),
        mention("Bea", "Cy", "2008-05-31", 5, "the candidate"),
        mention("Cy", "Di", "2008-07-04", 2, "会见了"),
    ]
    home = store(Home(tmp_path_factory.mktemp("example")), mentions)
    return store(home, [mention("Ann", "Zed", "2008-05-01")], "other")


def test_equations_2_and_3_give_the_weights_worked_out_by_hand(example):
    static = graph_of(example).static.heaviest_first()
    assert static.nodes["name", "weight", "normalised", "entries"].rows() == [
        ("Ann", 1 / 2 + 1 / 4 + 1 / 4, 1, 3),
        ("Bea", 0.95, 0.95, 3),  # 1/2 + 1/4 + 1/5
        ("Cy", 0.95, 0.95, 3),  # 1/4 + 1/5 + 1/2
        ("Di", 0.5, 0.5, 1),
    ]
    assert edge_weights(static) == {
        ("Ann", "Bea"): (1 / 2 + 1 / 2) + (1 / 4 + 1 / 4),
        ("Cy", "Di"): 1,
        ("Ann", "Cy"): 0.5,
        ("Bea", "Cy"): 0.4,
    }
    assert static.edges["normalised"].to_list() == pytest.approx([1, 2 / 3, 1 / 3, 4 / 15])


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"person": ["Ann"]}, {"Ann Bea": 1.5, "Ann Cy": 0.5}),
        ({"person": ["Ann; Bea"]}, {"Ann Bea": 1.5, "Ann Cy": 0.5, "Bea Cy": 0.4}),
        ({"person": ["Ann"], "contacts": True}, {"Ann Bea": 1.5, "Ann Cy": 0.5, "Bea Cy": 0.4}),
        ({"person": ["Ann"], "counting": "captures"}, {"Ann Bea": 2.5, "Ann Cy": 0.5}),
        ({"person": ["Bea"], "min_weight": 0.2}, {"Ann Bea": 1.5, "Bea Cy": 0.4}),
        ({"person": ["Bea"], "min_weight": 0.26}, {"Ann Bea": 1}),
        ({"since": "2008-05-31", "until": "2008-07-04"}, {"Bea Cy": 0.4}),
        ({"since": "2008-07-05"}, {}),
        ({"since": "2008-07-05", "counting": "captures"}, {"Ann Bea": 1}),
        ({"pattern": "AND"}, {"Ann Bea": 1}),
        ({"pattern": "with | the  candidate|"}, {"Ann Cy": 0.5, "Bea Cy": 0.4}),
        ({"pattern": "会见"}, {"Cy Di": 1}),
        ({"pattern": "(.*\\"}, {}),
    ],
)
def test_a_query_selects_its_entries(example, asked, expected):
    weights = edge_weights(graph_of(example, **asked).static)
    assert {" ".join(pair): weight for pair, weight in weights.items()} == expected


def test_the_default_count_is_that_of_the_view(example):
    [(in_view,)] = query(example, "SELECT count(*) FROM distinct_co_mentions WHERE collection = 'news'")
    assert entries_of(example).matching == in_view == 5


def test_windows_are_disjoint_and_each_is_normalised_by_itself(example):
    graph = graph_of(example, until="2008-07-10")
    assert [(str(first), str(last)) for first, last in graph.windows] == [
        ("2008-05-01", "2008-05-30"),
        ("2008-05-31", "2008-06-29"),
        ("2008-06-30", "2008-07-09"),
    ]
    kept = graph.dynamic.at_least(0.5).heaviest_first()
    assert kept.edges["window", "source", "target"].rows() == [
        (0, "Ann", "Bea"),
        (1, "Bea", "Cy"),
        (2, "Cy", "Di"),
    ]
    assert kept.nodes.filter(window=0)["name", "weight"].rows() == [("Ann", 1), ("Bea", 0.75)]


def test_a_sample_is_even_over_time_whatever_the_order_of_storing(home):
    mentions = [mention("Ann", f"Friend {n}", START + timedelta(n // 3)) for n in range(900)]
    first = entries_of(store(home, mentions), max_entries=30)
    assert (len(first.rows), first.matching) == (30, 900)
    assert first.rows["day"].sort().to_list() == [START + timedelta(n) for n in range(0, 300, 10)]
    second = entries_of(store(home, mentions[::-1]), max_entries=30)
    assert first.rows.sort("day").equals(second.rows.sort("day"))


@pytest.mark.parametrize("counting", ["sentences", "captures"])
@pytest.mark.parametrize("more", [{}, {"max_entries": 3}, {"since": "2008-05-02", "until": "2008-07-20"}])
def test_naming_every_person_gives_the_entries_of_naming_none(example, counting, more):
    named = entries_of(example, person=["Ann", "Bea", "Cy", "Di"], counting=counting, **more)
    everyone = entries_of(example, counting=counting, **more)
    assert (named.matching, sorted(named.rows.rows())) == (everyone.matching, sorted(everyone.rows.rows()))


def frame(rows):
    columns = ["source", "target", "weight", "day"]
    entries = [(*sorted(pair), 1 / persons, START + timedelta(day)) for pair, persons, day in rows]
    return pl.DataFrame(entries, columns, orient="row")


@settings(max_examples=40)
@given(
    rows=st.lists(
        st.tuples(
            st.sets(st.sampled_from("abcdef"), min_size=2, max_size=2), st.integers(2, 7), st.integers(0, 400)
        ),
        min_size=1,
    ),
    days=st.integers(1, 90),
    lead=st.integers(0, 500),
)
def test_windows_add_up_to_the_static_graph(rows, days, lead):
    since = START - timedelta(lead)
    graph = build_graph(frame(rows), GraphQuery(days=days, since=since))
    total = sum(2 / persons for _, persons, _ in rows)
    assert graph.static.nodes["weight"].sum() == pytest.approx(total)
    assert graph.static.edges["weight"].sum() == pytest.approx(total)
    for number, (first, last) in enumerate(graph.windows):
        assert ((first - since).days % days, (last - first).days) == (0, days - 1)
        within = sum(2 / persons for _, persons, day in rows if first <= START + timedelta(day) <= last)
        assert graph.dynamic.edges.filter(window=number)["weight"].sum() == pytest.approx(within)
    assert graph.dynamic.edges["entries"].sum() == len(rows)


def test_too_many_windows_are_refused_with_a_remedy():
    with pytest.raises(InputError, match=r"5,001 windows.*longer windows"):
        build_graph(frame([("ab", 2, 0), ("ab", 2, 5000)]), GraphQuery(days=1))


def test_two_circles_with_one_bridge_are_two_communities_in_steady_places():
    rows = [(pair, 2, 0) for pair in ("ab", "ab", "bc", "ac", "xy", "yz", "xz", "cx")]
    edges = build_graph(frame(rows), GraphQuery()).static.edges
    assert communities(edges) == {**dict.fromkeys("abc", 1), **dict.fromkeys("xyz", 2)}
    places = layout(edges)
    assert places == layout(edges.reverse())
    assert len(set(places.values())) == 6


def test_a_brief_link_is_drawn_though_others_outweigh_it():
    rows = [*((("a", f"friend {n}"), 2, 0) for n in range(20) for _ in range(n + 2)), ("az", 2, 100)]
    drawn = pairs_to_draw(build_graph(frame(rows), GraphQuery()), 4)
    assert drawn["target"].to_list() == ["friend 17", "friend 18", "friend 19", "z"]
