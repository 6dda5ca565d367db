"""An account's co-commenter network, from the comments in the store."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.core.version import code_version
from crowdtrace.features.posts.projection import Commenters
from crowdtrace.store.sql import Connection, records

_ACCOUNT = """
SELECT platform, account_id, coalesce(handle, account_id) AS name FROM accounts
WHERE lower(ltrim($name, '@')) IN (lower(account_id), lower(handle), lower(platform || '/' || account_id))
QUALIFY rank() OVER (ORDER BY $name IN (account_id, platform || '/' || account_id) DESC) = 1
ORDER BY ALL
"""
_THEIRS = "WHERE platform = $platform AND account_id = $account_id"
_EXTENT = f"""
SELECT count(*) AS posts, count(*) FILTER (comment_count > 0 OR fetched > 0) AS posts_with_comments,
    count(fetched) AS posts_with_stored_comments, coalesce(sum(anonymous), 0) AS comments_without_author,
    coalesce(bool_or(simulated), false) AS simulated
FROM posts LEFT JOIN (SELECT batch_id, simulated FROM batches) USING (batch_id) LEFT JOIN (
    SELECT post_id, count(*) AS fetched, count(*) - count(author_id) AS anonymous
    FROM comments {_THEIRS} AND missing_at IS NULL GROUP BY post_id
) USING (post_id) {_THEIRS}
"""
_AUTHORED = f"FROM comments {_THEIRS} AND author_id IS NOT NULL AND missing_at IS NULL"
_NODES = f"""
SELECT author_id AS id, coalesce(arg_max(author_handle, (observed_at, comment_id)), author_id) AS label,
    count(DISTINCT post_id) AS posts
{_AUTHORED} GROUP BY author_id ORDER BY author_id
"""
_THREADS = f"""
SELECT dense_rank() OVER (ORDER BY post_id) - 1 AS post, dense_rank() OVER (ORDER BY author_id) - 1 AS node
{_AUTHORED}
"""


@dataclass(frozen=True)
class CommenterNetwork:
    # `id`, `label` and `posts`, in the order of their numbers in `commenters`.
    nodes: pl.DataFrame
    commenters: Commenters
    origin: dict[str, Any]


def read_network(con: Connection, name: str) -> CommenterNetwork:
    """The network of all the comments that are stored for an account, given its id or handle."""
    found = records(con, _ACCOUNT, {"name": name})
    if not found:
        raise InputError(f"There is no account {name!r}. `crowdtrace sql 'FROM accounts'` lists them.")
    if len(found) > 1:
        choices = ", ".join(f"{row['platform']}/{row['account_id']}" for row in found)
        raise InputError(f"Several accounts are called {name!r}. Give one of {choices}.")
    key = {column: found[0][column] for column in ("platform", "account_id")}
    nodes, threads = (con.sql(query, params=key).pl() for query in (_NODES, _THREADS))
    if nodes.is_empty():
        raise InputError(f"No comment with an author is stored for {name!r}. Crawl its posts first.")
    posts = threads["post"].to_numpy()
    commenters = Commenters(posts, threads["node"].to_numpy(), int(posts.max()) + 1)
    origin = {**found[0], **records(con, _EXTENT, key)[0], "code_version": code_version()}
    return CommenterNetwork(nodes, commenters, origin)
