import random
import signal
from itertools import combinations
from statistics import mean

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.network_policy import BLUESKY, FORMULA, SITES, edge_shares, fit, read_site
from crowdtrace.core.home import Home
from crowdtrace.features.posts.network_policy import METADATA, TIES, WEIGHTS, NetworkRanking, network_order
from crowdtrace.features.posts.ranking import rank_order
from crowdtrace.store.sql import connect
from tests.features.imports.importing import run_import
from tests.processes import exit_code, start
from tests.simulation import add_post, crawl, days_ago, follow, harvest, in_state, stored, truth, uris
from tests.support import cli, query, query_records

pytestmark = pytest.mark.slow

COLUMNS = ("comment_count", "answer_count", "view_count", "like_count", "author_id")
COUNTS = st.none() | st.integers(0, 5) | st.integers(0, 10**9)
PEOPLE = st.none() | st.sampled_from("abcdefgh")
THREADS = st.lists(
    st.tuples(st.tuples(COUNTS, COUNTS, COUNTS, COUNTS, PEOPLE), st.lists(PEOPLE)), max_size=40
)


def frame(rows):
    return pl.DataFrame(rows, {**dict.fromkeys(COLUMNS, pl.Int64), "author_id": pl.String}, orient="row")


def test_on_stack_exchange_it_beats_likes_everywhere_and_the_formula_on_average(home, real_data):
    for name in SITES:
        run_import(home, "stackexchange", real_data / "stackexchange" / name)
    sites = {name: read_site(home, name) for name in SITES}
    shares = edge_shares(sites)
    network, likes, formula = (shares["20% of posts", name] for name in ("network", "likes", FORMULA))
    assert formula == pytest.approx([0.706824, 0.752848, 0.770968, 0.833307], abs=1e-6)
    assert all(ours > theirs for ours, theirs in zip(network, likes, strict=True))
    assert mean(network) > 0.766
    for sample in ("20% of posts", "20% of requests"):
        assert (
            mean(shares[sample, "network"]) > mean(shares[sample, BLUESKY]) > mean(shares[sample, "comments"])
        )
    assert fit(sites.values()) == list(WEIGHTS)


@given(THREADS)
def test_each_post_comes_once_and_is_read_only_after_it_was_chosen(threads):
    chosen = []

    def commenters_of(row):
        assert row in chosen
        return threads[row][1]

    for row in network_order(frame([listed for listed, _ in threads]), commenters_of):
        chosen.append(row)
    assert sorted(chosen) == list(range(len(threads)))
    silent = [threads[row][0][0] == 0 for row in chosen]
    assert silent == sorted(silent)


@given(THREADS)
def test_a_post_is_credited_with_the_links_that_no_earlier_one_had(threads):
    ranking, links = NetworkRanking(frame([listed for listed, _ in threads])), set()
    for row, (_, people) in enumerate(threads):
        new = set(combinations(sorted(set(people) - {None}), 2)) - links
        links |= new
        assert pl.Series([2 * ranking.learn(row, people)[1]]).exp()[0] == pytest.approx(1 + len(new))


@pytest.fixture(scope="module")
def con():
    with connect() as con:
        yield con


@given(rows=st.lists(st.tuples(*[st.none() | st.integers(0, 300)] * 4, st.none()), min_size=1, max_size=9))
def test_the_posts_page_shows_the_order_that_the_crawl_begins_with(con, rows):
    con.register("listed", frame(rows).with_row_index("post_id"))
    posts = "(SELECT *, 0 AS created_at, 0 AS input_row, 0 AS account_id FROM listed)"
    shown = con.execute(f"SELECT post_id FROM {posts} ORDER BY {rank_order('network')}").fetchall()
    assert list(NetworkRanking(frame(rows)).rounds(range(len(rows)))) == [list(row) for row in shown]


@pytest.fixture
def quarrels(world, paper):
    """Liked posts draw the same few people into long threads, and the others draw strangers."""
    rng = random.Random(1)
    for number in range(90):
        liked = number % 2
        post = add_post(world, paper, days=2 + number / 100, likes=rng.randint(5, 15) if liked else 0)
        for _ in range(rng.randint(6, 12)):
            handle = f"regular{rng.randrange(3)}.test" if liked else f"stranger{rng.randrange(9999)}.test"
            world.post(world.person(handle), "A comment", days_ago(1), post)
    return paper


def threads_asked(sandbox):
    """In the order of their first requests."""
    return list(dict.fromkeys(call.query["uri"] for call in sandbox.calls if "Thread" in call.method))


def replayed(home, world):
    rows = query_records(home, f"SELECT post_id, {METADATA} FROM posts ORDER BY {TIES}")
    posts = [world.posts[row.pop("post_id")] for row in rows]
    listed = frame([tuple(row.values()) for row in rows])
    order = network_order(listed, lambda row: [comment.author.did for comment in posts[row].thread()])
    return [posts[row] for row in order]


def test_the_crawl_takes_the_replayed_order_and_learns_where_the_links_are(home, sandbox, world, quarrels):
    follow(home, sandbox, quarrels)
    harvest(home)
    expected = replayed(home, world)
    cli(home, "crawl", "--rank-by", "Network")
    asked = threads_asked(sandbox)
    assert asked[:40] == [post.uri for post in expected[:40]]
    # Later rounds hold several posts, whose requests race.
    assert all(abs(asked.index(post.uri) - place) < 4 for place, post in enumerate(expected))
    unlearnt = query(home, f"SELECT like_count > 0 FROM posts ORDER BY {rank_order('network')} LIMIT 45")
    assert sum(bool(post.likes) for post in expected[:45]) < 0.8 * sum(liked for (liked,) in unlearnt)
    assert stored(home) == truth(quarrels)


def test_what_was_learnt_outlasts_a_run_and_a_kill(home, sandbox, world, quarrels):
    follow(home, sandbox, quarrels, rank_by="network")
    harvest(home)
    expected = replayed(home, world)
    killed = start(home, "crawl", ("crowdtrace.pipeline.journal.Journal.append", 24), requests=32)
    assert exit_code(killed) == -signal.SIGKILL
    crawl(home, requests=32)
    crawl(home, requests=8)
    asked = threads_asked(sandbox)
    assert len(asked) >= 20
    assert asked == [post.uri for post in expected[: len(asked)]]


@pytest.mark.parametrize("pooled", [False, True])
def test_it_keeps_to_the_budget_across_accounts_as_the_dry_run_foretells(home, sandbox, world, pooled):
    large, small = world.person("large.test"), world.person("small.test")
    add_post(world, large, likes=90)
    busy = [add_post(world, large, comments=count) for count in (30, 29, 28, 27)]
    quiet = [add_post(world, small, comments=count) for count in (6, 5, 4, 3)]
    follow(home, sandbox, large, small, rank_by="network", pool_accounts=pooled, requests_per_day=8)
    harvest(home)
    assert "ranked by network" in cli(Home(home.path), "crawl", "--dry-run").stdout
    crawl(home)
    assert len(sandbox.calls) == 8
    assert in_state(home, "complete") == uris(busy if pooled else [*busy[:3], quiet[0]])
