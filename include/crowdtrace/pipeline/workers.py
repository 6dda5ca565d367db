"""Handing batches to workers that share no disk with the store."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.privacy.erasing.caches import tell_workers
from crowdtrace.store.ledger import Ledger


def hand_out(home: Home, batch_ids: Iterable[str]) -> list[str]:
    """Let workers have these batches and today's settings and suites, and return the batches' ids."""
    planned = list(batch_ids)
    if home.deployment.has_workers:
        # Opening the ledger refuses any home but the one with the store.
        with Ledger(home):
            home.deployment.upload_settings()
            tell_workers(home)
        for batch_id in planned:
            Batch(home, batch_id).share()
    return planned


@contextmanager
def checkout(machine: Home, batch_id: str) -> Iterator[Batch | None]:
    """The batch to collect or audit. A worker gets a locked copy, or None once the batch is decided."""
    with machine.deployment.task_home() as home:
        batch = Batch(home, batch_id)
        if not home.deployment.is_worker:
            yield batch
            return
        with batch.working():
            yield batch if batch.path.exists() else None
