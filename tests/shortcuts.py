"""Setting-up that the tests' own process does once, and not thousands of times.

Commands and tasks run in other processes, and take none of these shortcuts.
"""

import shutil
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import count

from crowdtrace.core.home import Home
from crowdtrace.pipeline import batch, journal, runner
from crowdtrace.store import connection
from crowdtrace.store.sql import connect, limit_memory, literal
from tests import support


def copy_new_stores(patch, folder):
    """A new store is a copy of one that the migrations made."""
    with connection.reading(template := Home(folder)):
        pass
    patch.setattr(connection, "_create", lambda file: shutil.copyfile(template.store_file, file))


class Engines:
    """Starting DuckDB takes 20 ms, and attaching a database to a running one a fraction of that."""

    def __init__(self, folder):
        self._folder, self._idle, self._numbers = folder, [], count()

    def attach(self, database, options=""):
        try:
            engine = self._idle.pop()
        except IndexError:
            engine = connect()
            engine.execute(f"SET temp_directory = {literal(self._folder / str(next(self._numbers)))}")
        engine.execute(f"ATTACH {literal(database)} AS crowdtrace {options}")
        return self._using(engine)

    @contextmanager
    def _using(self, engine):
        try:
            with engine.cursor() as con:
                yield con.execute("USE crowdtrace; SET enable_progress_bar = false")
        except BaseException:
            engine.close()
            raise
        engine.execute("DETACH crowdtrace; RESET preserve_insertion_order")
        self._idle.append(engine)


def reuse_engines(patch, folder):
    """For batches' scratch databases, for plans, and for the tests' own queries."""
    engines, may_reuse = Engines(folder), ContextVar("may_reuse", default=False)

    @contextmanager
    def scratch(home):
        with engines.attach(":memory:") as con:
            limit_memory(con, home)
            yield con

    def connect_to_store(file, *, read_only):
        return (
            engines.attach(file, "(READ_ONLY)")
            if read_only and may_reuse.get()
            else connect(file, read_only=read_only)
        )

    def reusing(function):
        @wraps(function)
        def run(*arguments):
            token = may_reuse.set(True)
            try:
                return function(*arguments)
            finally:
                may_reuse.reset(token)

        return run

    for module in (batch, journal):
        patch.setattr(module, "scratch", scratch)
    patch.setattr(connection, "connect", connect_to_store)
    patch.setattr(runner, "plan", reusing(runner.plan))
    patch.setattr(support, "_read", reusing(support._read))


def remember_configurations(patch):
    """Great Expectations serialises an expectation some 80 times as it runs it, always to the same."""
    from great_expectations.expectations.expectation import Expectation

    serialise, latest = Expectation.configuration.fget, [(None, None)]

    def configuration(expectation):
        owner, found = latest[0]
        if owner is not expectation:
            latest[0] = (expectation, found := serialise(expectation))
        return found

    patch.setattr(Expectation, "configuration", property(configuration))


def wait_less_for_streams(patch):
    """A server on loopback sends its backlog at once."""
    from crowdtrace.platforms.bluesky import streams

    patch.setattr(streams, "SILENCE_SECONDS", 0.3)
    patch.setattr(streams, "LINGER_SECONDS", 0.05)
    patch.setattr(streams.Jetstream, "_LONGEST_SEARCH_HOURS", 1)
