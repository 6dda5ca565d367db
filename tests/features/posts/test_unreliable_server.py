"""Random worlds, read through a server that at random gives empty, short, stale and HTML replies."""

import asyncio
import random
from contextlib import suppress

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.time import Clock, utc_now
from tests.simulation import add_post, crawl, harvest, source_on, truth
from tests.support import configure, query
from tests.unreliable import Unreliable

pytestmark = pytest.mark.slow

OVERSTATED = """
    SELECT post_id, state, likes_covered, like_rows, comments_covered, comment_rows FROM (
        SELECT *, (SELECT count(*) FROM likes l WHERE l.post_id = p.post_id AND comment_id IS NULL
                AND missing_at IS NULL) AS like_rows,
            (SELECT count(*) FROM comments c WHERE c.post_id = p.post_id AND depth = 1
                AND missing_at IS NULL) AS comment_rows
        FROM post_crawls p
    ) WHERE likes_covered > like_rows OR comments_covered > comment_rows
"""
# What has grown since its crawl is still complete, so the measure is the lowest count that a post has had.
COMPLETE_WITHOUT_ROWS = """
    SELECT post_id, likes_covered, comments_covered FROM post_crawls JOIN post_counts USING (post_id)
    WHERE state = 'complete' GROUP BY ALL
    HAVING likes_covered < 0.9 * min(like_count) OR comments_covered < 0.9 * min(comment_count)
"""


def listed(home):
    """What the store holds as still listed, in the form of `truth`."""
    tables = {
        "posts": "post_id, text, created_at, like_count, comment_count",
        "comments": "post_id, comment_id, parent_id, author_id, text",
        "likes": "post_id, coalesce(comment_id, post_id), user_id",
    }
    of_live_posts = "missing_at IS NULL AND post_id IN (SELECT post_id FROM posts WHERE missing_at IS NULL)"
    return {
        table: sorted(query(home, f"SELECT {columns} FROM {table} WHERE {of_live_posts}"))
        for table, columns in tables.items()
    }


def run(home):
    for command in (harvest, crawl):
        # A run in which every request fails says so.
        with suppress(CrowdtraceError):
            command(home)
    assert query(home, OVERSTATED) == query(home, COMPLETE_WITHOUT_ROWS) == []


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_overstated_and_healthy_runs_end_at_the_truth(home, sandbox, world, seed, monkeypatch):
    # The waits between retries are a hundredth as long.
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: asyncio.sleep(seconds / 100))
    dice, accounts, busy = random.Random(seed), [world.person(f"paper{n}.test") for n in range(2)], []
    for account in accounts:
        for number in range(dice.choice((0, 150, 250))):
            add_post(world, account, days=30 + number)
        for number in range(6):
            post = add_post(world, account, 2 + number / 10, dice.choice((0, 6, 150)), dice.choice((0, 1, 8)))
            busy.append(post)
            for comment in post.replies[:2]:
                world.post(account, "An answer", post.created_at, comment)
                comment.likes = post.likes[:3]
    # Batches are not to wait for a reader's decision.
    lenient = {name: {"severity": "warning"} for name in ("volume", "fetched_share")}
    configure(home, sources=[source_on(sandbox, *accounts)], quality=lenient)
    sandbox.tamper = server = Unreliable(seed, share=0.4, most_faults=2)
    for turn in range(3):
        run(home)
        gone, unliked, liked, quieter = dice.sample(busy, 4)
        busy.remove(gone), world.delete(gone)
        unliked.likes = unliked.likes[len(unliked.likes) // 2 :]
        liked.likes += [
            (world.person(f"late{turn}-{n}.test"), utc_now()) for n in range(len(liked.likes) + 1)
        ]
        for comment in quieter.replies[:1]:
            world.delete(comment)
    assert server.struck.keys() >= {"empty", "short", "html"}
    server.share = 0
    for _ in range(3):
        run(home)
    assert listed(home) == truth(*accounts)
