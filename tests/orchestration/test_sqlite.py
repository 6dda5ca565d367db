import sqlite3
from contextlib import closing

import pytest

from crowdtrace.orchestration.sqlite import CONNECT_ARGS


def test_a_savepoint_takes_the_write_lock_before_it_reads(tmp_path):
    file = tmp_path / "airflow.db"
    with (
        closing(sqlite3.connect(file, **CONNECT_ARGS)) as api,
        closing(sqlite3.connect(file, 0)) as scheduler,
    ):
        api.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs (id)")
        cursor = api.cursor()
        cursor.execute("SAVEPOINT run").execute("SELECT * FROM runs").fetchall()
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            scheduler.execute("INSERT INTO runs VALUES (1)")
        cursor.execute("INSERT INTO runs VALUES (2)").execute("RELEASE run")
        api.commit()
        assert scheduler.execute("SELECT id FROM runs").fetchall() == [(2,)]
