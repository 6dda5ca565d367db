"""An account's co-commenter network. Its edges are worked out a block at a time, however many."""

from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa

from crowdtrace.core.text import counted
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.description import describe
from crowdtrace.exports.scope import Scope
from crowdtrace.features.posts.commenter_network import read_network
from crowdtrace.privacy.opted_out import without_opted_out
from crowdtrace.store.sql import Connection

_EDGES = pa.schema({"source": pa.string(), "target": pa.string(), "weight": pa.int64()})


def read_commenters(con: Connection, account: str) -> Callable[[], Export]:
    """Returns the rest of the work, which needs no store."""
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
