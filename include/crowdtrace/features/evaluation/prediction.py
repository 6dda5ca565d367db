"""The `prediction` study: how well a post's metadata predicts its interactions (the paper's figure 1)."""

from itertools import combinations
from typing import Any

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
from crowdtrace.features.evaluation.statistics import cohens_d, friedman, nemenyi, r_squared
from crowdtrace.features.evaluation.study import Findings
from crowdtrace.store.sql import Connection

_PREDICTORS = ("likes", "comments", "lifetime")
_METRICS = {name: f"r_squared_{name.replace(' ', '_')}" for name in (*_PREDICTORS, "all three")}
_CAVEAT = "Likes and comments are themselves part of the interactions, so a high R² shows no cause."
_COMMENTERS = "SELECT number, count(DISTINCT author_id) FROM planned_commenters GROUP BY number"

plan = plan_accounts


def collect(con: Connection, findings: Findings) -> str:
    cohorts, commenters = Cohorts(findings), dict(con.execute(_COMMENTERS).fetchall())
    for account in read_accounts(con, findings, least_posts=10):
        if len(account.counted) < 2:
            lack = (
                f"The posts have counts of {account.counted[0]} only, which would merely predict themselves."
            )
            findings.missing(lack, account.subject)
        elif account.interactions.min() == account.interactions.max():
            lack = "All posts have as many interactions, so there is nothing to predict."
            findings.missing(lack, account.subject)
        else:
            if not account.has_dates:
                lack = "No post has a date, so lifetime is left out, and so are the tests."
                findings.missing(lack, account.subject)
            fits = _fit(account)
            rows = ({**account.key, "predictor": name, "r_squared": fit} for name, fit in fits.items())
            findings.add("prediction_fits", rows)
            if not account.complete:
                # It is 1 by definition, so it is no finding to follow or to test.
                fits.pop("all three", None)
            counts = {"commenters": commenters.get(account.number, 0)} if account.complete else {}
            cohorts.add(account, {_METRICS[name]: fit for name, fit in fits.items()}, **counts)
    cohorts.record(("posts", "commenters", "comments", "likes", "comment_likes", "interactions"))
    said = [_describe(group) + _test(findings, group) for group in cohorts.to_quote()]
    return "\n".join([*said, _CAVEAT]) if said else NOTHING


def _fit(account: Account) -> dict[str, float]:
    models = {name: [name] for name in ("likes", "comments")}
    if account.has_dates:
        models |= {"lifetime": ["lifetime"], "all three": list(_PREDICTORS)}
    columns = {
        "likes": account.counts("like_count"),
        "comments": account.counts("comment_count"),
        "lifetime": account.posts["lifetime"].fill_null(strategy="mean").to_numpy(),
    }
    return {
        model: r_squared([columns[name] for name in predictors], account.interactions)
        for model, predictors in models.items()
    }


def _test(findings: Findings, group: Group) -> str:
    cohort, accounts = group.accounts[0]["cohort"], len(group.accounts)
    if cohort is None or _METRICS["lifetime"] not in group.figures:
        return ""
    if accounts < LEAST_ACCOUNTS_TO_TEST:
        lack = f"The tests need {LEAST_ACCOUNTS_TO_TEST} accounts of one kind, and this has {accounts}."
        findings.missing(lack, cohort)
        return ""
    fits = {name: group.figures[metric] for name, metric in _METRICS.items() if metric in group.figures}
    # All three together cannot fit worse than one, so ranking them with the others would prove nothing.
    single = {name: fits[name] for name in _PREDICTORS}
    rows: list[dict[str, Any]] = [
        {"test": "nemenyi", "compared": f"{one} vs {other}", "statistic": difference, "p_value": p}
        for one, other, difference, p in nemenyi(single)
    ]
    for one, other in combinations(fits, 2):
        if (d := cohens_d(fits[one], fits[other])) is not None:
            rows.append({"test": "cohens_d", "compared": f"{one} vs {other}", "statistic": d})
    said = ""
    if result := friedman(single):
        chi_squared, p = result
        test = {"test": "friedman", "compared": " vs ".join(single), "degrees_of_freedom": len(single) - 1}
        rows.append({**test, "statistic": chi_squared, "p_value": p})
        said = f" Friedman's test gives χ² = {chi_squared:.2f}, p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}."
    shared = {"cohort": cohort, "measure": "r_squared", "accounts": accounts}
    findings.add("statistical_tests", ({**shared, **row} for row in rows))
    return said


def _describe(group: Group) -> str:
    fitted = {name: metric for name, metric in _METRICS.items() if metric in group.figures}
    fits = ", ".join(f"{group.quote(metric, '.2f')} for {name}" for name, metric in fitted.items())
    said = f"For {group}, R² is {fits}, counting {group.accounts[0]['definition']}."
    if "lifetime" in fitted and group.accounts[0]["basis"] == ADVERTISED:
        return f"{said} On that count, all three together give 1 by definition."
    return said
