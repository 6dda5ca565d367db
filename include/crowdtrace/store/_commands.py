"""Runs started from the command line. Each holds a lock while it lives, so that a killed one shows."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from crowdtrace._home import Home
from crowdtrace._time import utc_now

_PREFIX = "command-"


@contextmanager
def command_run(home: Home) -> Iterator[str]:
    """Yield the id of a new run, which counts as alive until the block or the process ends."""
    run_id = f"{_PREFIX}{utc_now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
    with _lock(home, run_id):
        yield run_id


def is_command(run_id: str) -> bool:
    return run_id.startswith(_PREFIX)


@contextmanager
def taking_over(home: Home, run_id: str) -> Iterator[bool]:
    """Yield whether the run is dead. If so it is ours, and alive again, for the block."""
    try:
        held = _lock(home, run_id).acquire(blocking=False)
    except Timeout:
        yield False
        return
    with held:
        yield True


def _lock(home: Home, run_id: str) -> FileLock:
    return FileLock(home.folder("locks", "runs") / run_id)
