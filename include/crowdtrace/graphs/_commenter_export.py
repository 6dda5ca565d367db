"""Writing an account's co-commenter network a block of edges at a time, so that its size is no limit."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

import polars as pl

from crowdtrace._errors import InputError
from crowdtrace._version import code_version
from crowdtrace.graphs._export_text import FOR_XML, as_csv, as_text
from crowdtrace.graphs._projection import Commenters, Integers
from crowdtrace.store._sql import Connection, records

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
    FROM comments {_THEIRS} GROUP BY post_id
) USING (post_id) {_THEIRS}
"""
_AUTHORED = f"FROM comments {_THEIRS} AND author_id IS NOT NULL"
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
class _Markup:
    """The text before the nodes, of a node, between the nodes and the edges, of an edge, and after them."""

    head: str
    node: str
    middle: str
    edge: str
    tail: str


_MARKUP = {
    "graphml": _Markup(
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        '<key id="provenance" for="graph" attr.name="provenance" attr.type="string"/>\n'
        '<key id="label" for="node" attr.name="label" attr.type="string"/>\n'
        '<key id="posts" for="node" attr.name="posts" attr.type="long"/>\n'
        '<key id="weight" for="edge" attr.name="weight" attr.type="double"/>\n'
        '<graph edgedefault="undirected"><data key="provenance">{origin}</data>\n',
        '<node id={id}><data key="label">{text}</data><data key="posts">{posts}</data></node>\n',
        "",
        '<edge source={} target={}><data key="weight">{}</data></edge>\n',
        "</graph></graphml>\n",
    ),
    "gexf": _Markup(
        '<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2">\n'
        '<meta><description>{origin}</description></meta><graph defaultedgetype="undirected">\n'
        '<attributes class="node"><attribute id="posts" title="posts" type="long"/></attributes><nodes>\n',
        '<node id={id} label={label}><attvalues><attvalue for="posts" value="{posts}"/></attvalues></node>\n',
        "</nodes><edges>\n",
        '<edge source={} target={} weight="{}" id="{}"/>\n',
        "</edges></graph></gexf>\n",
    ),
}
# Longest first, as one is the end of another.
ENDINGS = ("nodes.csv", "csv", *_MARKUP)


@dataclass(frozen=True)
class CommenterNetwork:
    # `id`, `label` and `posts`, in the order of their numbers in `commenters`.
    nodes: pl.DataFrame
    commenters: Commenters
    origin: dict[str, Any]

    @cached_property
    def degrees(self) -> Integers:
        return self.commenters.degrees()

    def write(self, file: IO[bytes], ending: str) -> None:
        if ending == "nodes.csv":
            rows = self.nodes.with_columns(degree=self.degrees).iter_rows()
            file.write(as_csv(["Id", "Label", "Posts", "Degree"], rows, self.origin))
        elif ending == "csv":
            self._write_csv(file)
        else:
            self._write_xml(file, _MARKUP[ending])

    def _write_csv(self, file: IO[bytes]) -> None:
        blocks = (
            edges.select("source", "target", pl.lit("Undirected"), "weight")
            for edges in self._edges([as_text(node) for node in self.nodes["id"]])
        )
        first = next(blocks, pl.DataFrame())
        file.write(as_csv(["Source", "Target", "Type", "Weight"], first.iter_rows(), self.origin))
        for block in blocks:
            block.with_columns(provenance=None).write_csv(file, include_header=False, line_terminator="\r\n")

    def _write_xml(self, file: IO[bytes], markup: _Markup) -> None:
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(markup.head.format(origin=escape(json.dumps(self.origin))).encode())
        ids = [quoteattr(node.translate(FOR_XML)) for node in self.nodes["id"]]
        for node, (label, posts) in zip(ids, self.nodes.select("label", "posts").iter_rows(), strict=True):
            label = label.translate(FOR_XML)
            fields = {"id": node, "label": quoteattr(label), "text": escape(label), "posts": posts}
            file.write(markup.node.format(**fields).encode())
        file.write(markup.middle.encode())
        line = pl.format(markup.edge, *("source", "target", "weight", "number")[: markup.edge.count("{}")])
        for edges in self._edges(ids):
            file.write(edges.select(line.str.join()).item().encode())
        file.write(markup.tail.encode())

    def _edges(self, ids: list[Any]) -> Iterator[pl.DataFrame]:
        names, written = pl.Series(ids, dtype=pl.String), 0
        for one, other, weights in self.commenters.edges():
            block = {"source": names.gather(one), "target": names.gather(other), "weight": weights}
            yield pl.DataFrame(block).with_columns(number=pl.int_range(written, written + len(weights)))
            written += len(weights)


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
