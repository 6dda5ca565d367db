"""Which policy and budget reach a goal for one account."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdtrace._words import counted
from crowdtrace.evaluation._accounts import Account
from crowdtrace.graphs._projection import Integers

TARGETS = (0.5, 0.75, 0.9)
# A smaller saving on past posts is too likely to be chance.
_LEAST_SAVING = 0.02
# What the goal is called, the policy to use when in doubt, and the one that may displace it.
_GOALS = {
    "interactions": ("interactions", "likes", "comments"),
    "nodes": ("commenters", "comments", "network"),
    "edges": ("links between commenters", "comments", "network"),
}


@dataclass(frozen=True)
class Budget:
    posts: int
    requests: int

    def __str__(self) -> str:
        return f"{counted(self.posts, 'post')} and {counted(self.requests, 'request')}"

    def beats(self, other: "Budget") -> bool:
        return self.posts <= other.posts and self.requests < other.requests * (1 - _LEAST_SAVING)


def recommend(
    account: Account, goal: str, orders: Mapping[str, Integers], reached: Mapping[str, Integers]
) -> Iterator[dict[str, Any]]:
    """`reached[policy][n]` is how much of the goal the policy's first n posts hold."""
    words, *candidates = _GOALS[goal]
    policies = [policy for policy in candidates if policy in orders]
    for target in TARGETS if policies else ():
        budgets = {}
        for policy in policies:
            posts = int(np.searchsorted(reached[policy], target * reached[policy][-1]))
            budgets[policy] = Budget(posts, int(account.requests[orders[policy][:posts]].sum()))
        usual, rival = policies[0], policies[-1]
        chosen, reason = usual, f" `{rival}` does not beat it: that takes {budgets[rival]}."
        if budgets[rival].beats(budgets[usual]):
            chosen, reason = rival, f" It beats `{usual}`, which takes {budgets[usual]}."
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
            f"{request_share:.0%} of the cost of a complete crawl.{reason if usual != rival else ''}",
        }
