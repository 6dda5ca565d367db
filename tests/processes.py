"""Commands in processes of their own, which a test can kill or run side by side."""

import os
import pkgutil
import signal
from contextlib import suppress
from itertools import count

import psutil

from crowdtrace.core.home import Home
from crowdtrace.features.posts import CrawlOptions, HarvestOptions, harvest_or_crawl
from crowdtrace.store.ledger import Allowance
from tests.forking import FORKING

_TURNS = "turns.txt"


def start(home, kind, die_after=None, **options):
    """`die_after` is (dotted name, n): the process kills itself when that function's nth call returns."""
    process = FORKING.Process(target=_run, args=(home.path, kind, die_after, options), daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(600)
    return process.exitcode


def kill_all(process):
    """As when its machine loses power."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        parent.suspend()
        for member in (*parent.children(recursive=True), parent):
            with suppress(psutil.NoSuchProcess):
                member.kill()


def turns_taken(home):
    """The moments at which these processes were allowed to send a request."""
    return sorted(map(float, (home.path / _TURNS).read_text().split()))


def _note_turns(file):
    original = Allowance.admit

    def admit(self, host, now, interval_seconds):
        if not (wait := original(self, host, now, interval_seconds)):
            with file.open("a") as turns:
                turns.write(f"{now}\n")
        return wait

    Allowance.admit = admit


def _run(path, kind, die_after, options):
    _note_turns(path / _TURNS)
    if die_after:
        die_after_call(*die_after)
    list(harvest_or_crawl(Home(path), {"harvest": HarvestOptions, "crawl": CrawlOptions}[kind](**options)))


def die_after_call(dotted_name, fatal_call):
    owner_name, _, name = dotted_name.rpartition(".")
    owner, calls = pkgutil.resolve_name(owner_name), count(1)
    original = getattr(owner, name)

    def fatal(*arguments, **keywords):
        result = original(*arguments, **keywords)
        if next(calls) == fatal_call:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)
