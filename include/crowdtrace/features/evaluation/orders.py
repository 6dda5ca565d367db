"""The order in which each policy would crawl an account, from the crawler's own ranking code."""

import zlib
from collections.abc import Iterator

import numpy as np
import polars as pl

from crowdtrace.features.evaluation.accounts import Account
from crowdtrace.features.evaluation.accounts_plan import FIXED_POLICIES
from crowdtrace.features.posts.network_policy import network_order
from crowdtrace.features.posts.projection import Integers
from crowdtrace.store.sql import Connection

DRAWS = 100
PERCENTS: Integers = np.array([1, 2, 3, 4, *range(5, 101, 5)])
# The sample sizes of Erlandsson et al. (doi:10.3390/e19120686), and the one that they quote.
PAPER_PERCENTS = (1, 10, 20, 30, 60, 90)
HEADLINE = 0.2


def sample_sizes(posts: int) -> Integers:
    """Rounded up in integers, since 0.55 * 100 is a little over 55."""
    return -(-PERCENTS * posts // 100)


def affordable_sizes(account: Account, order: Integers) -> Integers:
    """How many whole posts each share of a complete crawl's requests pays for."""
    budgets = PERCENTS * account.requests.sum() // 100
    return np.asarray(np.searchsorted(account.requests[order].cumsum(), budgets, "right"))


def headline_shares(account: Account, order: Integers, reached: Integers) -> tuple[float, float]:
    """What a fifth of the posts holds, and a fifth of the requests. The first n posts hold `reached[n]`."""
    point = PERCENTS / 100 == HEADLINE
    posts, requests = (
        reached[sizes[point].item()] / reached[-1]
        for sizes in (sample_sizes(len(order)), affordable_sizes(account, order))
    )
    return float(posts), float(requests)


def read_threads(con: Connection, account: Account) -> pl.DataFrame:
    """For a complete crawl, each post's `position` with the `author_id` of each commenter, in that order."""
    query = f"SELECT position, author_id FROM planned_commenters WHERE number = {account.number}"
    threads: pl.DataFrame = con.sql(query).pl()
    return threads


def unranked(account: Account) -> dict[str, str]:
    """The policies that have nothing to rank by, and what they lack."""
    lacking = {name: f"count of {name}" for name in ("likes", "comments") if name not in account.counted}
    return lacking if account.has_dates else {**lacking, "lifetime": "date", "chronological": "date"}


def fixed_orders(account: Account) -> dict[str, Integers]:
    usable = [policy for policy in FIXED_POLICIES if policy not in unranked(account)]
    return {policy: np.argsort(account.counts(f"by_{policy}")) for policy in usable}


def replay_network(listed: pl.DataFrame, threads: pl.DataFrame) -> Integers:
    """`network` learns from the comments that it fetches, so it can be replayed only where all are known."""
    starts = np.searchsorted(threads["position"].to_numpy(), np.arange(listed.height + 1)).tolist()
    authors = threads["author_id"]
    replayed = network_order(listed, lambda row: authors[starts[row] : starts[row + 1]].to_list())
    return np.fromiter(replayed, np.int64)


def random_orders(account: Account, draws: int = DRAWS) -> Iterator[Integers]:
    generator = np.random.default_rng(zlib.crc32(account.subject.encode()))
    return (generator.permutation(account.posts.height) for _ in range(draws))
