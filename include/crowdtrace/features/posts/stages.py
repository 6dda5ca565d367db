"""The harvest and the crawl as steps. The DAGs show them as tasks; the command line runs them in turn."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from crowdtrace.core.errors import CrowdtraceError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.time import END, utc_now
from crowdtrace.features.posts.crawl import collect_crawl
from crowdtrace.features.posts.crawl_plan import plan_crawl
from crowdtrace.features.posts.harvest import collect_harvest
from crowdtrace.features.posts.harvest_plan import plan_harvest
from crowdtrace.features.posts.run import Options, Run, RunKind, sources_of
from crowdtrace.pipeline import gate
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.command_runs import command_run, is_command, taking_over

log = logging.getLogger(__name__)

# After this, the same command starts afresh, and what the killed one collected is published as it stands.
_RESUME_WITHIN = timedelta(hours=12)


def collect(batch: Batch, time_share: float = 1) -> None:
    (collect_harvest if batch.manifest.stage == "harvest" else collect_crawl)(batch, time_share)


def publish(batch: Batch) -> str:
    """Publish through the gate, and say what the batch holds."""
    state = gate.publish(batch)
    seal, manifest = batch.seal, batch.manifest
    name = f"{manifest.source} (simulated)" if manifest.simulated else manifest.source
    if seal and seal.failure:
        raise CrowdtraceError(f"Nothing could be collected for {name}. {seal.failure}.")
    return f"{name}: {seal.note if seal else ''} Batch {batch.id} is {state}."


def pass_gate(
    batches: list[Batch], failures: list[str], collector: Callable[[Batch, float], None] = collect
) -> Iterator[str]:
    """Collect, audit and publish each batch. A failure is added to `failures`, and stops no other batch."""
    for done, batch in enumerate(batches):
        try:
            if batch.seal is None:
                # They take turns, so the first must not use up a deadline that is for all of them.
                collector(batch, 1 / (len(batches) - done))
            gate.audit(batch)
            yield publish(batch)
        except StoreError:
            raise
        except CrowdtraceError as error:
            failures.append(str(error))


def run_command(home: Home, kind: RunKind, options: Options) -> Iterator[str]:
    """Run every step with no scheduler, and yield a line per batch."""
    failures: list[str] = []
    with _resumed_or_new(home, kind, options) as run:
        for plan in (plan_harvest, plan_crawl) if kind == "crawl" else (plan_harvest,):
            yield from pass_gate(plan(home, run), failures)
    if failures:
        raise CrowdtraceError("\n".join(failures))


@contextmanager
def _resumed_or_new(home: Home, kind: RunKind, options: Options) -> Iterator[Run]:
    """After a kill, the same command and settings are the same run, with what is left of its budget."""
    now = utc_now()
    for batch in Batch.unfinished(home):
        if "run" not in batch.manifest.job or not is_command(batch.manifest.run_id):
            continue
        run = Run.model_validate(batch.manifest.job["run"])
        recent = now - batch.last_active_at() < _RESUME_WITHIN and now < (run.deadline or END)
        same = recent and (run.kind, run.options) == (kind, options)
        if same and Source.model_validate(batch.manifest.job["source"]) in sources_of(home, run):
            with taking_over(home, run.id) as dead:
                if dead:
                    log.info("Resuming the run of %s UTC.", f"{run.started_at:%Y-%m-%d %H:%M}")
                    yield run
                    return
    with command_run(home) as run_id:
        yield Run(id=run_id, kind=kind, started_at=now, options=options)
