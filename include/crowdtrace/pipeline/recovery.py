"""Bringing in what dead runs left staged. It makes no requests, and passes the gate like any batch."""

import logging
from contextlib import ExitStack, suppress
from datetime import timedelta

from filelock import Timeout

from crowdtrace.core.errors import BatchHeldError, DamagedBatchError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Batch, Stage
from crowdtrace.pipeline.command_runs import is_command, taking_over
from crowdtrace.pipeline.gate import audit, publish
from crowdtrace.pipeline.journal import Journal
from crowdtrace.pipeline.repair import repair
from crowdtrace.store.ledger import Ledger

log = logging.getLogger(__name__)

# Between a DAG run's tasks nobody holds its batch, so only time tells that the run has died.
ABANDONED_AFTER = timedelta(hours=1)
# One that has not begun may be waiting for a worker, behind a long backfill.
NEVER_BEGUN_AFTER = timedelta(days=7)


def recover(home: Home, current_run_id: str = "", only_stage: Stage | None = None) -> None:
    """A run id may end in #N, where each N replaces the tries before it."""
    unfinished = Batch.unfinished(home)
    repair(home)
    for batch in unfinished:
        with ExitStack() as held, suppress(Timeout, DamagedBatchError):
            run_id = batch.manifest.run_id
            if run_id == current_run_id or only_stage not in (None, batch.manifest.stage):
                continue
            if run_id.partition("#")[0] == current_run_id.partition("#")[0]:
                abandoned = True
            elif is_command(run_id):
                abandoned = held.enter_context(taking_over(home, run_id))
            else:
                patience = ABANDONED_AFTER if batch.has_begun() else NEVER_BEGUN_AFTER
                # A batch that was last active in the future was left under a fast clock.
                abandoned = abs(utc_now() - batch.last_active_at()) > patience
            if abandoned:
                held.enter_context(batch.working(wait=False))
                _finish(batch)
                if batch.manifest.created_at > utc_now():
                    repair(home)


def _finish(batch: Batch) -> None:
    if not batch.is_open():
        return
    if batch.seal is None:
        if not batch.journal_file.exists():
            batch.discard()
            return
        with Journal(batch) as journal, Ledger(batch.home) as ledger:
            journal.write_rows()
            requests = ledger.spent_by_batch(batch.id)
        batch.finish_collecting("Its run was cut off. This is what it had collected.", requests)
    try:
        audit(batch)
        publish(batch)
        log.info("Published batch %s, which an earlier run left staged.", batch.id)
    except BatchHeldError as held:
        log.warning("%s", held)
