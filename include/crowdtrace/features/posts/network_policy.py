"""The `network` policy: the order of posts that finds the most links between commenters.

A regression predicts from a post's metadata how many new links it holds. It starts from WEIGHTS, and goes on
learning from each post that is fetched, so it comes to fit the account and its platform.

To replay it on one account whose comments are all known:

    posts = con.sql(f"SELECT post_id, {METADATA} FROM posts WHERE ... ORDER BY {TIES}").pl()
    for row in network_order(posts, lambda row: commenters[row]):
        ...

It reads only the columns of METADATA, which a platform lists without the post being fetched, and asks for a
post's commenters only after it has yielded that post. The same input always gives the same order.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# SQL over the table `posts`. Any of these may be null. An author who writes every post tells none apart.
METADATA = "comment_count, answer_count, view_count, like_count, nullif(author_id, account_id) AS author_id"
TIES = "created_at, input_row, post_id"

# For the logarithms of comments, views and likes, and for how new the author is to the network.
# benchmarks/network_policy.py fits them.
WEIGHTS = (0.97, 0.05, 0.11, 0.75)
# WEIGHTS count for as much as this many fetched posts, each a unit from the mean in every feature.
_TRUST = 100
# Of a post with more commenters, an evenly spread sample of this many tells what share of its links is new.
_MOST_COMPARED = 24
# A comment costs about half a request, for its likes, and a hundred likes cost one.
_LIKES_PER_COMMENT, _LIKES_PER_REQUEST = 50, 100
_AUTHOR = 3

# SQL for the order that the counts alone give, before anything has been fetched.
FIRST_ORDER = f"""comment_count IS NOT DISTINCT FROM 0,
    {WEIGHTS[0]} * ln(1 + greatest(comment_count, 0) + greatest(answer_count, 0))
    + {WEIGHTS[1]} * ln(1 + greatest(view_count, 0)) + {WEIGHTS[2]} * ln(1 + greatest(like_count, 0))
    - ln(1 + greatest(like_count, 0)
        / ({2 * _LIKES_PER_REQUEST} + {_LIKES_PER_COMMENT} * greatest(comment_count, 0))) / 2 DESC"""


class NetworkRanking:
    """Its memory grows with the comments that it has learnt from, and never with the links between them."""

    def __init__(self, posts: pl.DataFrame, weights: Sequence[float] = WEIGHTS) -> None:
        comments, answers, views, likes = (
            posts[f"{name}_count"].cast(pl.Float64).fill_null(0).clip(0).to_numpy()
            for name in ("comment", "answer", "view", "like")
        )
        # An answer counts twice, as it draws comments that no count shows. The last column is the intercept.
        counts = np.log1p([comments + answers, views, likes]).T
        self._features = np.column_stack([counts, np.zeros(len(posts)), np.ones(len(posts))])
        # Pages of likes cost requests and hold no link, and nor does a post without comments.
        self._handicap = np.log1p(likes / (2 * _LIKES_PER_REQUEST + _LIKES_PER_COMMENT * comments)) / 2
        self._handicap[posts["comment_count"].cast(pl.Int64).eq_missing(0).to_numpy()] += 1000
        # Authors often join their own threads, which matters most in a small one.
        self._author_part = posts["author_id"].is_not_null().to_numpy() / np.sqrt(1 + comments)
        self._authors: dict[Hashable, int] = {}
        self._author_of = np.array(
            [self._authors.setdefault(author, len(self._authors)) for author in posts["author_id"]], int
        )
        self._author_threads = np.zeros(len(self._authors))
        self._threads_of: dict[Hashable, set[int]] = defaultdict(set)
        self._precision = np.diag([*[_TRUST] * len(weights), 1e-3])
        self._evidence = self._precision @ np.array([*weights, 0])
        self._learnt = 0

    def learn(self, row: int, commenters: Iterable[Hashable]) -> tuple[NDArray[np.float64], float]:
        """Take in a fetched post. Return its features, and what they should have predicted."""
        people = sorted(set(commenters) - {None}, key=str)
        features = self._features[row].copy()
        features[_AUTHOR] = self._newness(row)
        # Links grow with the square of a thread's size, so this is on the scale of the counts.
        gain = math.log1p(self._new_links(people)) / 2
        self._precision += np.outer(features, features)
        self._evidence += features * gain
        self._learnt += 1
        for person in people:
            self._threads_of[person].add(row)
            if person in self._authors:
                self._author_threads[self._authors[person]] += 1
        return features, gain

    def rounds(self, rows: Iterable[int]) -> Iterator[list[int]]:
        """Yield these rows best first, a few at a time, ranking the rest anew with what has been learnt."""
        waiting, taken = np.array(sorted(rows), int), 0
        while len(waiting):
            self._features[:, _AUTHOR] = self._newness(slice(None))
            weights = np.linalg.solve(self._precision, self._evidence)
            # Rounding keeps ties, which the order of a vectorised sum could break.
            scores = (self._features @ weights - self._handicap)[waiting].round(9)
            # The weights settle as evidence grows, so rounds can grow too, and there are few of them.
            best = np.argsort(-scores, kind="stable")[: max(1, max(taken, self._learnt) // 20)]
            yield waiting[best].tolist()
            waiting, taken = np.delete(waiting, best), taken + len(best)

    def _newness(self, rows: int | slice) -> Any:
        return self._author_part[rows] / np.sqrt(1 + self._author_threads[self._author_of[rows]])

    def _new_links(self, people: list[Hashable]) -> float:
        known = [self._threads_of[person] for person in people if person in self._threads_of]
        compared = known[:: max(1, math.ceil(len(known) / _MOST_COMPARED))]
        linked = sum(not one.isdisjoint(other) for one, other in combinations(compared, 2))
        old = linked and linked * math.comb(len(known), 2) / math.comb(len(compared), 2)
        return math.comb(len(people), 2) - old


def network_order(
    posts: pl.DataFrame,
    commenters_of: Callable[[int], Iterable[Hashable]],
    weights: Sequence[float] = WEIGHTS,
) -> Iterator[int]:
    """Yield each row number of one account's posts once, best first. Ties go to the earlier row.

    `commenters_of(row)` gives the author of each of the post's comments, as `author_id` would name them.
    Repeats and None do no harm.
    """
    ranking = NetworkRanking(posts, weights)
    for rows in ranking.rounds(range(len(posts))):
        for row in rows:
            yield row
            ranking.learn(row, commenters_of(row))
