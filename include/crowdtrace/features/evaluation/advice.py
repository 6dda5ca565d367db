"""Which policy and budget reach a goal for one account."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.accounts import Account
from crowdtrace.features.evaluation.orders import HEADLINE, headline_shares
from crowdtrace.features.posts.estimate import ASSUMED_REQUESTS_PER_COMMENT
from crowdtrace.features.posts.projection import Integers
from crowdtrace.platforms.registry import CONNECTORS

TARGETS = (0.5, 0.75, 0.9)
# A smaller saving on past posts is too likely to be chance.
_LEAST_SAVING = 0.02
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
        elif budgets[rival].requests >= budgets[usual].requests * (1 - _LEAST_SAVING):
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
