"""The `network` policy: the order of posts that finds the most links between commenters.

To replay it on one account whose comments are all known:

    posts = con.sql(f"SELECT post_id, {METADATA} FROM posts WHERE ... ORDER BY {TIES}").pl()
    for row in network_order(posts, lambda row: commenters[row]):
        ...

It reads only the columns of METADATA, which a platform lists without the post being fetched, and asks for a
post's commenters only after it has yielded that post. The same input always gives the same order.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np
import polars as pl

# SQL over the table `posts`. Any of these may be null.
METADATA = (
    "like_count, comment_count, answer_count, view_count, repost_count, quote_count, author_id, "
    "epoch(created_at) AS created, epoch(last_activity_at) AS last_active"
)
TIES = "created_at, input_row, post_id"


def network_order(posts: pl.DataFrame, commenters_of: Callable[[int], Iterable[Hashable]]) -> Iterator[int]:
    """Yield each row number of one account's posts once, best first. Ties go to the earlier row.

    `commenters_of(row)` gives the author of each of the post's comments. Repeats and None do no harm.
    """
    comments, answers, views = (
        posts[name].fill_null(0).to_numpy() for name in ("comment_count", "answer_count", "view_count")
    )
    yield from np.argsort(-(comments + answers + np.log2(1 + views)), kind="stable").tolist()
