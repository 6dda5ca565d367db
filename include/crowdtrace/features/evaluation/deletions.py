"""The `deletions` study: the watch against a known truth, and whether its real verdicts still hold."""

from statistics import median

from crowdtrace.features.deletions.schedule import ROUND_SECONDS
from crowdtrace.features.evaluation.counted_share import record_share
from crowdtrace.features.evaluation.deletions_recheck import plan_rechecks, recheck
from crowdtrace.features.evaluation.deletions_trial import Trial, run_trial
from crowdtrace.features.evaluation.study import Findings, Night
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, records

TRIAL = "simulated trial"

# The trial is seeded and reads none of the user's data, so only other code can change its result.
_EARLIER_TRIAL = """
SELECT subject, metric, value, low, high, basis, m.simulated
FROM evaluation_metrics m JOIN batches USING (batch_id)
WHERE study = 'deletions' AND subject = $trial AND basis = 'simulated' AND code_version = $code
QUALIFY batch_id = max(batch_id) OVER ()
"""


def plan(con: Connection, batch: Batch, night: Night) -> None:
    batch.write_plan(con, "trial", _EARLIER_TRIAL, {"trial": TRIAL, "code": batch.manifest.code_version})
    plan_rechecks(con, batch, night)


def collect(con: Connection, findings: Findings) -> str:
    if earlier := records(con, "FROM planned_trial"):
        findings.add("evaluation_metrics", earlier)
    else:
        score_trial(run_trial(findings.batch.home.folder("tmp")), findings)
    return "\n".join([_describe_trial(findings), *recheck(con, findings)])


def score_trial(trial: Trial, findings: Findings) -> None:
    removals, verdicts = trial.removals, trial.verdicts
    found = removals.keys() & verdicts.keys()
    right_cause = sum(verdicts[post].cause == removals[post].cause for post in found)
    seen = removals.keys() & trial.shown
    for metric, hits, trials in (
        ("deletion_precision", len(found), len(verdicts)),
        ("deletion_recall", len(found & seen), len(seen)),
        ("deletion_recall_of_all", len(found), len(removals)),
        ("deletion_cause_accuracy", right_cause, len(found)),
    ):
        record_share(findings, TRIAL, metric, hits, trials, basis="simulated", simulated=True)
    if delays := [(verdicts[post].given_at - removals[post].removed_at).total_seconds() for post in found]:
        for metric, seconds in (
            ("median_delay_seconds", median(delays)),
            ("longest_delay_seconds", max(delays)),
        ):
            findings.metric(TRIAL, metric, round(seconds), basis="simulated", simulated=True)


def _describe_trial(findings: Findings) -> str:
    figures = {row["metric"]: row["value"] for row in findings.rows("evaluation_metrics")}
    if not figures["deletion_recall_of_all"]:
        return "In a simulated trial, the watch found none of the removals."
    return (
        f"In a simulated trial, {figures['deletion_precision']:.0%} of the watch's verdicts were true. "
        f"It found {figures['deletion_recall']:.0%} of the removed posts that were up during some round, and "
        f"{figures['deletion_recall_of_all']:.0%} counting those that came and went between rounds. With "
        f"every account polled every {ROUND_SECONDS / 60:g} minutes, the median delay was "
        f"{figures['median_delay_seconds'] / 60:.1f} minutes."
    )
