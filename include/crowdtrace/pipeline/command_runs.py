"""Runs started from the command line. Each holds a lock while it lives, so that a killed one shows."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from filelock import Timeout

from crowdtrace.core.home import Home
from crowdtrace.core.locks import temporary_lock
from crowdtrace.core.time import utc_now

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
    with ExitStack() as held:
        try:
            held.enter_context(_lock(home, run_id, wait=False))
        except Timeout:
            dead = False
        else:
            dead = True
        yield dead


def _lock(home: Home, run_id: str, wait: bool = True) -> AbstractContextManager[None]:
    return temporary_lock(home.folder("locks", "runs") / run_id, wait)
