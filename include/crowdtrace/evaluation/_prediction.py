"""The `prediction` study: how well a post's metadata predicts its interactions, as in the paper's figure 1."""

from itertools import combinations

from crowdtrace.evaluation._accounts import Account, plan_accounts, read_accounts
from crowdtrace.evaluation._cohorts import LEAST_ACCOUNTS_TO_TEST, Cohorts, Group
from crowdtrace.evaluation._statistics import cohens_d, friedman, nemenyi, r_squared
from crowdtrace.evaluation._study import Findings
from crowdtrace.store._sql import Connection, scalar

_SINGLE = ("likes", "comments", "lifetime")
_METRICS = {name: f"r_squared_{name.replace(' ', '_')}" for name in (*_SINGLE, "all three")}
_CAVEAT = "Likes and comments are themselves part of the interactions, so a high R² shows no cause."
_COMMENTERS = """SELECT count(DISTINCT author_id) FROM planned_commenters
    WHERE platform = $platform AND account_id = $account_id"""

plan = plan_accounts


def collect(con: Connection, findings: Findings) -> str:
    cohorts = Cohorts(findings)
    for account in read_accounts(con, findings, least_posts=10):
        if len(account.counted) < 2:
            lack = f"The posts have counts of {account.definition}, which would merely predict themselves."
            findings.missing(lack, account.subject)
        elif account.interactions.min() == account.interactions.max():
            findings.missing(
                "All posts have as many interactions: there is nothing to predict.", account.subject
            )
        else:
            fits = _fit(account)
            rows = ({**account.key, "predictor": name, "r_squared": fit} for name, fit in fits.items())
            findings.add("prediction_fits", rows)
            counts = {"commenters": scalar(con, _COMMENTERS, account.key)} if account.complete else {}
            cohorts.add(account, {_METRICS[name]: fit for name, fit in fits.items()}, **counts)
    cohorts.record(("posts", "commenters", "comments", "likes", "comment_likes", "interactions"))
    said = [_describe(group) + _test(findings, group) for group in cohorts.to_quote()]
    return " ".join([*said, _CAVEAT]) if said else "Nothing could be measured."


def _fit(account: Account) -> dict[str, float]:
    predictors = {
        "likes": account.counts("like_count"),
        "comments": account.counts("comment_count"),
        "lifetime": account.counts("lifetime"),
    }
    fits = {name: r_squared([values], account.interactions) for name, values in predictors.items()}
    return {**fits, "all three": r_squared(list(predictors.values()), account.interactions)}


def _test(findings: Findings, group: Group) -> str:
    cohort, accounts = group.accounts[0]["cohort"], len(group.accounts)
    if accounts < LEAST_ACCOUNTS_TO_TEST:
        if cohort:
            lack = f"The tests need {LEAST_ACCOUNTS_TO_TEST} accounts of one kind, and this has {accounts}."
            findings.missing(lack, cohort)
        return ""
    fits = {name: group.figures[metric] for name, metric in _METRICS.items()}
    # All three together cannot fit worse than one, so ranking them with the others would prove nothing.
    single = {name: fits[name] for name in _SINGLE}
    rows = [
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
    fits = ", ".join(f"{group.quote(metric, '.2f')} for {name}" for name, metric in _METRICS.items())
    return f"{group}: R² is {fits}, counting {group.accounts[0]['definition']}."
