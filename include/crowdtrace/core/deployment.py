"""The seam between one machine and several: all that changes when workers share no disk with the store.

The classes here are the interface, and also its implementation for one machine. `cluster/` overrides them,
and only `Home.deployment` imports it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from crowdtrace.core.files import temporary_lock

if TYPE_CHECKING:
    from crowdtrace.core.home import Home
    from crowdtrace.core.staging_area import StagingArea

STAGING, LEDGER = "CROWDTRACE_STAGING", "CROWDTRACE_LEDGER"
# A home has this file from its first use with workers. It holds the id by which the ledger knows the home.
MARKER_FILE = "cluster-id"

# Raises if a lock was lost, as it is when its machine is cut off and works on.
ConfirmLock = Callable[[], object]


class Database(Protocol):
    """What the ledger needs of SQLite or Postgres."""

    def execute(self, statement: str, values: Sequence[object] = (), /) -> Any: ...

    def transaction(self) -> AbstractContextManager[None]: ...

    def compact(self) -> None:
        """Leave no bytes of deleted claims."""

    def close(self) -> None: ...


class Mirror:
    """A folder's copy for other machines. Hold the folder's lock to change it. One machine keeps no copy."""

    def files(self) -> list[str]:
        return []

    def pushed_at(self) -> datetime | None:
        return None

    def pull(self) -> bool:
        """Bring in what other machines have changed, and say whether there is a copy."""
        return False

    def push(self, confirm_lock: ConfirmLock, only: Sequence[str] = ()) -> None:
        """Send all changes or, while the folder is being written, what matches `only`, in that order."""

    def pushing(self, confirm_lock: ConfirmLock, growing: Sequence[str]) -> AbstractContextManager[None]:
        """Keep sending the `growing` files during the block."""
        return nullcontext()

    def remove(self) -> None:
        """Remove the copy. The folder stays."""


class Deployment:
    has_workers = False
    # True in a task's own folder on a worker, where there is no store.
    is_worker = False

    def __init__(self, home: "Home") -> None:
        self.home = home

    @contextmanager
    def lock(self, kind: str, name: str, wait: bool = True) -> Iterator[ConfirmLock]:
        """A lock across all machines, freed if its holder dies. Without `wait`, it may raise `Timeout`."""
        with temporary_lock(self.home.folder("locks", kind) / name, wait):
            yield lambda: None

    def open_ledger(self, schema: str, open_local: Callable[[], Database]) -> Database:
        return open_local()

    @cached_property
    def staging(self) -> "StagingArea":
        # Loading Arrow's file systems takes a while.
        from crowdtrace.core.staging_area import StagingArea

        return StagingArea.at(self._staging_location())

    def mirror(self, name: str, folder: Path, private: str = ".*") -> Mirror:
        """The copy of `folder` at `name` in the staging area, without the files that match `private`."""
        return Mirror()

    def mirror_names(self, parent: str) -> list[str]:
        """The names of the copies in this folder of the staging area."""
        return []

    def is_mirrored(self, folder: Path) -> bool:
        """Whether the folder may have a copy. This does not ask the staging area."""
        return False

    def upload_settings(self) -> None:
        """Give the workers the home's settings and the user's suites."""

    def task_home(self) -> AbstractContextManager["Home"]:
        """Where a task collects or audits a batch."""
        return nullcontext(self.home)

    def _staging_location(self) -> str:
        return str(self.home.folder("staging"))
