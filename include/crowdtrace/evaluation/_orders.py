"""The order in which each policy would crawl an account, from the crawler's own ranking code."""

import zlib
from collections.abc import Iterator

import numpy as np
import polars as pl

from crowdtrace.evaluation._accounts import FIXED_POLICIES, Account
from crowdtrace.graphs._projection import Commenters, Integers
from crowdtrace.posts._network_policy import network_order
from crowdtrace.store._sql import Connection

DRAWS = 100
PERCENTS = np.array([1, 2, 3, 4, *range(5, 101, 5)])
# The sample sizes of Erlandsson et al. (doi:10.3390/e19120686), and the one that they quote.
PAPER_PERCENTS = (1, 10, 20, 30, 60, 90)
HEADLINE = 0.2


def sample_sizes(posts: int) -> Integers:
    """Rounded up in integers, since 0.55 * 100 is a little over 55."""
    return -(-PERCENTS * posts // 100)


def read_threads(con: Connection, account: Account) -> pl.DataFrame:
    """The `position` of each post of a complete crawl, with the `author_id` and number of each commenter."""
    query = """SELECT DISTINCT position, author_id FROM planned_commenters
        WHERE platform = $platform AND account_id = $account_id"""
    threads = con.execute(query, account.key).pl().sort("position", "author_id")
    return threads.with_columns(user=pl.col("author_id").rank("dense").cast(pl.Int64) - 1)


def commenters_of(account: Account, threads: pl.DataFrame) -> Commenters:
    return Commenters(threads["position"].to_numpy(), threads["user"].to_numpy(), account.posts.height)


def policy_orders(account: Account, threads: pl.DataFrame | None) -> dict[str, Integers]:
    """`network` learns from the comments that it fetches, so it can be replayed only where all are known."""
    uncounted = {"likes", "comments"}.difference(account.counted)
    orders: dict[str, Integers] = {
        policy: np.argsort(account.counts(f"by_{policy}"))
        for policy in FIXED_POLICIES
        if policy not in uncounted
    }
    if threads is not None:
        starts = np.searchsorted(threads["position"].to_numpy(), np.arange(account.posts.height + 1)).tolist()
        authors = threads["author_id"]
        # What only the crawl tells is kept from the policy.
        listed = account.posts.drop("^by_.*$", "stored_comments", "^comment_like.*$", "position")
        replayed = network_order(listed, lambda row: authors[starts[row] : starts[row + 1]].to_list())
        orders["network"] = np.fromiter(replayed, np.int64)
    return orders


def random_orders(account: Account, draws: int = DRAWS) -> Iterator[Integers]:
    generator = np.random.default_rng(zlib.crc32(account.subject.encode()))
    return (generator.permutation(account.posts.height) for _ in range(draws))
