"""Which accounts to poll, within a budget. It knows only what the watch itself has observed."""

import numpy as np
from numpy.typing import NDArray

from crowdtrace.core.settings import PollOrder

Floats = NDArray[np.float64]

ROUND_SECONDS = 300
# Rates are learned from this much of the past.
MEMORY_DAYS = 14
# No account is polled less than this fraction as often as under round-robin.
FLOOR = 0.2
# An account is polled this many times less often while a stream is known to bring its events.
SLOWER_WITH_A_STREAM = 5
# Polling in proportion to the square root of the risk minimises the mean delay. A little steeper also serves
# the median, and short-lived posts.
_STEEPNESS = 0.75


def risks(posts: Floats, days: Floats, lost: Floats, exposed: Floats) -> Floats:
    """Expected deletions per day: `posts` were made in `days`, and `lost` of `exposed` posts were deleted.

    Both rates are Bayesian means. An account's deletion rate starts at that of all accounts together, with
    the weight of one deletion.
    """
    pooled = (lost.sum() + 1) / (exposed.sum() + 50)
    risk: Floats = (posts + 0.5) / (days + 1 / 24) * (lost + 1) / (exposed + 1 / pooled)
    return risk


def intervals(order: PollOrder, risk: Floats, costs: Floats, requests_per_hour: float) -> Floats:
    """The seconds between polls at which the accounts together spend the budget."""
    often = np.ones(len(risk))
    if order == "risk" and risk.any():
        weights = risk**_STEEPNESS
        often = FLOOR + (1 - FLOOR) * weights / weights.mean()
    seconds: Floats = 3600 * (often @ costs) / max(requests_per_hour, 0.01) / often
    return seconds


def choose(
    waited: Floats, interval: Floats, costs: Floats, requests: float, slower: Floats | float = 1
) -> NDArray[np.intp]:
    """The accounts to poll now, the most overdue first. One that was polled in this round's time waits.

    Each account is polled `slower` by its factor, and the requests that this saves are not spent.
    """
    if len(costs):
        requests *= (costs / interval / slower).sum() / (costs / interval).sum()
    queue = np.argsort(-waited / interval / slower, kind="stable")
    queue = queue[(waited >= ROUND_SECONDS * (slower - 0.5))[queue]]
    # Rounding to the nearest poll spends the budget on average, however small a round's part of it is.
    return queue[np.cumsum(costs[queue]) - costs[queue] / 2 <= requests]
