"""Which policy and budget reach a goal for one account."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdtrace._words import counted
from crowdtrace.evaluation._accounts import Account
from crowdtrace.evaluation._orders import HEADLINE, headline_shares
from crowdtrace.graphs._projection import Integers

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

    def __str__(self) -> str:
        return f"{counted(self.requests, 'request')} for {counted(self.posts, 'post')}"


def is_ahead(shares: tuple[float, float], other: tuple[float, float]) -> bool:
    """Of two `headline_shares`. A policy could lead at equal posts merely by taking dearer ones."""
    return shares[0] > other[0] and shares[1] > other[1]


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
    for target in TARGETS:
        budgets = {}
        for policy in policies:
            posts = int(np.searchsorted(reached[policy], target * reached[policy][-1]))
            budgets[policy] = Budget(posts, int(account.requests[orders[policy][:posts]].sum()))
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
        request_share = budget.requests / account.requests.sum()
        yield {
            **account.key,
            "goal": goal,
            "target": target,
            "policy": chosen,
            "posts": budget.posts,
            "post_share": budget.posts / account.posts.height,
            "requests": budget.requests,
            "request_share": request_share,
            "advice": f"For {target:.0%} of the {words}, rank by `{chosen}` and allow at least {budget}, "
            f"{request_share:.0%} of the cost of a complete crawl.{reason}",
        }
