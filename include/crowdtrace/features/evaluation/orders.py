"""The order in which each policy would crawl an account, and which policy and budget reach a goal.

The orders come from the crawler's own ranking code.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.accounts import Account
from crowdtrace.features.evaluation.accounts_plan import FIXED_POLICIES
from crowdtrace.features.posts import ASSUMED_REQUESTS_PER_COMMENT, Integers, network_order
from crowdtrace.platforms.registry import CONNECTORS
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


TARGETS = (0.5, 0.75, 0.9)
# A smaller saving on past posts is too likely to be chance.
LEAST_SAVING = 0.02
# What the goal is called, the policy to use when in doubt, and any that may displace it.
_GOALS = {
    "interactions": ("interactions", "likes", "comments"),
    "comments": ("comments", "comments"),
    "nodes": ("commenters", "comments", "network"),
    "edges": ("links between commenters", "comments", "network"),
}


@dataclass(frozen=True)
class Budget:
    posts: int
    requests: int
    fewest_requests: int

    def __str__(self) -> str:
        return f"{counted(self.requests, 'request')} for {counted(self.posts, 'post')}"


def is_ahead(shares: tuple[float, float], other: tuple[float, float]) -> bool:
    """Of two `headline_shares`. A policy could lead at equal posts merely by taking dearer ones."""
    return shares[0] > other[0] and shares[1] > other[1]


def _hidden_cost(account: Account) -> tuple[float, str]:
    """The requests for the likes on comments that each advertised comment brings, and how that is known."""
    if account.complete:
        return 0, ""
    if account.requests_per_comment is not None:
        return account.requests_per_comment, "are taken to cost as in the threads read so far"
    if account.platform in CONNECTORS:
        rate = ASSUMED_REQUESTS_PER_COMMENT
        return rate, f"are assumed to cost {rate} requests a comment"
    return 0, "would cost a request more for each comment that has any"


def _budget(account: Account, rows: Integers, rate: float) -> Budget:
    fewest = int(account.requests[rows].sum())
    return Budget(len(rows), fewest + math.ceil(rate * account.comments[rows].sum()), fewest)


def recommend(
    account: Account, goal: str, orders: Mapping[str, Integers], reached: Mapping[str, Integers]
) -> Iterator[dict[str, Any]]:
    """`reached[policy][n]` is how much of the goal the policy's first n posts hold."""
    words, *candidates = _GOALS[goal]
    policies = [policy for policy in candidates if policy in orders]
    if not policies:
        return
    usual, rival = policies[0], policies[-1]
    ahead = is_ahead(*(headline_shares(account, orders[name], reached[name]) for name in (rival, usual)))
    rate, known = _hidden_cost(account)
    whole = _budget(account, orders[usual], rate)
    roughly = "" if account.complete else "about " if rate else "at least "
    caveat = f" No count shows the likes on comments, which {known}." if known else ""
    for target in TARGETS:
        budgets = {}
        for policy in policies:
            posts = int(np.searchsorted(reached[policy], target * reached[policy][-1]))
            budgets[policy] = _budget(account, orders[policy][:posts], rate)
        if usual == rival:
            chosen, reason = usual, ""
        elif budgets[rival].requests >= budgets[usual].requests * (1 - LEAST_SAVING):
            chosen, reason = usual, f" `{rival}` does not beat it clearly: that takes {budgets[rival]}."
        elif ahead:
            chosen, reason = rival, f" It beats `{usual}`, which takes {budgets[usual]}."
        else:
            chosen = usual
            reason = (
                f" `{rival}` takes {budgets[rival]}, but does not beat it both at {HEADLINE:.0%} of the "
                "posts and at that share of the requests."
            )
        budget = budgets[chosen]
        request_share = budget.requests / whole.requests
        yield {
            **account.key,
            "goal": goal,
            "target": target,
            "policy": chosen,
            "posts": budget.posts,
            "post_share": budget.posts / account.posts.height,
            "requests": budget.requests,
            "fewest_requests": budget.fewest_requests,
            "request_share": request_share,
            "advice": f"For {target:.0%} of the {words}, rank by `{chosen}` and allow {roughly}{budget}, "
            f"{request_share:.0%} of the cost of a complete crawl.{reason}{caveat}",
        }
