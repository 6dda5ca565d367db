import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crowdtrace.core.errors import StoreError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import audit, publish
from crowdtrace.store.connection import reading, writing
from tests.support import configure, post_row, query, stage

HOLD = "import duckdb, sys; con = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


def test_a_stray_process_is_named_and_the_batch_stays_staged(home):
    home = configure(home, store_wait_seconds=1)
    batch = stage(home, posts=[post_row(1)])
    audit(batch)
    query(home, "FROM posts")
    command = [sys.executable, "-c", HOLD, home.store_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stray:
        stray.stdout.readline()
        with pytest.raises(StoreError, match=rf"PID {stray.pid}\b"):
            publish(batch)
    assert [staged.id for staged in Batch.unfinished(home)] == [batch.id]
    publish(batch)
    assert query(home, "SELECT post_id FROM posts") == [("1",)]


def test_readers_and_writers_in_many_threads_lose_nothing(home):
    def work(number):
        with writing(home) as con:
            con.execute("INSERT INTO dropped_records SELECT 'b', 'r', count(*) FROM dropped_records")
        with reading(home) as con:
            return con.execute("SELECT count(*) FROM dropped_records").fetchone()[0]

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(work, range(12))) == 12
    assert query(home, "SELECT records FROM dropped_records ORDER BY 1") == [(n,) for n in range(12)]


def test_a_failed_transaction_leaves_nothing(home):
    def fail():
        with writing(home) as con:
            con.execute("INSERT INTO dropped_records VALUES ('b', 'r', 1)")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert query(home, "FROM dropped_records") == []


def test_a_file_that_is_no_store_gets_a_message_and_is_left_alone(home):
    home.store_file.write_text("my notes")
    with pytest.raises(StoreError, match="Cannot open the store"):
        query(home, "FROM posts")
    assert home.store_file.read_text() == "my notes"
