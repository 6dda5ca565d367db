"""Setting-up that the tests' own process does once, and not thousands of times.

Commands and tasks run in other processes, and take neither shortcut.
"""

import shutil
from contextlib import contextmanager
from itertools import count

from crowdtrace.core.home import Home
from crowdtrace.pipeline import batch, journal
from crowdtrace.store import connection
from crowdtrace.store.sql import connect, limit_memory, literal


def copy_new_stores(patch, folder):
    """A new store is a copy of one that the migrations made."""
    with connection.reading(template := Home(folder)):
        pass
    patch.setattr(connection, "_create", lambda file: shutil.copyfile(template.store_file, file))


def reuse_scratch_databases(patch, folder):
    """A batch's scratch database is a new one, in a DuckDB that is already running."""
    idle, numbers = [], count()

    @contextmanager
    def scratch(home):
        try:
            engine = idle.pop()
        except IndexError:
            engine = connect()
            engine.execute(f"SET temp_directory = {literal(folder / str(next(numbers)))}")
        with engine.cursor() as con:
            con.execute("ATTACH ':memory:' AS scratch; USE scratch; SET enable_progress_bar = false")
            limit_memory(con, home)
            yield con
        engine.execute("DETACH scratch; RESET preserve_insertion_order")
        idle.append(engine)

    for module in (batch, journal):
        patch.setattr(module, "scratch", scratch)
