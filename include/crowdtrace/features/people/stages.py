"""Extraction as steps. The DAG shows them as tasks; the command line runs them in turn."""

from collections.abc import Iterator

from crowdtrace.core.errors import CrowdtraceError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.people.archives.collect_files import collect_files
from crowdtrace.features.people.archives.collect_index import collect_index
from crowdtrace.features.people.archives.job import Job, Options, Run
from crowdtrace.features.people.archives.plan import Plan, plan_extraction
from crowdtrace.features.people.archives.replacing import take_over
from crowdtrace.features.people.archives.summary import summarise
from crowdtrace.features.people.collections import OTHER_SETTINGS
from crowdtrace.pipeline import gate
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.command_runs import command_run


def collect(batch: Batch) -> None:
    job = Job.of(batch)
    with batch.working():
        if batch.seal is None:
            (collect_index if job.collection.cdx else collect_files)(batch, job)


def publish(batch: Batch) -> str:
    """Publish through the gate, and say what the batch holds. A file that could not be read raises after."""
    state = gate.publish(batch)
    manifest, seal = batch.manifest, batch.seal
    assert seal
    if state == "rejected":
        raise CrowdtraceError(f"Batch {batch.id} is rejected, by an operator or because {OTHER_SETTINGS}.")
    name = f"{manifest.source} (simulated)" if manifest.simulated else manifest.source
    said = f"{name}: {seal.note} Batch {batch.id} is {state}."
    with batch.connect() as con:
        unread = con.execute(
            "SELECT location, problem FROM archive_files WHERE problem IS NOT NULL"
        ).fetchall()
    if unread:
        causes = "".join(f"\nCould not read all of {location}: {problem}." for location, problem in unread)
        raise CrowdtraceError(f"{said}{causes}\nThe next run tries again.")
    return said


def conclude(home: Home, plan: Plan) -> Iterator[str]:
    """End a run: replace what is to be replaced, and say what each collection holds."""
    for name, successor in plan.successors.items():
        if problem := take_over(home, name, successor, plan.locations[name]):
            plan.problems.append(problem)
            del plan.locations[name]
    yield from summarise(home, plan)


def run_command(home: Home, options: Options) -> Iterator[str]:
    """Run every step with no scheduler, and yield a line per batch and per collection."""
    with command_run(home) as run_id:
        plan = plan_extraction(home, Run(id=run_id, started_at=utc_now(), options=options))
        for batch_id in plan.batch_ids:
            batch = Batch(home, batch_id)
            try:
                collect(batch)
                gate.audit(batch)
                yield publish(batch)
            except StoreError:
                raise
            except CrowdtraceError as error:
                plan.problems.append(str(error))
        yield from conclude(home, plan)
    if plan.problems:
        raise CrowdtraceError("\n".join(plan.problems))
