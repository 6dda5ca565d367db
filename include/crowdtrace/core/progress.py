"""Progress as occasional log lines, which read the same in a terminal and in a task's log."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def show_progress(describe: Callable[[], str], every_seconds: float = 3) -> Iterator[None]:
    """Log `describe()` for as long as the block runs, less often as time goes on."""
    finished = threading.Event()

    def report() -> None:
        pause = every_seconds
        while not finished.wait(pause):
            log.info("%s", describe())
            pause = min(pause * 1.2, 60)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()
