"""Exporting an account's co-commenter network, and the gaps that harvests and crawls leave."""

from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa

from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.description import Describer, Scope, describe
from crowdtrace.exports.tables import GraphKind
from crowdtrace.features.posts.projection import read_network
from crowdtrace.privacy.opted_out import without_opted_out
from crowdtrace.store.sql import Connection

_EDGES = pa.schema({"source": pa.string(), "target": pa.string(), "weight": pa.int64()})


def _read_commenters(home: Home, con: Connection, account: str, options: None) -> Callable[[], Export]:
    """The edges are worked out a block at a time, however many there are."""
    with without_opted_out(con):
        network = read_network(con, account)
    origin = network.origin
    key = {column: origin[column] for column in ("platform", "account_id")}
    scope = Scope(frozenset({"posts", "comments"}), key)
    description = describe(con, f"network:{origin['name']}", key, scope)
    stored, commented = origin["posts_with_stored_comments"], origin["posts_with_comments"]
    remarks = [f"It is from the comments of {counted(stored, 'post')}."]
    if stored < commented:
        remarks.append(f"It is a sample: {commented:,} posts have comments.")
    if anonymous := origin["comments_without_author"]:
        remarks.append(
            f"Left out {counted(anonymous, 'comment')} without an author, or whose author has opted out."
        )
    ids = pa.array(network.nodes["id"].to_list(), pa.string())

    def blocks() -> Iterator[pa.RecordBatch]:
        for one, other, weights in network.commenters.edges():
            yield pa.record_batch([ids.take(one), ids.take(other), weights], schema=_EDGES)

    def finish() -> Export:
        degrees = network.commenters.degrees()
        nodes = Rows.of(network.nodes.with_columns(degree=pl.Series(degrees)))
        graph = Graph(nodes, Rows(_EDGES, int(degrees.sum()) // 2, blocks), directed=False)
        return Export(origin["name"], graph, {**description, **origin}, origin, tuple(remarks))

    return finish


def _gaps(scope: Scope) -> dict[str, str]:
    gaps = {}
    if scope.tables_with("account_id"):
        gaps["accounts_not_read"] = f"""SELECT source, platform, given_as, state, problem
            FROM {scope.rows("source_accounts")} WHERE state != 'ok'"""
        gaps["lists_not_read_whole"] = f"""SELECT platform, list, state, listed, advertised FROM lists
            WHERE state != 'whole' AND list IN (SELECT list FROM {scope.rows("list_members")})"""
        gaps["unfinished_harvests"] = f"""SELECT platform, account_id, max(down_to) AS read_back_to
            FROM {scope.rows("feed_walks")} WHERE NOT finished GROUP BY ALL"""
        gaps["short_feeds"] = f"""SELECT platform, account_id, state, posts_listed, post_count
            FROM {scope.rows("short_feeds")}"""
    if scope.tables & {"comments", "likes"}:
        gaps["posts_not_fully_crawled"] = f"""SELECT platform, account_id, state, count(*) AS posts,
                sum(interactions - interactions_covered)::BIGINT AS interactions_missing,
                sum(interactions_unlisted)::BIGINT AS interactions_unlisted
            FROM {scope.rows("post_coverage")} SEMI JOIN (
                SELECT platform, account_id FROM source_accounts
                UNION ALL SELECT platform, account_id FROM topic_posts
            ) USING (platform, account_id)
            WHERE state NOT IN ('complete', 'empty') OR interactions_covered < interactions GROUP BY ALL"""
    if "reposts" in scope.tables:
        gaps["reposts_not_stored"] = f"""SELECT platform, account_id, count(*) AS posts,
                sum(repost_count - coalesce(stored, 0))::BIGINT AS reposts_missing
            FROM {scope.rows("posts")} LEFT JOIN (
                SELECT platform, account_id, post_id, count(*) AS stored FROM reposts
                WHERE missing_at IS NULL GROUP BY ALL
            ) USING (platform, account_id, post_id) WHERE repost_count > coalesce(stored, 0) GROUP BY ALL"""
    return gaps


GRAPHS = (GraphKind("network", _read_commenters),)
DESCRIBERS = (Describer(_gaps),)
