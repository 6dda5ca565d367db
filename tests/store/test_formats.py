"""format_8.duckdb.xz is a store that release 0.1.0 filled with simulated data. Never write it anew."""

import lzma
from pathlib import Path

import pytest

from crowdtrace.core.errors import StoreError
from crowdtrace.maintenance.restore import restore
from crowdtrace.store import connection, schema
from crowdtrace.store.schema import column_types, migrate, stored_version
from crowdtrace.store.sql import connect
from tests.maintenance.stores import add_posts, backups, contents
from tests.support import cli, query

COLUMNS = """SELECT table_schema || '.' || table_name,
    list((column_name, data_type) ORDER BY ordinal_position)
    FROM information_schema.columns GROUP BY 1"""


@pytest.fixture
def released(home):
    home.store_file.write_bytes(lzma.decompress(Path(__file__).with_name("format_8.duckdb.xz").read_bytes()))
    return home


@pytest.fixture
def next_release(monkeypatch, tmp_path):
    def add_migration(sql):
        (file := tmp_path / "next.sql").write_text(sql)
        monkeypatch.setattr(schema, "MIGRATIONS", [*today, file])
        for module in (schema, connection):
            monkeypatch.setattr(module, "FORMAT_VERSION", len(today) + 1)

    # It is cached, and must not see the added migration.
    column_types()
    today = schema.MIGRATIONS
    return add_migration


def test_a_released_store_opens_whole_and_takes_new_rows(released):
    with connect(released.store_file, read_only=True) as con:
        assert stored_version(con) == 8
        selects = [
            f"SELECT COLUMNS({[name for name, _ in columns]}) FROM {table} ORDER BY ALL"
            for table, columns in con.execute(COLUMNS).fetchall()
            if table != "internal.format"
        ]
        before = [con.execute(select).fetchall() for select in selects]
    assert sum(map(bool, before)) > 40
    with connection.reading(released) as con, connect() as new:
        assert [con.execute(select).fetchall() for select in selects] == before
        migrate(new)
        assert dict(con.execute(COLUMNS).fetchall()) == dict(new.execute(COLUMNS).fetchall())
    add_posts(released, 1)
    assert query(released, "SELECT count(*) FROM posts") == [(6,)]


def test_a_migration_backs_up_first_and_that_backup_can_be_restored(released, next_release):
    before = contents(released.store_file)
    next_release("ALTER TABLE posts ADD COLUMN mood VARCHAR")
    assert query(released, "SELECT count(*), count(mood) FROM posts") == [(5, 0)]
    [backup] = backups(released)
    assert (backup.name, contents(backup)) == ("format-8.duckdb", before)
    restore(released, backup)
    assert query(released, "SELECT count(*), count(mood) FROM posts") == [(5, 0)]


def test_without_a_backup_there_is_no_migration(released, next_release):
    before = contents(released.store_file)
    next_release("DELETE FROM likes")
    released.folder("backups", "format-8.duckdb", "in the way")
    with pytest.raises(StoreError, match="not upgraded, as it could not be backed up"):
        query(released, "FROM posts")
    assert contents(released.store_file) == before


def test_a_store_from_a_newer_release_is_refused_and_left_alone(released):
    with connect(released.store_file) as con:
        con.execute("UPDATE internal.format SET version = 99")
    before = released.store_file.read_bytes()
    refused = cli(released, "maintain", check=False)
    assert (refused.returncode, refused.stderr.count("format 99, from a newer release")) == (1, 1)
    with pytest.raises(StoreError, match="Upgrade Crowdtrace"), connection.writing(released):
        pass
    assert (released.store_file.read_bytes(), backups(released)) == (before, [])


def test_the_upgrade_marks_a_comment_that_the_last_full_thread_lacked(released):
    with connect(released.store_file) as con:
        con.execute(
            """INSERT INTO comments
            SELECT * REPLACE ('gone' AS comment_id, observed_at - INTERVAL 1 DAY AS observed_at)
            FROM comments WHERE depth = 1 LIMIT 1"""
        )
    assert query(released, "SELECT comment_id FROM comments WHERE missing_at IS NOT NULL") == [("gone",)]
    assert query(released, "SELECT sum(comments_covered) FROM post_crawls") == [(4,)]
