"""A command or a DAG run in a process of its own, with a fault at a chosen moment."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from crowdtrace.cli.main import main
from crowdtrace.core.home import Home
from crowdtrace.core.time import Clock
from crowdtrace.features.people.archives.index import Index
from crowdtrace.pipeline import recovery, runner
from tests.faults.dag_runs import run_tasks
from tests.faults.moments import STEPS, Moment, Watcher
from tests.forking import FORKING

_NOTE = "\x1enote "
_HUNG_AFTER_SECONDS = 900


@dataclass(frozen=True)
class Command:
    arguments: tuple

    def __call__(self, home, notes):
        sys.argv = ["crowdtrace", *map(str, self.arguments)]
        main()


def command(*arguments):
    return Command(arguments)


@dataclass(frozen=True)
class DagRun:
    dag_id: str
    params: dict = field(default_factory=dict)

    def __call__(self, home, notes):
        run_tasks(self.dag_id, self.params, notes, _note)


def much_later(home, notes):
    """What any run does first, once all that is staged is old enough to count as abandoned."""
    recovery.ABANDONED_AFTER = recovery.NEVER_BEGUN_AFTER = timedelta(seconds=-1)
    runner.recover(Home(home))


def kill(home):
    os.kill(os.getpid(), signal.SIGKILL)


@dataclass(frozen=True)
class Conditions:
    steps: dict = field(default_factory=lambda: STEPS)
    moment: Moment | None = None
    fault: Callable = kill
    # Instead of the half minute or more that a server is given.
    patience_seconds: float | None = None


class Run:
    def __init__(self, home, work, conditions=None, notes=None):
        """`notes` are those of an earlier try, which this one retries."""
        self.notes = dict(notes or {})
        self._output, theirs = FORKING.Pipe(duplex=False)
        arguments = (home.path, work, conditions or Conditions(), self.notes, theirs)
        self._process = FORKING.Process(target=_run, args=arguments)
        self._process.start()
        theirs.close()

    def wait(self):
        with self._output, open(self._output.fileno(), errors="replace", closefd=False) as output:
            lines = [line.partition(_NOTE) for line in output]
        self._process.join()
        self.exit_code = self._process.exitcode
        self.said = "".join(text for text, *_ in lines)
        self.notes.update(json.loads(note) for *_, note in lines if note)
        self.struck_at = self.notes.pop("struck at", None)
        return self

    def succeed(self):
        assert self.wait().exit_code == 0, self.said
        return self


def _note(name, value):
    os.write(1, f"{_NOTE}{json.dumps([name, value])}\n".encode())


def _run(home, work, conditions, notes, output):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    signal.alarm(_HUNG_AFTER_SECONDS)
    os.environ["CROWDTRACE_HOME"] = str(home)
    _hurry(conditions.patience_seconds)

    def strike(place):
        _note("struck at", place)
        conditions.fault(home)

    watcher = Watcher(home, conditions.steps, conditions.moment, strike)
    try:
        work(home, notes)
    finally:
        _note("used", dict(watcher.used))


def _hurry(patience_seconds):
    """Shorten the waits between tries. The pace is the ledger's, and stays."""
    # The stand-in for the Wayback Machine needs no pace of its own.
    Index.is_public = False
    Clock.sleep = lambda _, seconds: asyncio.sleep(min(seconds, 0.02))
    if patience_seconds:
        timeout = asyncio.timeout
        asyncio.timeout = lambda _: timeout(patience_seconds)
