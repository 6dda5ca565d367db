"""Running the `network` policy in a crawl, where it learns from the store and from each reply."""

from collections.abc import Callable, Iterator

import polars as pl

from crowdtrace.features.posts.listing import Candidate, PostWork
from crowdtrace.features.posts.network_policy import METADATA, TIES, NetworkRanking

# Of a source's stored threads, the newest with this many commenters in all are learnt from.
_MOST_REMEMBERED = 1_000_000

# The posts that are still to be ranked, and those already crawled, with their `commenters`.
NETWORK_POSTS = f"""
    WITH threads AS (
        SELECT platform, account_id, post_id, max(observed_at) AS read_at,
            coalesce(list(DISTINCT author_id) FILTER (author_id IS NOT NULL), []) AS commenters
        FROM comments SEMI JOIN crawlable USING (platform, account_id)
        ANTI JOIN (FROM internal.listings WHERE kind = 'comments' AND state = 'open' AND NOT recrawl)
            USING (platform, account_id, post_id)
        WHERE missing_at IS NULL GROUP BY ALL
    ), known AS (
        FROM threads
        QUALIFY sum(len(commenters)) OVER (ORDER BY read_at DESC, post_id) <= {_MOST_REMEMBERED}
    )
    SELECT account_id, post_id, {METADATA}, read_at, commenters
    FROM posts LEFT JOIN known USING (platform, account_id, post_id)
    LEFT JOIN (SELECT platform, account_id, post_id, state FROM ranked) USING (platform, account_id, post_id)
    WHERE state = 'uncrawled' OR commenters IS NOT NULL
    ORDER BY {TIES}
"""


def in_network_order(
    posts: pl.DataFrame, waiting: dict[tuple[str, str], Candidate], work_on: Callable[[Candidate], PostWork]
) -> Iterator[PostWork | None]:
    """Yield the waiting posts best first, and None while the choice depends on a post under way.

    Waiting makes the order that of `network_order`, however the replies are timed.
    """
    ranking = NetworkRanking(posts)
    keys = posts.select("account_id", "post_id").rows()
    rows = [row for row, key in enumerate(keys) if key in waiting]
    stored = posts.with_row_index().drop_nulls("commenters").sort("read_at", "index")
    for row, commenters in stored.select("index", "commenters").iter_rows():
        ranking.learn(row, commenters)
    for chosen in ranking.rounds(rows):
        works = []
        for row in chosen:
            works.append(work_on(waiting[keys[row]]))
            yield works[-1]
        for row, work in zip(chosen, works, strict=True):
            while work.under_way:
                yield None
            if not work.unavailable and not work.unseen_comments:
                ranking.learn(row, work.commenters)
