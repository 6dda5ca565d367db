"""The `network` study: how much of the co-commenter network each policy's sample holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crowdtrace.evaluation._accounts import Account, plan_accounts, read_accounts
from crowdtrace.evaluation._advice import recommend
from crowdtrace.evaluation._cohorts import Cohorts, Group
from crowdtrace.evaluation._orders import (
    DRAWS,
    HEADLINE,
    PAPER_PERCENTS,
    PERCENTS,
    commenters_of,
    policy_orders,
    random_orders,
    read_threads,
    sample_sizes,
)
from crowdtrace.evaluation._statistics import degree_distance
from crowdtrace.evaluation._study import Findings
from crowdtrace.graphs._projection import Commenters, Growth, Integers
from crowdtrace.store._sql import Connection

_INCOMPLETE = (
    "The commenter network needs a complete crawl, since a ranked sample cannot show what it missed. Crawl "
    "every post of one account, or import a Stack Exchange site. Until then, rank by `comments` for a network."
)
# A large network gets fewer random draws, so that together they take about a minute and 200 MB.
_TIES_FOR_DRAWS, _POSTS_FOR_DRAWS, _LEAST_DRAWS = 5 * 10**9, 5 * 10**6, 3
# Each degree up to 10 has a bin of its own, and every later bin is a tenth wider.
_BINS = np.unique(np.r_[0:10, 10 * 1.1 ** np.arange(200)].astype(np.int64))

plan = plan_accounts


def collect(con: Connection, findings: Findings) -> str:
    cohorts = Cohorts(findings)
    for account in read_accounts(con, findings, least_posts=2):
        if not account.complete:
            findings.missing(_INCOMPLETE, account.subject)
            continue
        threads = read_threads(con, account)
        commenters = commenters_of(account, threads)
        if commenters.sizes.max() < 2:
            findings.missing("No post has two commenters, so the network has no links.", account.subject)
            continue
        orders = policy_orders(account, threads)
        del threads
        _measure(account, commenters, orders, findings, cohorts)
    cohorts.record(("edges",))
    return " ".join(map(_describe, cohorts.to_quote())) or "Nothing could be measured."


def _measure(
    account: Account,
    commenters: Commenters,
    orders: dict[str, Integers],
    findings: Findings,
    cohorts: Cohorts,
) -> None:
    posts = account.posts.height
    affordable = min(_TIES_FOR_DRAWS // max(commenters.work, 1), _POSTS_FOR_DRAWS // posts)
    every_order = [*orders.values(), *random_orders(account, min(max(affordable, _LEAST_DRAWS), DRAWS))]
    sizes = dict(zip(PERCENTS.tolist(), sample_sizes(posts).tolist(), strict=True))
    asked = [posts, *(sizes[percent] for percent in PAPER_PERCENTS)]
    grown = commenters.grow(every_order, asked, with_degrees=len(orders) + 1)
    followed = list(zip(every_order, grown, strict=True))
    draws = {policy: [followed[number]] for number, policy in enumerate(orders)}
    draws["random"] = followed[len(orders) :]

    full = grown[0].degree_counts[posts]
    findings.add("degree_distributions", _binned(account, "full", 100, full))
    points = {}
    for policy, own in draws.items():
        distances = {}
        for percent in PAPER_PERCENTS:
            if len(counts := own[0][1].degree_counts[sizes[percent]]):
                distances[percent] = degree_distance(counts, full)
                findings.add("degree_distributions", _binned(account, policy, percent, counts))
        for point in _curves(account, own, distances):
            points[policy, point["axis"], point["sample_share"]] = {**account.key, "policy": policy, **point}
    findings.add("network_curves", points.values())
    for goal in ("nodes", "edges"):
        reached = {policy: getattr(draws[policy][0][1], goal) for policy in orders}
        findings.add("recommendations", recommend(account, goal, orders, reached))

    figures = {}
    for policy in ("likes", "comments", "network"):
        if fifth := points.get((policy, "posts", HEADLINE)):
            figures[f"nodes_by_{policy}"] = fifth["node_share"]
            figures[f"edges_by_{policy}"] = fifth["edge_share"]
            figures[f"edges_at_equal_requests_by_{policy}"] = points[policy, "requests", HEADLINE][
                "edge_share"
            ]
            if fifth["degree_distance"] is not None:
                figures[f"degree_distance_by_{policy}"] = fifth["degree_distance"]
    cohorts.add(account, figures, commenters=int(grown[0].nodes[-1]), edges=int(grown[0].edges[-1]))


def _curves(
    account: Account, draws: list[tuple[Integers, Growth]], distances: dict[int, float]
) -> Iterator[dict[str, Any]]:
    budgets = PERCENTS * account.requests.sum() // 100
    bought = [np.searchsorted(account.requests[order].cumsum(), budgets, "right") for order, _ in draws]
    for axis, taken in (("posts", [sample_sizes(account.posts.height)] * len(draws)), ("requests", bought)):
        columns: dict[str, Any] = {}
        for measure in ("node", "edge"):
            totals = [getattr(growth, f"{measure}s") for _, growth in draws]
            shares = np.array([total[size] / total[-1] for total, size in zip(totals, taken, strict=True)])
            columns[f"{measure}_share"] = shares.mean(0).tolist()
            if len(draws) > 1:
                columns[f"{measure}_sd"] = shares.std(0, ddof=1).tolist()
        for number, percent in enumerate(PERCENTS.tolist()):
            yield {
                "axis": axis,
                "sample_share": percent / 100,
                "draws": len(draws),
                "degree_distance": distances.get(percent) if axis == "posts" else None,
                **{name: values[number] for name, values in columns.items()},
            }


def _binned(account: Account, policy: str, percent: int, counts: Integers) -> Iterator[dict[str, Any]]:
    for number, nodes in enumerate(np.add.reduceat(counts, _BINS[len(counts) > _BINS]).tolist()):
        if nodes:
            degrees = {"degree_from": int(_BINS[number]), "degree_to": int(_BINS[number + 1]) - 1}
            yield {**account.key, "policy": policy, "sample_share": percent / 100, **degrees, "nodes": nodes}


def _describe(group: Group) -> str:
    policies = [
        policy for policy in ("likes", "comments", "network") if f"edges_by_{policy}" in group.figures
    ]
    held = "; ".join(
        f"by `{policy}`, {group.mean(f'nodes_by_{policy}'):.1%} and {group.quote(f'edges_by_{policy}')}"
        for policy in policies
    )
    said = (
        f"{group}: {HEADLINE:.0%} of the posts hold these shares of the commenters and their links: {held}."
    )
    if "comments" not in policies:
        return said
    leads = {
        f"at equal {axis}": group.mean(f"{metric}_by_network") - group.mean(f"{metric}_by_comments")
        for axis, metric in (("posts", "edges"), ("requests", "edges_at_equal_requests"))
    }
    gaps = " and ".join(f"{100 * lead:+.1f} points {where}" for where, lead in leads.items())
    if min(leads.values()) > 0:
        return f"{said} For links, `network` beats `comments` at that size: {gaps}."
    return f"{said} For links, `network` does not beat `comments` at that size ({gaps}), so use `comments`."
