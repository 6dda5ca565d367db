"""Locks on work that any machine may do. The death of the holder frees them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from crowdtrace.core.errors import StoreError
from crowdtrace.core.home import Home

Confirm = Callable[[], object]


@contextmanager
def temporary_lock(file: Path, wait: bool = True) -> Iterator[None]:
    """A lock whose file goes with it. Without `wait`, a taken lock raises filelock's `Timeout`.

    Only the holder removes the file. filelock tries again if the file that it has locked was removed.
    """
    with FileLock(file, blocking=wait):
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def remove_free_locks(home: Home, *kinds: str) -> list[Path]:
    """Remove the lock files that kills have left, one at a time. Return those that are held."""
    held = []
    for file in sorted(file for kind in kinds for file in home.path.glob(f"locks/{kind}/*")):
        try:
            with temporary_lock(file, wait=False):
                pass
        except Timeout:
            held.append(file)
    return held


@contextmanager
def holding(home: Home, kind: str, name: str, wait: bool = True) -> Iterator[Confirm]:
    """Without `wait`, a taken lock raises filelock's `Timeout`.

    A machine that is cut off loses its locks while it works on. What is yielded raises if that has happened.
    """
    if home.cluster is None:
        with temporary_lock(home.folder("locks", kind) / name, wait):
            yield lambda: None
        return
    from crowdtrace.cluster.postgres import Postgres

    key = f"{kind}/{name}"
    with closing(Postgres(home.cluster)) as database:
        if not database.lock(key, wait):
            raise Timeout(key)
        try:
            yield lambda: database.execute("SELECT 1")
        finally:
            # Closing frees it too, but the server may hear of that after the next request for it.
            with suppress(StoreError):
                database.unlock(key)
