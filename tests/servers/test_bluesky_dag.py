"""The `ranked_crawl` DAG, under real Airflow, against Bluesky's own server."""

import random
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from crowdtrace.core.time import utc_now
from crowdtrace.orchestration.launcher import running_airflow
from tests.platforms.stage import Account
from tests.support import configure, query

pytestmark = pytest.mark.servers

POSTS = 230
# The most liked posts. Every other has fewer likes than the last of them.
TOP_LIKES = (101, 40, 30, 25, 20, 16, 13, 11, 9, 8, 7, 6)


@dataclass
class Seeded:
    author: Account
    posts: set = field(default_factory=set)
    comments: set = field(default_factory=set)
    likes: set = field(default_factory=set)
    top: list = field(default_factory=list)


@pytest.fixture(scope="module")
def seeded(bluesky):
    rng, crowd = random.Random(0), bluesky.crowd(max(TOP_LIKES))
    seeded = Seeded(bluesky.account())
    start = utc_now().replace(microsecond=0) - timedelta(days=60)

    def like(post, comment, times):
        for fan in rng.sample(crowd, times):
            bluesky.like(fan, comment or post)
            seeded.likes.add((post, comment, fan.id))

    def reply(post, parent, depth):
        commenter, text = rng.choice([seeded.author, *crowd[:9]]), f"Reply {len(seeded.comments)}"
        comment = bluesky.post(commenter, text, parent=parent)
        seeded.comments.add((post, comment, parent, depth, commenter.id, text))
        like(post, comment, rng.choice((0, 0, 0, 1, 2)))
        return comment

    posts = []
    for number in range(POSTS):
        text, at = f"Post {number}", start + timedelta(hours=5 * number)
        posts.append(bluesky.post(seeded.author, text, at))
        seeded.posts.add((posts[-1], text, at))
    rng.shuffle(posts)
    seeded.top = posts[: len(TOP_LIKES)]
    for rank, post in enumerate(posts):
        like(post, None, TOP_LIKES[rank] if post in seeded.top else rng.choice((0, 0, 0, 1, 2)))
        if rank % 8 == 0:
            thread = [(post, 0)]
            for _ in range(rng.randint(1, 5)):
                parent, depth = rng.choice(thread)
                thread.append((reply(post, parent, depth + 1), depth + 1))
    parent = posts[-1]
    for depth in range(1, 2 * bluesky.max_thread_depth + 4):
        parent = reply(posts[-1], parent, depth)
    bluesky.repost(seeded.author, posts[0])
    bluesky.repost(seeded.author, bluesky.post(crowd[0], "Not the author's", start))
    bluesky.settle()
    return seeded


def crawl(home, bluesky, seeded, **form):
    """Run the DAG, and return the requests that the server received."""
    source = {"name": "real", "accounts": [seeded.author.handle], "base_url": bluesky.url}
    # The scheduled runs that start with Airflow are to leave the source alone.
    home = configure(home, sources=[{**source, "harvest": False, "crawl": False, "requests_per_second": 50}])
    before = len(bluesky.calls)
    with running_airflow(home, 0) as airflow, airflow.api() as api:
        runs = "/api/v2/dags/ranked_crawl/dagRuns"
        trigger = {"dag_run_id": "test", "logical_date": None, "conf": {"source": "real", **form}}
        api.post(runs, json=trigger).raise_for_status()
        give_up_at = time.monotonic() + 600
        while (state := api.get(f"{runs}/test").json()["state"]) in ("queued", "running"):
            airflow.check_alive()
            assert time.monotonic() < give_up_at, f"See {airflow.logs}."
            time.sleep(2)
        assert state == "success", f"See {airflow.logs}."
    calls = bluesky.calls[before:]
    assert query(home, "SELECT sum(requests) FROM batches") == [(len(calls),)]
    return calls


def stored(home):
    """The posts, comments and likes, with any repeats."""
    tables = (
        "SELECT post_id, text, created_at FROM posts",
        "SELECT post_id, comment_id, parent_id, depth, author_id, text FROM comments",
        "SELECT post_id, comment_id, user_id FROM likes",
    )
    return [Counter(query(home, sql)) for sql in tables]


def test_a_run_with_no_budget_stores_exactly_what_was_seeded(home, bluesky, seeded):
    calls = crawl(home, bluesky, seeded)
    assert stored(home) == [Counter(rows) for rows in (seeded.posts, seeded.comments, seeded.likes)]
    assert Counter(call.method.rpartition(".")[2] for call in calls) == {
        "getProfile": 1,
        "getAuthorFeed": 3,
        # The most liked post has a second page, and the deepest thread has two more parts.
        "getLikes": len({(post, comment) for post, comment, _ in seeded.likes}) + 1,
        "getPostThread": len({comment[0] for comment in seeded.comments}) + 2,
    }


def test_a_run_with_a_budget_takes_the_top_posts_and_keeps_to_it(home, bluesky, seeded):
    assert len(crawl(home, bluesky, seeded, requests=16)) == 16
    posts, comments, likes = stored(home)
    assert posts == Counter(seeded.posts)
    states = dict(query(home, "SELECT post_id, state FROM post_crawls"))
    complete = {post for post, state in states.items() if state == "complete"}
    assert set(seeded.top[:5]) <= complete <= set(states) <= set(seeded.top)
    for found, truth in ((comments, seeded.comments), (likes, seeded.likes)):
        assert {row for row in truth if row[0] in complete} <= set(found) <= truth
