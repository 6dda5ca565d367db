"""The `network` study: how much of the co-commenter network each policy's sample holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from crowdtrace.features.evaluation.accounts import NOTHING, Account, Cohorts, Group, read_accounts
from crowdtrace.features.evaluation.accounts_plan import plan_accounts
from crowdtrace.features.evaluation.orders import (
    DRAWS,
    HEADLINE,
    PAPER_PERCENTS,
    PERCENTS,
    affordable_sizes,
    fixed_orders,
    headline_shares,
    is_ahead,
    random_orders,
    read_threads,
    recommend,
    replay_network,
    sample_sizes,
)
from crowdtrace.features.evaluation.statistics import degree_distance
from crowdtrace.features.evaluation.study import Findings
from crowdtrace.features.posts import Commenters, Growth, Integers
from crowdtrace.store.sql import Connection

_INCOMPLETE = (
    "The commenter network needs a complete crawl, since a ranked sample cannot show what it missed. Crawl "
    "every post of an account, or import a whole Stack Exchange site. Until then, rank by `comments` for a "
    "network."
)
_NOT_ON_BLUESKY = ("answer_count", "view_count", "author_id")
_AS_ON_BLUESKY = "network_on_bluesky_fields"
# Each random draw costs time by the tie and memory by the post, so a large network gets fewer.
_TIES_FOR_DRAWS, _POSTS_FOR_DRAWS, _LEAST_DRAWS = 5 * 10**9, 5 * 10**6, 3
# Each degree up to 10 has a bin of its own, and every later bin is a tenth wider.
_BINS = np.unique(np.r_[0:10, 10 * 1.1 ** np.arange(200)].astype(np.int64))

plan = plan_accounts


@dataclass(frozen=True)
class _Draw:
    order: Integers
    growth: Growth


def collect(con: Connection, findings: Findings) -> str:
    cohorts = Cohorts(findings)
    # For each form of the `network` policy, the accounts, and whether it beats `comments` there.
    contests: dict[str, list[tuple[Account, bool]]] = {"network": [], _AS_ON_BLUESKY: []}
    for account in read_accounts(con, findings, least_posts=2):
        if not account.complete:
            findings.missing(_INCOMPLETE, account.subject)
        elif not (draws := _follow(con, account)):
            findings.missing(_why_no_links(con, account), account.subject)
        else:
            shares = {
                policy: headline_shares(account, first.order, first.growth.edges)
                for policy, (first, *_) in draws.items()
            }
            for policy in contests.keys() & shares if "comments" in shares else ():
                contests[policy].append((account, is_ahead(shares[policy], shares["comments"])))
            figures = {}
            for policy in ("likes", "comments", *contests):
                if policy in shares:
                    figures[f"edges_by_{policy}"] = shares[policy][0]
                    figures[f"edges_at_equal_requests_by_{policy}"] = shares[policy][1]
            draws.pop(_AS_ON_BLUESKY, None)
            figures |= _record(findings, account, draws)
            whole = draws["network"][0].growth
            cohorts.add(account, figures, commenters=int(whole.nodes[-1]), edges=int(whole.edges[-1]))
    cohorts.record(("edges",))
    verdicts = (_verdict(policy, outcomes) for policy, outcomes in contests.items() if outcomes)
    return "\n".join([*map(_describe, cohorts.to_quote()), *verdicts]) or NOTHING


def _why_no_links(con: Connection, account: Account) -> str:
    if account.posts["stored_comments"].sum() and read_threads(con, account).is_empty():
        return "Who commented is not observable: the comments came without their authors."
    return "No post has two commenters, so the network has no links."


def _follow(con: Connection, account: Account) -> dict[str, list[_Draw]]:
    """Grow the network in each policy's order, and in many random ones. Empty if it has no links."""
    threads, posts = read_threads(con, account), account.posts.height
    users = threads["author_id"].rank("dense").cast(pl.Int64) - 1
    commenters = Commenters(threads["position"].to_numpy(), users.to_numpy(), posts)
    if commenters.sizes.max() < 2:
        return {}
    orders = {**fixed_orders(account), "network": replay_network(account.listed, threads)}
    if any(account.listed[name].count() for name in _NOT_ON_BLUESKY):
        fewer = account.listed.with_columns(**dict.fromkeys(_NOT_ON_BLUESKY))
        orders[_AS_ON_BLUESKY] = replay_network(fewer, threads)
    del threads, users
    affordable = min(_TIES_FOR_DRAWS // max(commenters.work, 1), _POSTS_FOR_DRAWS // posts, DRAWS)
    every_order = [*orders.values(), *random_orders(account, max(affordable, _LEAST_DRAWS))]
    sizes = sample_sizes(posts)[np.isin(PERCENTS, (*PAPER_PERCENTS, 100))].tolist()
    grown = commenters.grow(every_order, sizes, with_degrees=len(orders) + 1)
    draws = [_Draw(*pair) for pair in zip(every_order, grown, strict=True)]
    return {**{name: [draws[n]] for n, name in enumerate(orders)}, "random": draws[len(orders) :]}


def _record(findings: Findings, account: Account, draws: dict[str, list[_Draw]]) -> dict[str, float]:
    """Record the curves, the degree distributions and the advice. Return the headlines among them."""
    sizes = dict(zip(PERCENTS.tolist(), sample_sizes(account.posts.height).tolist(), strict=True))
    full = draws["network"][0].growth.degree_counts[sizes[100]]
    findings.add("degree_distributions", _binned(account, "full", 100, full))
    figures = {}
    for policy, own in draws.items():
        distances = {}
        for percent in PAPER_PERCENTS:
            if len(counts := own[0].growth.degree_counts[sizes[percent]]):
                distances[percent / 100] = degree_distance(counts, full)
                findings.add("degree_distributions", _binned(account, policy, percent, counts))
        points = _curves(account, own, distances)
        findings.add("network_curves", ({**account.key, "policy": policy, **point} for point in points))
        if policy in ("likes", "comments", "network"):
            figures[f"nodes_by_{policy}"] = headline_shares(account, own[0].order, own[0].growth.nodes)[0]
            if HEADLINE in distances:
                figures[f"degree_distance_by_{policy}"] = distances[HEADLINE]
    orders = {policy: own[0].order for policy, own in draws.items()}
    for goal in ("nodes", "edges"):
        reached = {policy: getattr(own[0].growth, goal) for policy, own in draws.items()}
        findings.add("recommendations", recommend(account, goal, orders, reached))
    return figures


def _curves(account: Account, draws: list[_Draw], distances: dict[float, float]) -> Iterator[dict[str, Any]]:
    axes = {
        "posts": [sample_sizes(account.posts.height)] * len(draws),
        "requests": [affordable_sizes(account, draw.order) for draw in draws],
    }
    for axis, taken in axes.items():
        columns: dict[str, list[float]] = {}
        for measure in ("node", "edge"):
            totals = [getattr(draw.growth, f"{measure}s") for draw in draws]
            shares = np.array([total[size] / total[-1] for total, size in zip(totals, taken, strict=True)])
            columns[f"{measure}_share"] = shares.mean(0).tolist()
            if len(draws) > 1:
                columns[f"{measure}_sd"] = shares.std(0, ddof=1).tolist()
        for number, share in enumerate((PERCENTS / 100).tolist()):
            yield {
                "axis": axis,
                "sample_share": share,
                "draws": len(draws),
                "degree_distance": distances.get(share) if axis == "posts" else None,
                **{name: values[number] for name, values in columns.items()},
            }


def _binned(account: Account, policy: str, percent: int, counts: Integers) -> Iterator[dict[str, Any]]:
    for number, nodes in enumerate(np.add.reduceat(counts, _BINS[len(counts) > _BINS]).tolist()):
        if nodes:
            degrees = {"degree_from": int(_BINS[number]), "degree_to": int(_BINS[number + 1]) - 1}
            yield {**account.key, "policy": policy, "sample_share": percent / 100, **degrees, "nodes": nodes}


def _describe(group: Group) -> str:
    held = " ".join(
        f"By `{policy}`, they hold {group.quote(f'nodes_by_{policy}')} of the commenters and "
        f"{group.quote(f'edges_by_{policy}')} of the links."
        for policy in ("likes", "comments", "network")
        if f"edges_by_{policy}" in group.figures
    )
    return f"For {group}, take {HEADLINE:.0%} of the posts. {held}"


def _verdict(policy: str, outcomes: list[tuple[Account, bool]]) -> str:
    won, lost = ([account for account, ahead in outcomes if ahead == side] for side in (True, False))
    if policy == _AS_ON_BLUESKY:
        opening, advice = "With only the fields that Bluesky supplies,", "for such an account on Bluesky"
    else:
        opening = f"For links, both at {HEADLINE:.0%} of the posts and at {HEADLINE:.0%} of the requests,"
        advice = "there"
    said = [f"beats `comments` for {_named(won)}"] if won else []
    if lost:
        said.append(f"does not beat `comments` for {_named(lost)}, so use `comments` {advice}")
    return f"{opening} `network` {'. It '.join(said)}."


def _named(accounts: list[Account]) -> str:
    """Real and simulated accounts are never counted together."""
    parts = []
    for simulated in (False, True):
        names = [account.name for account in accounts if account.simulated == simulated]
        if len(names) > 3:
            names[3:] = [f"{len(names) - 3:,} more"]
        parts += [f"{name} (simulated)" if simulated else name for name in names]
    return ", ".join(parts)
