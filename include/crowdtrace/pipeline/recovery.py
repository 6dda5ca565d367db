"""Finding the batches that dead runs left staged. A command's run holds a lock for as long as it lives."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import timedelta

from filelock import Timeout

from crowdtrace.core.errors import DamagedBatchError
from crowdtrace.core.files import temporary_lock
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Journal
from crowdtrace.pipeline.repair import repair
from crowdtrace.store.ledger import Ledger

# Between a DAG run's tasks nobody holds its batch, so only time tells that the run has died.
ABANDONED_AFTER = timedelta(hours=1)
# A batch that has not begun may be waiting for a worker, behind a long backfill.
NEVER_BEGUN_AFTER = timedelta(days=7)


def abandoned_batches(home: Home, run_id: str, stage: str | None) -> Iterator[Batch]:
    """Yield each one sealed, and locked for the caller. A run id may end in #N: each N replaces the last."""
    unfinished = Batch.unfinished(home)
    repair(home)
    for batch in unfinished:
        with ExitStack() as held, suppress(Timeout, DamagedBatchError):
            owner = batch.manifest.run_id
            if owner == run_id or stage not in (None, batch.manifest.stage):
                continue
            if owner.partition("#")[0] == run_id.partition("#")[0]:
                abandoned = True
            elif is_command(owner):
                abandoned = held.enter_context(taking_over(home, owner))
            else:
                patience = ABANDONED_AFTER if batch.has_begun() else NEVER_BEGUN_AFTER
                # A batch that was last active in the future was left under a fast clock.
                abandoned = abs(utc_now() - batch.last_active_at()) > patience
            if abandoned:
                held.enter_context(batch.working(wait=False))
                if batch.is_open() and _seal_or_discard(batch):
                    yield batch
                if batch.manifest.created_at > utc_now():
                    repair(home)


def _seal_or_discard(batch: Batch) -> bool:
    if batch.seal is None:
        if not batch.journal_file.exists():
            batch.discard()
            return False
        with Journal(batch) as journal, Ledger(batch.home) as ledger:
            journal.write_rows()
            requests = ledger.spent_by_batch(batch.id)
        batch.finish_collecting("Its run was cut off. This is what it had collected.", requests)
    return True


_COMMAND_PREFIX = "command-"


@contextmanager
def command_run(home: Home) -> Iterator[str]:
    """Yield the id of a new run, which counts as alive until the block or the process ends."""
    run_id = f"{_COMMAND_PREFIX}{utc_now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
    with _lock(home, run_id):
        yield run_id


def is_command(run_id: str) -> bool:
    return run_id.startswith(_COMMAND_PREFIX)


@contextmanager
def taking_over(home: Home, run_id: str) -> Iterator[bool]:
    """Yield whether the run is dead. If so it is ours, and alive again, for the block."""
    with ExitStack() as held:
        dead = False
        with suppress(Timeout):
            held.enter_context(_lock(home, run_id, wait=False))
            dead = True
        yield dead


def _lock(home: Home, run_id: str, wait: bool = True) -> AbstractContextManager[None]:
    return temporary_lock(home.folder("locks", "runs") / run_id, wait)
