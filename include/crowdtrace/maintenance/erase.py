"""Erasing a person. Each step can be repeated, so running it again finishes one that was cut off."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from crowdtrace.core.damaged import remove_damaged
from crowdtrace.core.errors import DamagedBatchError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.features.people.archives.readings import forget_readings
from crowdtrace.features.posts.shared_pages import clear_all
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.erased import clean_batch
from crowdtrace.pipeline.recovery import ABANDONED_AFTER
from crowdtrace.pipeline.repair import withdraw_damaged
from crowdtrace.privacy.erasing.caches import tell_workers
from crowdtrace.privacy.erasing.file import rewrite
from crowdtrace.privacy.erasing.images import remove_images
from crowdtrace.privacy.erasing.recognise import Recogniser
from crowdtrace.search.index import refresh_index
from crowdtrace.store.connection import exclusively, reading
from crowdtrace.store.copies import changing_copies, own_copies
from crowdtrace.store.erasure_register import BY_NAME, Erasure, Person, Register
from crowdtrace.store.ledger import Ledger

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    # From the store, by table.
    removed: Counter[str] = field(default_factory=Counter)
    batches: int = 0
    copies: int = 0
    images: int = 0
    damaged: int = 0
    # What keeps it from being finished, in whole sentences.
    left: list[str] = field(default_factory=list)


def erase(home: Home, person: Person) -> Outcome:
    """This also finishes every other erasure that was cut off."""
    with FileLock(home.folder("locks") / "erasing"):
        register = Register(home)
        # From here on, publishing leaves them out.
        register.add(person)
        tell_workers(home)
        unfinished = [erasure for erasure in register.erasures if not erasure.finished_at]
        recogniser, outcome = Recogniser(register), Outcome()
        # Once the store is clean, nothing may be left to tell which id a handle stood for.
        _forget_claims(home, {person.platform: person.ids})
        _clean_databases(home, recogniser, outcome)
        refresh_index(home)
        _clean_batches(home, recogniser, max(erasure.erased_at for erasure in unfinished), outcome)
        _forget_claims(home, recogniser.names.owners)
        outcome.images = remove_images(home, forget_all=True)
        _clear_caches(home, unfinished, outcome)
        # Nobody can tell whom a damaged file names.
        withdraw_damaged(home)
        outcome.damaged = remove_damaged(home)
        for erasure in () if outcome.left else unfinished:
            with register.changing(erasure):
                erasure.finished_at = utc_now()
    return outcome


def _forget_claims(home: Home, owners: Mapping[str, Iterable[str]]) -> None:
    with Ledger(home) as ledger:
        for platform, ids in owners.items():
            for account_id in ids:
                ledger.forget_claims(f"crawl {platform} {account_id} ")


def _clean_databases(home: Home, recogniser: Recogniser, outcome: Outcome) -> None:
    with changing_copies(home):
        # This makes the store if there is none, and waits for a program that holds it.
        with reading(home):
            pass
        with exclusively(home), show_progress(lambda: "Writing the store anew."):
            outcome.removed = rewrite(home.store_file, recogniser)
            shutil.rmtree(f"{home.store_file}.tmp", ignore_errors=True)
        for copy in own_copies(home):
            try:
                with show_progress(lambda: "Writing the backups and snapshots anew."):
                    rewrite(copy, recogniser)
                outcome.copies += 1
            except StoreError as error:
                outcome.left.append(f"{error}\n    Close what has it open or, if it is damaged, delete it.")


def _clean_batches(home: Home, recogniser: Recogniser, erased_at: datetime, outcome: Outcome) -> None:
    waiting, give_up_at = Batch.staged(home), time.monotonic() + home.settings.store_wait_seconds
    with show_progress(lambda: f"Cleaning staged batches, and waiting for runs: {len(waiting):,} to go."):
        while True:
            for batch in list(waiting):
                with suppress(Timeout):
                    outcome.batches += _clean_batch(batch, recogniser, erased_at)
                    waiting.remove(batch)
            if not waiting or time.monotonic() >= give_up_at:
                break
            time.sleep(0.5)
    outcome.left += [f"A run is still working on batch {batch.id}." for batch in waiting]


def _clean_batch(batch: Batch, recogniser: Recogniser, erased_at: datetime) -> bool:
    """Raises `Timeout` for a batch that has to be waited for."""
    if not (batch.path / "manifest.json").exists():
        _clear_unplanned(batch)
        return False
    try:
        with batch.working(wait=False):
            return batch.path.exists() and clean_batch(batch, recogniser)
    except DamagedBatchError:
        return False
    except Timeout:
        # There is always a newer round of the watch. Like any batch, it is cleaned when it is published.
        if batch.manifest.created_at < erased_at:
            raise
        return False


def _clear_unplanned(batch: Batch) -> None:
    """A batch that is being planned holds no lock, so only time tells that its run was killed."""
    with suppress(FileNotFoundError):
        if written := [file.stat().st_mtime for file in batch.path.rglob("*") if file.is_file()]:
            if utc_now() - datetime.fromtimestamp(max(written), UTC) < ABANDONED_AFTER:
                raise Timeout(str(batch.path))
            batch.discard()


def _clear_caches(home: Home, unfinished: list[Erasure], outcome: Outcome) -> None:
    clear_all(home)
    # Reading archives again can take hours, so it is spared where they seem not to name the person.
    named = any(erasure.platform == BY_NAME for erasure in unfinished) or outcome.removed["captures"]
    if named and (busy := forget_readings(home)):
        outcome.left.append(f"A run is still reading {counted(busy, 'archive')}.")
