"""The co-commenter network, measured exactly without holding its edges.

A post with n commenters gives each of them n - 1 ties. Summing those counts a pair once for every post that
they share, so all that must be found is the pairs that meet again. Only people who commented on several posts
can, and their ties are listed a block at a time. Memory grows with the comments, never with the edges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from crowdtrace.core.errors import InputError
from crowdtrace.core.version import code_version
from crowdtrace.store.sql import Connection, records

Integers = NDArray[np.int64]

# Small enough to be sorted within the processor's cache.
TIES_PER_BLOCK = 2**17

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
class Growth:
    """The network of the first n posts of one order. `nodes[n]` and `edges[n]` are its size."""

    nodes: Integers
    edges: Integers
    # For each sample size that was asked for, how many nodes have degree 0, 1, 2 and so on.
    degree_counts: dict[int, Integers]


class Commenters:
    """Who commented on which post. Both are numbered from 0, and a repeated pair counts once."""

    def __init__(self, posts: Integers, users: Integers, post_count: int) -> None:
        self.post_count = post_count
        self.user_count = int(users.max(initial=-1)) + 1
        self._post_bits, self._user_bits = post_count.bit_length(), self.user_count.bit_length()
        pairs = np.sort(posts.astype(np.int64) << 32 | users)
        pairs = pairs[_starts(pairs)]
        # In the order of the posts, then of the users.
        self.posts, self.users = pairs >> 32, pairs & (2**32 - 1)
        self.sizes = np.bincount(self.posts, minlength=post_count)
        self._posts_of_user = np.bincount(self.users, minlength=self.user_count)
        self._regular = self._posts_of_user[self.users] > 1

    @property
    def work(self) -> int:
        """The number of ties that a pass must list, to which its time is proportional."""
        regulars = np.bincount(self.posts[self._regular])
        return int((regulars * (regulars - 1) // 2).sum())

    def degrees(self) -> Integers:
        """Each commenter's degree in the whole network."""
        degrees = np.zeros(self.user_count, np.int64)
        np.add.at(degrees, self.users, self.sizes[self.posts] - 1)
        for one, other, _, pair_starts in self._meetings_again():
            for users in (one, other):
                np.subtract.at(degrees, users[~pair_starts], 1)
        return degrees[self._posts_of_user > 0]

    def grow(
        self, orders: Sequence[Integers], sample_sizes: Sequence[int] = (), with_degrees: int = 0
    ) -> list[Growth]:
        """Follow every order of the posts in one pass. The first `with_degrees` get degree counts too."""
        sizes = np.unique(np.array(sample_sizes, np.int64))
        places = [np.argsort(order).astype(np.int32) for order in orders]
        # The smallest sample that a post is in, or len(sizes) if it is in none.
        samples = [np.searchsorted(sizes, place, "right") for place in places[:with_degrees]]
        edges = [(self.sizes * (self.sizes - 1) // 2)[order] for order in orders]
        regular_number = np.cumsum(self._posts_of_user > 1) - 1
        shape = (int(regular_number.max(initial=-1)) + 1, len(sizes) + 1)
        overcounts = [np.zeros(shape[0] * shape[1], np.int64) for _ in samples]
        for one, other, posts, pair_starts in self._meetings_again():
            starts, pair = np.flatnonzero(pair_starts), np.cumsum(pair_starts) - 1
            cells = [regular_number[users] * shape[1] for users in (one, other)]
            for number, place in enumerate(places):
                met = place[posts]
                again = np.flatnonzero(met != np.minimum.reduceat(met, starts)[pair])
                np.subtract.at(edges[number], met[again], 1)
                for cell in cells if number < with_degrees else ():
                    np.add.at(overcounts[number], cell[again] + samples[number][posts[again]], 1)

        grown = []
        for number, place in enumerate(places):
            met, first = place[self.posts], np.full(self.user_count, self.post_count, np.int32)
            np.minimum.at(first, self.users, met)
            nodes = np.bincount(first, minlength=self.post_count + 1)[:-1]
            counts = {}
            for sample, size in enumerate(sizes.tolist() if number < with_degrees else ()):
                degrees, inside = np.zeros(self.user_count, np.int64), met < size
                np.add.at(degrees, self.users[inside], self.sizes[self.posts[inside]] - 1)
                degrees[self._posts_of_user > 1] -= overcounts[number].reshape(shape)[:, : sample + 1].sum(1)
                counts[size] = np.bincount(degrees[first < size])
            grown.append(Growth(np.r_[0, nodes.cumsum()], np.r_[0, edges[number].cumsum()], counts))
        return grown

    def edges(self) -> Iterator[tuple[Integers, Integers, Integers]]:
        """Each edge once, in blocks: the lower user, the higher, and the number of posts that they share."""
        for lowest, ties in self._ties(self.posts, self.users):
            starts = np.flatnonzero(_starts(ties >> self._post_bits))
            yield *self._unpack(lowest, ties[starts])[:2], np.diff(starts, append=len(ties))

    def _meetings_again(self) -> Iterator[tuple[Integers, Integers, Integers, NDArray[np.bool_]]]:
        """All meetings of pairs with several, in blocks: both users, the post, and where a pair starts."""
        for lowest, ties in self._ties(self.posts[self._regular], self.users[self._regular]):
            starts = _starts(ties >> self._post_bits)
            kept = np.flatnonzero(~(starts & np.r_[starts[1:], True]))
            if len(kept):
                yield *self._unpack(lowest, ties[kept]), starts[kept]

    def _ties(self, posts: Integers, users: Integers) -> Iterator[tuple[int, Integers]]:
        """Every meeting of two users, sorted, with all of a pair's in one block.

        A tie packs the lower user, the higher and the post into one integer, as those sort fastest. The lower
        is counted from the block's lowest, which comes with the block.
        """
        pair_bits = self._user_bits + self._post_bits
        partners = users << self._post_bits | posts
        by_user = np.sort(users << 32 | np.arange(len(users))) & (2**32 - 1)
        # A comment's partners are the rest of its post.
        counts = np.bincount(posts).cumsum()[posts[by_user]] - by_user - 1
        before = np.r_[0, counts.cumsum()]
        lower, start = users[by_user], 0
        while start < len(lower) and before[start] < before[-1]:
            last = max(start, np.searchsorted(before, before[start] + TIES_PER_BLOCK, "right") - 2)
            lowest = int(lower[start])
            highest = min(int(lower[last]), lowest + 2 ** (63 - pair_bits) - 1)
            block = slice(start, int(np.searchsorted(lower, highest, "right")))
            positions = np.repeat(by_user[block] + 1 - before[block], counts[block])
            positions += np.arange(before[start], before[block.stop])
            ties = partners[positions]
            ties |= np.repeat((lower[block] - lowest) << pair_bits, counts[block])
            ties.sort()
            start = block.stop
            if len(ties):
                yield lowest, ties

    def _unpack(self, lowest: int, ties: Integers) -> tuple[Integers, Integers, Integers]:
        pairs = ties >> self._post_bits
        higher, posts = pairs & (2**self._user_bits - 1), ties & (2**self._post_bits - 1)
        return (pairs >> self._user_bits) + lowest, higher, posts


def _starts(values: Integers) -> NDArray[np.bool_]:
    """Where each run of equal values starts."""
    starts = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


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
