"""The `coverage` study: the share of interactions that each policy's sample holds, for its size and cost."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from crowdtrace.features.evaluation.accounts import (
    ADVERTISED,
    LEAST_ACCOUNTS_TO_TEST,
    NOTHING,
    Account,
    Cohorts,
    Group,
    read_accounts,
)
from crowdtrace.features.evaluation.accounts_plan import plan_accounts
from crowdtrace.features.evaluation.orders import (
    HEADLINE,
    PERCENTS,
    fixed_orders,
    random_orders,
    read_threads,
    recommend,
    replay_network,
    sample_sizes,
    unranked,
)
from crowdtrace.features.evaluation.statistics import cohens_d
from crowdtrace.features.evaluation.study import Findings
from crowdtrace.features.posts import Integers
from crowdtrace.store.sql import Connection

BIAS = (
    "A ranked sample is biased against quiet posts. Do not use it to study typical posts, spam or outliers, "
    "or to estimate totals."
)
# What the paper reports for a fifth of the posts, ranked by likes.
_PAPER_SHARE = 0.75
_AXES = ("posts", "requests")

plan = plan_accounts


def collect(con: Connection, findings: Findings) -> str:
    cohorts = Cohorts(findings)
    curves: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for account in read_accounts(con, findings, least_posts=2):
        orders = fixed_orders(account)
        if account.complete:
            orders["network"] = replay_network(account.listed, read_threads(con, account))
        points = _curves(account, orders)
        findings.add("coverage_curves", points)
        _advise(findings, account, orders)
        cohorts.add(account, _headlines(account, points))
        if account.cohort:
            curves[account.cohort].append(points)
        for lacking in unranked(account).values():
            lack = f"No post has a {lacking}, so ranking by it is left out. Import a file that has it."
            findings.missing(lack, account.subject)
    cohorts.record()
    for cohort, parts in curves.items():
        if len(parts) >= LEAST_ACCOUNTS_TO_TEST:
            _compare_policies(findings, cohort, pl.concat(parts))
    said = list(map(_describe, cohorts.to_quote()))
    return "\n".join([*said, BIAS]) if said else NOTHING


def _advise(findings: Findings, account: Account, orders: dict[str, Integers]) -> None:
    goals = {"interactions": account.interactions}
    # Without a complete crawl, nothing nearer to the commenter network can be measured.
    if not account.complete and account.comments.any():
        goals["comments"] = account.comments
    for goal, gains in goals.items():
        reached = {policy: np.r_[0, gains[order].cumsum()] for policy, order in orders.items()}
        findings.add("recommendations", recommend(account, goal, orders, reached))


def _curves(account: Account, orders: dict[str, Integers]) -> pl.DataFrame:
    interactions, requests = account.interactions, account.requests
    quiet = interactions <= np.median(interactions)
    gains = np.stack([np.ones(len(requests)), requests, interactions, quiet], axis=1)
    totals, sizes = gains.sum(0), sample_sizes(len(requests))
    budgets = PERCENTS * totals[1] / 100

    def follow(order: Integers) -> np.ndarray:
        """Each gain, by axis and sample. A budget buys a part of the first post that it cannot pay for."""
        sums = np.zeros((len(order) + 1, 4))
        gains.take(order, 0).cumsum(0, out=sums[1:])
        paid = np.searchsorted(sums[:, 1], budgets, "right") - 1
        step = sums[np.minimum(paid + 1, len(order))] - sums[paid]
        part = (budgets - sums[paid, 1]) / np.maximum(step[:, 1], 1)
        return np.stack([sums[sizes], sums[paid] + part[:, None] * step])

    # Against cost, the best takes the most interactions per request first.
    by_size, by_value = (
        np.argsort(-gain, kind="stable") for gain in (interactions, interactions / np.maximum(requests, 1))
    )
    followed = {policy: follow(order)[None] for policy, order in orders.items()}
    followed["random"] = np.stack([follow(order) for order in random_orders(account)])
    followed["best_possible"] = np.stack([follow(by_size)[0], follow(by_value)[1]])[None]
    means = np.stack([draws.mean(0) for draws in followed.values()]).reshape(-1, 4)
    spreads = [
        (draws[..., 2].std(0, ddof=1) / totals[2]).ravel()
        if len(draws) > 1
        else np.full(2 * len(sizes), np.nan)
        for draws in followed.values()
    ]
    return pl.DataFrame(
        {
            **account.key,
            "policy": _each(followed, 2 * len(sizes)),
            "axis": _each(_AXES, len(sizes)) * len(followed),
            "sample_share": np.tile(PERCENTS / 100, 2 * len(followed)),
            "posts": means[:, 0],
            "requests": means[:, 1],
            "interaction_share": means[:, 2] / totals[2],
            "interaction_sd": np.concatenate(spreads),
            "quiet_share": means[:, 3] / totals[3],
            "draws": np.repeat([len(draws) for draws in followed.values()], 2 * len(sizes)),
        },
        nan_to_null=True,
    )


def _each(names: Iterable[str], times: int) -> list[str]:
    return [name for name in names for _ in range(times)]


def _headlines(account: Account, points: pl.DataFrame) -> dict[str, float]:
    fifth = {row["policy"]: row for row in points.filter(axis="posts", sample_share=HEADLINE).to_dicts()}
    figures = {"interactions_by_best_possible": fifth["best_possible"]["interaction_share"]}
    for policy in account.counted:
        figures[f"interactions_by_{policy}"] = fifth[policy]["interaction_share"]
    # What the paper's method costs and misses. Without likes, comments stand in for them.
    policy = account.counted[0]
    figures[f"requests_by_{policy}"] = fifth[policy]["requests"] / account.requests.sum()
    figures[f"quiet_posts_by_{policy}"] = fifth[policy]["quiet_share"]
    return figures


def _compare_policies(findings: Findings, cohort: str, points: pl.DataFrame) -> None:
    shares = points.filter(pl.col("sample_share") < 1).group_by("policy", "axis", "sample_share")
    samples = {tuple(key): values for *key, values in shares.agg("interaction_share").iter_rows()}
    for (policy, axis, share), values in samples.items():
        by_likes = samples.get(("likes", axis, share))
        if by_likes and policy != "likes" and (d := cohens_d(by_likes, values)) is not None:
            test = {"test": "cohens_d", "measure": "interaction_share", "compared": f"likes vs {policy}"}
            point = {"axis": axis, "sample_share": share, "statistic": d, "accounts": len(values)}
            findings.add("statistical_tests", [{"cohort": cohort, **test, **point}])


def _describe(group: Group) -> str:
    policy = "likes" if "interactions_by_likes" in group.figures else "comments"
    shares = group.figures[f"interactions_by_{policy}"]
    reaching = sum(share >= _PAPER_SHARE for share in shares)
    reached = "is reached" if reaching else "is not reached"
    if len(shares) > 1:
        reached = f"is reached by {reaching:,} of the {len(shares):,} accounts"
    unseen = " That leaves out the requests for likes on comments." * (
        group.accounts[0]["basis"] == ADVERTISED
    )
    return (
        f"For {group}, the {HEADLINE:.0%} of posts with the most {policy} hold "
        f"{group.quote(f'interactions_by_{policy}')} of the interactions, counting "
        f"{group.accounts[0]['definition']}, for {group.mean(f'requests_by_{policy}'):.1%} of the requests."
        f"{unseen} The posts include {group.mean(f'quiet_posts_by_{policy}'):.1%} of the quiet posts, "
        "those with at most the median of interactions. "
        f"The best possible choice holds {group.mean('interactions_by_best_possible'):.1%}. "
        f"The paper's {_PAPER_SHARE:.0%} {reached}."
    )
