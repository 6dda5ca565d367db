"""Averaging over the accounts whose figures rest on the same basis and definition."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from crowdtrace.features.evaluation.accounts import LEAST_POSTS_IN_COHORT, Account
from crowdtrace.features.evaluation.statistics import describe, mean_interval
from crowdtrace.features.evaluation.study import Findings

# Fewer give no test worth quoting.
LEAST_ACCOUNTS_TO_TEST = 5
NOTHING = "Nothing could be measured."
_TOO_SMALL = f"Averages and tests count only accounts with {LEAST_POSTS_IN_COHORT} posts or more."
_REPEATS = "Most posts have the id and the time of another account's. Averages and tests count both accounts."


@dataclass
class Group:
    # Their rows of `evaluated_accounts`.
    accounts: list[dict[str, Any]] = field(default_factory=list)
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def mean(self, metric: str) -> float:
        return fmean(self.figures[metric])

    def quote(self, metric: str, form: str = ".1%") -> str:
        values = self.figures[metric]
        return f"{fmean(values):{form}}" + (f" (SD {stdev(values):{form}})" if len(values) > 1 else "")

    def __str__(self) -> str:
        first = self.accounts[0]
        platforms = " and ".join(sorted({account["platform"] for account in self.accounts}))
        who = first["name"] if len(self.accounts) == 1 else f"{len(self.accounts):,} accounts on {platforms}"
        kind = first["cohort"] or first["basis"] + ", simulated" * first["simulated"]
        return f"{who} ({kind})"


class Cohorts:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.groups: dict[str, Group] = defaultdict(Group)
        self._small: list[Group] = []

    def add(self, account: Account, figures: Mapping[str, float], **counts: int) -> None:
        """Record an account with its headline figures, and any counts that only this study knows."""
        row = {**account.describe(), **counts}
        self._findings.add("evaluated_accounts", [row])
        for doubt in account.doubts():
            self._findings.missing(doubt, account.subject)
        if account.cohort is None:
            self._small.append(Group())
            self._findings.missing(_TOO_SMALL, account.subject)
        elif account.repeats:
            self._findings.missing(_REPEATS, account.subject)
        group = self.groups[account.cohort] if account.cohort else self._small[-1]
        group.accounts.append(row)
        for metric, value in figures.items():
            group.figures[metric].append(value)
            self._findings.metric(
                account.subject, metric, value, basis=account.basis, simulated=account.simulated
            )

    def record(self, described: Iterable[str] = ()) -> None:
        """Record each cohort's means, and the descriptive statistics of these counts."""
        for name, group in self.groups.items():
            labels = {label: group.accounts[0][label] for label in ("basis", "simulated")}
            for metric, values in group.figures.items():
                self._findings.metric(name, metric, fmean(values), interval=mean_interval(values), **labels)
            for measure in described:
                if counts := [row[measure] for row in group.accounts if row.get(measure) is not None]:
                    row = {"cohort": name, "measure": measure, **describe(counts)}
                    self._findings.add("descriptive_statistics", [row])

    def to_quote(self) -> list[Group]:
        """The cohorts or, failing any, the largest of the accounts that are too small for one."""
        small = sorted(self._small, key=lambda group: -group.accounts[0]["posts"])
        names = sorted(self.groups, key=lambda name: (self.groups[name].accounts[0]["simulated"], name))
        return [self.groups[name] for name in names] or small[:3]
