"""A list that ends short of its count is read again, and coverage never says more than the store holds."""

import lzma
from datetime import timedelta
from pathlib import Path

import pytest

from crowdtrace.store.connection import writing
from crowdtrace.store.sql import connect
from tests.features.posts.crawls import foretold, harvested
from tests.simulation import (
    NOW,
    add_post,
    calls,
    crawl,
    days_ago,
    follow,
    harvest,
    in_state,
    stored,
    truth,
    uris,
)
from tests.support import cli, configure, query

pytestmark = pytest.mark.slow


def heal(sandbox):
    sandbox.tamper = lambda *_: None


def empty_second_page(call, answer):
    if "feed" in answer.body and "cursor" in call.query:
        answer.body = {"feed": []}


def empty_lists(_, answer):
    if "likes" in answer.body:
        answer.body = {"likes": []}
    elif "thread" in answer.body:
        answer.body["thread"]["replies"] = []


def old_posts(world, author, count):
    return [add_post(world, author, days=30 + number / 10) for number in range(count)]


def warnings(home):
    return {name for (name,) in query(home, "SELECT check_name FROM quality_results WHERE NOT passed")}


def a_week_passes(home):
    with writing(home) as con:
        for table in ("feed_walks", "listings"):
            con.execute(f"UPDATE internal.{table} SET observed_at = observed_at - ?", [timedelta(days=8)])


@pytest.mark.parametrize("run", [harvest, crawl])
@pytest.mark.parametrize("first_run", [{}, {"since": "2020-01-01"}], ids=["regular", "dated"])
def test_an_empty_second_page_is_asked_for_again(home, sandbox, world, paper, run, first_run):
    old_posts(world, paper, 300)
    follow(home, sandbox, paper)
    if first_run:
        # Later regular runs then read only the newest days.
        everything, paper.posts = paper.posts, []
        harvest(home)
        paper.posts = everything
    sandbox.tamper = empty_second_page
    harvest(home, **first_run)
    assert len(stored(home)["posts"]) == 100
    heal(sandbox)
    run(home, **first_run if run is crawl else {})
    assert stored(home) == truth(paper)
    assert not query(home, "FROM short_feeds")


@pytest.mark.parametrize("keeps_cursor", [False, True])
def test_a_short_page_is_asked_for_again(home, sandbox, world, paper, keeps_cursor):
    old_posts(world, paper, 250)

    def shorten(call, answer):
        if "cursor" in call.query:
            answer.body["feed"] = answer.body["feed"][:7]
            answer.body = answer.body if keeps_cursor else {"feed": answer.body["feed"]}

    sandbox.tamper = shorten
    harvested(home, sandbox, paper, since=days_ago(52))
    heal(sandbox)
    harvest(home)
    assert len(stored(home)["posts"]) == 221


def test_a_feed_that_stays_short_is_reported_and_costs_a_bounded_number_of_requests(
    home, sandbox, world, paper, tmp_path
):
    old_posts(world, paper, 300)
    sandbox.tamper = empty_second_page
    follow(home, sandbox, paper)
    notes = [harvest(home) for _ in range(4)]
    assert ["1 feed ended short" in note for note in notes] == [True, True, True, False]
    assert sum("cursor" in call.query for call in sandbox.calls) == 3
    assert query(home, "SELECT state, posts_listed, post_count FROM short_feeds") == [("short", 100, 300)]
    assert warnings(home) == {"feeds_short"}
    assert "short feeds" in cli(home, "export", "posts", "--to", tmp_path / "posts.csv").stdout
    heal(sandbox)
    a_week_passes(home)
    harvest(home)
    assert stored(home) == truth(paper)


@pytest.mark.parametrize("posts", [30, 200, 230])
def test_replies_in_the_count_cost_one_page_at_most_and_raise_no_warning(home, sandbox, world, paper, posts):
    first, *_ = old_posts(world, paper, posts)
    for _ in range(400):
        world.post(paper, "A reply", NOW, first)
    harvested(home, sandbox, paper)
    for _ in range(2):
        harvest(home)
    assert calls(sandbox)["getAuthorFeed"] == 2 + (posts > 100)
    assert not warnings(home)


def test_a_window_is_not_compared_with_the_whole_count(home, sandbox, world, paper):
    old_posts(world, paper, 350)
    harvested(home, sandbox, paper, since=days_ago(45))
    harvest(home)
    assert (calls(sandbox)["getAuthorFeed"], warnings(home)) == (1, set())


def test_empty_lists_do_not_make_a_post_complete(home, sandbox, world, paper):
    post = add_post(world, paper, likes=40, comments=30)
    harvested(home, sandbox, paper)
    sandbox.tamper = empty_lists
    assert "Crawled 0 posts in full" in (note := crawl(home))
    assert "is 0.0%" in note
    assert query(home, "SELECT state, interactions_covered FROM post_coverage") == [("partial", 0)]
    heal(sandbox)
    crawl(home)
    assert (stored(home), in_state(home, "complete")) == (truth(paper), {post.uri})


def test_a_thread_without_its_deeper_replies_is_read_again(home, sandbox, world, paper):
    post = add_post(world, paper, comments=2)
    world.post(paper, "Deeper", NOW, post.replies[0])
    harvested(home, sandbox, paper)
    sandbox.tamper = lambda _, answer: answer.body["thread"]["replies"][0].update(replies=[])
    crawl(home)
    assert not in_state(home, "complete")
    heal(sandbox)
    crawl(home)
    assert stored(home) == truth(paper)


def test_lists_that_stay_short_are_shown_as_such_and_left_alone(home, sandbox, world, paper):
    add_post(world, paper, likes=40, comments=30)
    harvested(home, sandbox, paper)
    sandbox.tamper = empty_lists
    notes = [crawl(home) for _ in range(4)]
    assert calls(sandbox) == {"getLikes": 3, "getPostThread": 3}
    assert ("1 still short" in notes[2], "70 cannot be had" in notes[2], notes[3]) == (True, True, "")
    coverage = "SELECT state, interactions_covered, interactions_unlisted FROM post_coverage"
    assert query(home, coverage) == [("short", 0, 70)]
    assert query(home, "SELECT problem FROM post_crawls") == [("the platform listed 0 of 40 likes",)]
    a_week_passes(home)
    crawl(home)
    a_week_passes(home)
    crawl(home)
    assert calls(sandbox) == {"getLikes": 1, "getPostThread": 1}


def test_coverage_counts_rows_and_a_target_leaves_out_what_cannot_be_had(home, sandbox, world, paper):
    posts = [add_post(world, paper, likes=20) for _ in range(10)]
    posts[0].likes[0][0].active = False
    posts[0].likes[1][0].opted_out = True
    follow(home, sandbox, paper)
    # Five posts give 90 rows, which is half of the 180 that the platform will give and 47% of 190.
    note = crawl(home, coverage="47%")
    assert (len(in_state(home, "complete")), len(stored(home)["likes"])) == (5, 90)
    assert "is 45.0%" in note
    assert "45.0% ->" in foretold(home)
    totals = "SELECT sum(interactions_covered), sum(interactions_unlisted) FROM post_coverage"
    assert query(home, totals) == [(90, 10)]
    calls(sandbox)
    crawl(home, coverage="47%")
    assert not calls(sandbox)


def test_a_page_that_is_sent_twice_counts_once(home, sandbox, world, paper):
    add_post(world, paper, likes=200)
    harvested(home, sandbox, paper)
    pages = []

    def repeat(_, answer):
        pages.append(answer.body["likes"])
        answer.body["likes"] = pages[0]

    sandbox.tamper = repeat
    assert "is 50.0%" in crawl(home)
    assert query(home, "SELECT state, interactions_covered FROM post_coverage") == [("partial", 100)]


def test_rows_that_are_erased_or_expire_leave_coverage_and_are_not_replaced(home, sandbox, world, paper):
    for _ in range(4):
        add_post(world, paper, likes=5)
    follow(home, sandbox, paper, coverage="50%")
    crawl(home)
    covered = "SELECT sum(interactions_covered) FROM post_coverage"
    cli(home, "erase", "--platform", "bluesky", "--user", "fan0.test", "--yes")
    assert query(home, covered) == [(8,)]
    with writing(home) as con:
        con.execute("UPDATE likes SET observed_at = ?", [days_ago(9)])
        con.execute("UPDATE batches SET decided_at = ?", [days_ago(9)])
    sources = [source.model_dump(exclude_defaults=True) for source in home.settings.sources]
    configure(home, sources=sources, retention={"likes_days": 5})
    cli(home, "maintain")
    assert query(home, covered) == [(0,)]
    calls(sandbox)
    crawl(home)
    assert not calls(sandbox)


def test_what_the_release_wrongly_called_done_is_read_again(home, sandbox, world):
    paper = world.person("other.test")
    posts = [add_post(world, paper, likes=40, comments=3), *old_posts(world, paper, 249)]
    released = Path(__file__).parents[2] / "store" / "format_8.duckdb.xz"
    home.store_file.write_bytes(lzma.decompress(released.read_bytes()))
    key, post, now = f"'bluesky' AS platform, '{paper.did}' AS account_id", f"'{posts[0].uri}'", f"'{NOW}'"
    rows = {
        "accounts": "250 AS post_count",
        "source_accounts": "'news' AS source, 'other.test' AS given_as, 'ok' AS state",
        "internal.feed_walks": f"""'w' AS walk_id, false AS with_replies, false AS dated, true AS finished,
            '0001-01-01' AS since, '0001-01-01' AS down_to, '9999-12-31 23:59:59.999999' AS until,
            {now} AS started_at, 100 AS posts, 0 AS expected_posts""",
        "internal.listings": f"""{post} AS post_id, {post} AS subject_id,
            unnest(['likes', 'comments']) AS kind,
            unnest([40, 3]) AS advertised, 0 AS depth, 'done' AS state, 0 AS fetched, 0 AS known,
            false AS recrawl, {now} AS started_at""",
    }
    stamp = f"{now} AS observed_at, 'old' AS batch_id"
    with connect(home.store_file) as con:
        for table, columns in rows.items():
            con.execute(f"INSERT INTO {table} BY NAME SELECT {key}, {columns}, {stamp}")
    crawled = f"SELECT state, likes_covered FROM post_crawls WHERE post_id = {post}"
    assert query(home, crawled) == [("partial", 0)]
    harvested(home, sandbox, paper)
    crawl(home)
    assert uris(posts) <= {row[0] for row in stored(home)["posts"]}
    assert query(home, crawled) == [("complete", 40)]
