import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crowdtrace.core.errors import CrowdtraceError, InputError, StoreError
from crowdtrace.maintenance.backups import back_up, take_snapshot
from crowdtrace.maintenance.steps import run_maintenance
from crowdtrace.store import copies
from crowdtrace.store.connection import writing
from crowdtrace.store.copies import log_of, own_copies
from crowdtrace.store.sql import connect, scalar
from tests.maintenance.stores import add_posts, backups, contents
from tests.support import cli, configure, query

pytestmark = pytest.mark.slow

COMMIT_AND_DIE = """import duckdb, os, sys
con = duckdb.connect(sys.argv[1])
con.execute("INSERT INTO posts (post_id) VALUES ('only in the log')")
os._exit(0)"""


def test_a_snapshot_is_whole_and_in_the_format_of_duckdb_1_5(home, tmp_path):
    add_posts(home, 1, 2)
    subprocess.run([sys.executable, "-c", COMMIT_AND_DIE, home.store_file], check=True)
    assert log_of(home.store_file).exists()
    file = tmp_path / "it's [mine] 数据.duckdb"
    assert str(file) in cli(home, "snapshot", file).stdout
    assert contents(file) == contents(home.store_file)
    assert len(contents(file)["main.posts"]) == 3
    with connect(file, read_only=True) as con:
        assert (
            scalar(con, "SELECT tags['storage_version'] FROM duckdb_databases() WHERE path != ''")
            == "v1.5.0+"
        )


def test_a_snapshot_replaces_an_earlier_one_and_nothing_else(home, tmp_path):
    add_posts(home, 1)
    file, notes = tmp_path / "study.duckdb", tmp_path / "notes.csv"
    take_snapshot(home, file)
    subprocess.run([sys.executable, "-c", COMMIT_AND_DIE, file], check=True)
    take_snapshot(home, file)
    assert contents(file) == contents(home.store_file)
    notes.write_text("batch_id\nmine\n")
    for wrong in (notes, home.store_file, home.folder("backups") / "a.duckdb", tmp_path / "no" / "a.duckdb"):
        with pytest.raises(InputError):
            take_snapshot(home, wrong)
    assert notes.read_text() == "batch_id\nmine\n"


def test_a_snapshot_holds_no_half_of_a_transaction(home):
    def write():
        for _ in range(6):
            with writing(home) as con:
                con.execute("INSERT INTO posts (post_id) FROM range(5000)")
                con.execute("INSERT INTO likes (post_id) FROM range(5000)")

    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(write)
        for _ in range(2):
            take_snapshot(home)
            with connect(*own_copies(home), read_only=True) as con:
                assert scalar(con, "SELECT count(*) FROM posts") == scalar(con, "SELECT count(*) FROM likes")
        written.result()


def dated_backups(home, *days):
    list(back_up(home))
    [made] = backups(home)
    for day in days:
        shutil.copyfile(made, made.with_name(f"nightly-202001{day}-000000.duckdb"))


def test_the_last_backup_of_each_of_the_last_days_is_kept(home):
    add_posts(home, 1)
    dated_backups(home, "01-080000", "02-080000", "03-080000", "03-090000")
    mine = shutil.copyfile(backups(home)[0], home.path / "backups" / "mine.duckdb")
    (home.folder("backups", ".crowdtrace-draft-killed") / "draft.duckdb").touch()
    add_posts(home, 2)
    list(back_up(home))
    other, *earlier, newest = backups(home)
    assert [file.name[8:19] for file in earlier] == ["20200102-08", "20200103-09"]
    assert other == mine
    assert contents(newest) == contents(home.store_file)


def test_a_store_that_was_emptied_does_not_cost_its_backups(home):
    add_posts(home, 1)
    dated_backups(home, "01-080000")
    home.store_file.unlink()
    said = list(back_up(configure(home, maintenance={"backups": 1})))
    assert len(backups(home)) == 3
    assert "the store lacks 1 of its batches" in said[1]


def test_a_damaged_store_is_not_backed_up_and_nothing_expires(home):
    add_posts(home, 1)
    dated_backups(home, "01-080000")
    before = backups(home)
    with writing(home) as con:
        con.execute("UPDATE batches SET decided_at = '2020-01-01'")
        con.execute("INSERT INTO comments (text) SELECT md5(range::VARCHAR) FROM range(100000)")
    with connect(home.store_file, read_only=True) as con:
        block = scalar(
            con, "SELECT max(block_id) FROM pragma_storage_info('comments') WHERE column_name = 'text'"
        )
    with home.store_file.open("r+b") as file:
        file.seek(3 * 4096 + block * 2**18 + 100)
        file.write(b"rot")
    home = configure(home, maintenance={"backups": 1}, retention={"text_days": 1})
    with pytest.raises(CrowdtraceError, match=r"Cannot copy the database.*checksum"):
        list(run_maintenance(home))
    assert backups(home) == before
    assert query(home, "SELECT text FROM posts") == [("word1",)]


def test_a_copy_that_reads_back_otherwise_is_refused(home, monkeypatch):
    def after_a_change(con, database, digests=copies._digests):
        if database == "copy":
            path = scalar(con, "SELECT path FROM duckdb_databases() WHERE database_name = 'copy'")
            con.execute(f"DETACH copy; ATTACH '{path}' AS copy; UPDATE copy.posts SET text = 'other'")
        return digests(con, database)

    add_posts(home, 1)
    monkeypatch.setattr(copies, "_digests", after_a_change)
    with pytest.raises(StoreError, match=r"posts.* does not read back alike"):
        list(back_up(home))
    assert backups(home) == []


def test_a_backup_does_not_fill_the_disk(home):
    add_posts(home, 1)
    # A sparse tail, which takes no room.
    os.truncate(home.store_file, shutil.disk_usage(home.path).free)
    with pytest.raises(StoreError, match="MB are free"):
        list(back_up(home))
    assert backups(home) == []


def test_backups_that_do_not_rotate_are_named(home):
    add_posts(home, 1)
    list(back_up(home))
    [nightly] = (home.path / "backups").glob("*.duckdb")
    shutil.copy(nightly, nightly.with_name("format-7.duckdb"))
    assert list(back_up(home))[-1].endswith("no retention period reaches them: format-7.duckdb.")
