"""Short connections to the store: many readers or one writer, across threads and processes."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import duckdb
from filelock import FileLock, ReadWriteLock, Timeout

from crowdtrace._errors import StoreError
from crowdtrace._files import write_atomically
from crowdtrace._home import Home
from crowdtrace.store._schema import FORMAT_VERSION, migrate, stored_version
from crowdtrace.store._sql import Connection, connect, limit_memory

log = logging.getLogger(__name__)


@contextmanager
def reading(home: Home, wait_seconds: float | None = None) -> Iterator[Connection]:
    """Open the store read-only, creating or migrating it first if need be."""
    if home.store_file.exists():
        with _open(home, wait_seconds, read_only=True) as con:
            if stored_version(con) == FORMAT_VERSION:
                yield con
                return
    with writing(home, wait_seconds):
        pass
    with _open(home, wait_seconds, read_only=True) as con:
        yield con


@contextmanager
def writing(home: Home, wait_seconds: float | None = None) -> Iterator[Connection]:
    """Open the store for one transaction, which commits if the block succeeds."""
    with _open(home, wait_seconds, read_only=False) as con:
        migrate(con)
        con.begin()
        yield con
        con.commit()


@contextmanager
def _open(home: Home, wait_seconds: float | None, *, read_only: bool) -> Iterator[Connection]:
    wait_seconds = home.settings.store_wait_seconds if wait_seconds is None else wait_seconds
    give_up_at = time.monotonic() + wait_seconds
    locks = home.folder("locks")
    with ExitStack() as held:
        try:
            # Everyone queues at the gate, or a stream of readers would starve a writer.
            with FileLock(locks / "store-gate", timeout=wait_seconds, poll_interval=0.01):
                lock = ReadWriteLock(locks / "store", wait_seconds, is_singleton=False)
                held.callback(lock.close)
                held.enter_context(lock.read_lock() if read_only else lock.write_lock())
        except Timeout as error:
            raise StoreError(
                f"Another Crowdtrace step kept the store busy for {wait_seconds:g} seconds. Try again."
            ) from error
        if not home.store_file.exists():
            # DuckDB cannot open a file that was killed before its header was written.
            with write_atomically(home.store_file) as draft:
                connect(draft).close()
        con = held.enter_context(_connect_patiently(home, give_up_at, read_only=read_only))
        limit_memory(con, home)
        yield con


def _connect_patiently(home: Home, give_up_at: float, *, read_only: bool) -> Connection:
    """Wait out a program that opened the file without our lock, such as a notebook or an SQL client."""
    warned = False
    while True:
        try:
            return connect(home.store_file, read_only=read_only)
        except duckdb.Error as error:
            _, conflict, holder = str(error).partition("Conflicting lock is held in ")
            if not conflict:
                raise StoreError(f"Cannot open the store: {error}") from error
            problem = f"The store is held by {holder.split('. ')[0]}. Close that program"
            if time.monotonic() >= give_up_at:
                raise StoreError(f"{problem}, and run again. Collected batches stay staged.") from error
            if not warned:
                log.warning("%s; waiting for it.", problem)
                warned = True
            time.sleep(0.5)
