"""A share that was counted in a sample, with its confidence interval."""

from scipy.stats import binomtest

from crowdtrace.features.evaluation.study import Findings


def record_share(
    findings: Findings, subject: str, metric: str, hits: int, trials: int, *, basis: str, simulated: bool
) -> None:
    """Wilson's interval stays honest at 0 and 100%. A share of nothing is left out."""
    if trials:
        interval = binomtest(hits, trials).proportion_ci(method="wilson")
        findings.metric(subject, metric, hits / trials, basis=basis, simulated=simulated, interval=interval)
