"""The evaluation as steps. The DAG shows them as tasks; the command line runs them in turn."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from importlib import import_module
from typing import cast

from crowdtrace.core.errors import CrowdtraceError, InputError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.progress import show_progress
from crowdtrace.core.time import utc_now
from crowdtrace.features.evaluation.registry import STUDIES
from crowdtrace.features.evaluation.regressions import find_regressions
from crowdtrace.features.evaluation.study import Findings, Night, Study
from crowdtrace.pipeline import gate
from crowdtrace.pipeline.audit import check_thresholds
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.command_runs import command_run
from crowdtrace.pipeline.recovery import recover
from crowdtrace.store.connection import reading
from crowdtrace.store.ledger import Ledger

log = logging.getLogger(__name__)


def night_of(day: date | None) -> Night:
    today = utc_now().date()
    if day and day > today:
        raise InputError(f"The night of {day} has not come. Give a UTC day up to {today}.")
    return Night(day or today, dated=day is not None)


def plan(home: Home, run_id: str, study: str, night: Night) -> Batch:
    check_thresholds(home)
    recover(home, run_id, only_stage="evaluate")
    parameters = {"night": night.day.isoformat(), "dated": night.dated}
    manifest = {"source": study, "run_id": run_id, "parameters": parameters, "historical": night.dated}
    module = _study(study)
    with Batch.planning(home, "evaluate", **manifest) as batch, reading(home) as con:
        module.plan(con, batch, night)
    return batch


def plan_each(home: Home, run_id: str, studies: Sequence[str], night: Night) -> tuple[list[Batch], list[str]]:
    """A batch for each of the studies, or of all, and why any other could not be planned."""
    batches, failures = [], list[str]()
    check_thresholds(home)
    for study in dict.fromkeys(studies or STUDIES):
        with _by_itself(study, failures):
            batches.append(plan(home, run_id, study, night))
    return batches, failures


def collect(batch: Batch) -> None:
    study = batch.manifest.source
    with batch.working(), show_progress(lambda: f"Evaluating {study}"):
        if batch.seal is None:
            findings = Findings(batch)
            with batch.connect() as con:
                note = _study(study).collect(con, findings)
                findings.stage(con, note)
            with Ledger(batch.home) as ledger:
                batch.finish_collecting(note, ledger.spent_by_batch(batch.id))


def publish(batch: Batch) -> str:
    """Publish through the gate, and say what the study found and what it lacked."""
    gate.publish(batch)
    # The copies of the store's posts and comments are large, and would pile up night after night.
    batch.forget_checksums()
    for file in (batch.path / "plan").iterdir():
        file.unlink()
    with batch.connect() as con:
        gaps = con.execute(
            "SELECT missing, list(subject ORDER BY subject) FROM evaluation_gaps GROUP BY ALL ORDER BY ALL"
        ).fetchall()
    note = batch.seal.note if batch.seal else ""
    lines = [
        f"{batch.manifest.source}, night of {Night.of(batch).day}:",
        *note.split("\n"),
        *_regressed(batch),
    ]
    return "\n  ".join([*lines, *(f"Missing{_naming(subjects)}: {missing}" for missing, subjects in gaps)])


def run_evaluation(home: Home, studies: Sequence[str] = (), day: date | None = None) -> Iterator[str]:
    """Run the studies, or all of them, with no scheduler, and yield what each found."""
    night, failures = night_of(day), list[str]()
    check_thresholds(home)
    with command_run(home) as run_id:
        for study in dict.fromkeys(studies or STUDIES):
            with _by_itself(study, failures):
                batch = plan(home, run_id, study, night)
                collect(batch)
                gate.audit(batch)
                yield publish(batch)
    if home.settings.alerts:
        # Loading Apprise takes a while.
        from crowdtrace.alerts.send import send_alerts

        for problem in send_alerts(home).problems:
            log.warning("%s", problem)
    if failures:
        raise CrowdtraceError("\n".join(failures))


@contextmanager
def _by_itself(study: str, failures: list[str]) -> Iterator[None]:
    """Whatever goes wrong in one study, the others still run."""
    try:
        yield
    except StoreError:
        raise
    except Exception as error:
        log.debug("The %s study failed.", study, exc_info=True)
        cause = str(error) if isinstance(error, CrowdtraceError) else repr(error)
        failures.append(f"The {study} study failed. {cause}")


def _regressed(batch: Batch) -> list[str]:
    with reading(batch.home) as con:
        return [
            f"Regressed for {found.subject}. {found.describe()}"
            for found in find_regressions(con, batch.home.settings.evaluation)
            if (found.study, found.night) == (batch.manifest.source, Night.of(batch).day)
        ]


def _study(name: str) -> Study:
    return cast(Study, import_module(STUDIES[name]))


def _naming(subjects: list[str]) -> str:
    more = f" and {len(subjects) - 3:,} more" if len(subjects) > 3 else ""
    return "" if subjects == ["all"] else f" for {'; '.join(subjects[:3])}{more}"
