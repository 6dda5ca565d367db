"""The gate: the audit and publish steps of every stage, and an operator's say over held batches."""

import logging
from typing import Literal

from crowdtrace.core.errors import BatchHeldError, CrowdtraceError, InputError
from crowdtrace.pipeline.audit import describe, run_checks
from crowdtrace.pipeline.batch import Audit, Batch
from crowdtrace.pipeline.checks import CHECKS
from crowdtrace.pipeline.publish import Decision, State, record
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import scalar

log = logging.getLogger(__name__)


def audit(batch: Batch) -> Audit:
    """Check a collected batch against today's thresholds, and keep the report with it."""
    with batch.working():
        if batch.seal is None:
            described = f"Batch {batch.id} of {batch.manifest.source}"
            raise CrowdtraceError(f"{described} was not collected to the end, so it cannot be audited.")
        report = run_checks(batch)
        batch.record_audit(report)
    for result in report.results:
        if not result.passed and result.severity == "warning":
            log.warning("Warning: %s", describe(result))
    return report


def publish(batch: Batch) -> State:
    """Publish an audited batch. One that failed a blocking check is recorded as held, and raises."""
    with batch.working():
        was_audited = batch.was_audited()
        # A report that is damaged reads as none.
        report = batch.audit or (audit(batch) if was_audited else None)
        state = _settle(batch, Decision("held" if report and report.blockers else "published"))
    if report and state == "held":
        raise held_error(batch, report)
    return state


def held_error(batch: Batch, report: Audit) -> BatchHeldError:
    failures = "".join(f"\n  - {describe(result)}" for result in report.blockers)
    return BatchHeldError(
        f"Batch {batch.id} of {batch.manifest.source} is held, and none of it was published:{failures}\n"
        f"See the Quality page, or `crowdtrace batches show {batch.id}`. You can change the threshold and "
        "audit the batch again, release it, or reject it."
    )


def decide(batch: Batch, state: Literal["released", "rejected"], by: str, reason: str) -> None:
    """Publish a held batch in spite of its audit, or give it up for good."""
    if not reason.strip():
        raise InputError("Give a reason. It is kept with the batch.")
    with batch.working():
        with reading(batch.home) as con:
            current = scalar(con, "SELECT state FROM batches WHERE batch_id = ?", [batch.id])
        if current == "held":
            report = batch.audit or audit(batch)
            for result in report.blockers if state == "released" else ():
                if CHECKS[result.check_name].essential:
                    raise InputError(
                        f"Batch {batch.id} would damage the store. Reject it. {describe(result)}."
                    )
            current = _settle(batch, Decision(state, by, reason.strip()))
            if current == state:
                return
    raise InputError(f"Only a held batch can be {state}, and {batch.id} is {current or 'not in the store'}.")


def _settle(batch: Batch, decision: Decision) -> State:
    state = record(batch, decision)
    # A worker may yet be asked to audit a held batch again.
    if state != "held":
        batch.stop_sharing()
    return state
