"""Imports through the gate and into the store."""

from datetime import UTC, datetime

import pytest

from crowdtrace.core.errors import CrowdtraceError
from tests.features.imports.importing import run_import
from tests.support import cli, query


@pytest.fixture
def run(home, tmp_path):
    def run(rows, **options):
        (file := tmp_path / "posts.csv").write_text(f"id,date,likes\n{rows}")
        return run_import(home, "posts", file, **options)

    return run


def test_importing_a_file_again_adds_nothing(home, run, tmp_path):
    first = run("1,2021-01-01,5")
    run("1,2021-01-01,9")
    tables = ("posts", "post_counts", "accounts", "account_counts", "batches")
    before = [query(home, f"FROM {table}") for table in tables]
    assert run("1,2021-01-01,5").startswith("Nothing to add")
    assert f"batch {first.split()[-3]} already" in cli(home, "import", "posts", tmp_path / "posts.csv").stdout
    assert [query(home, f"FROM {table}") for table in tables] == before
    assert query(home, "SELECT like_count FROM posts") == [(9,)]


def test_other_options_correct_an_import(home, run):
    for zone, hour in (("UTC", 12), ("+02:00", 10), ("UTC", 12)):
        run("1,2021-01-01 12:00,5", timezone=zone)
        assert query(home, "SELECT hour(created_at) FROM posts") == [(hour,)]


def test_an_older_observation_joins_the_history_only(home, run):
    run("1,2021-01-01,9")
    run("1,2021-01-01,5", observed_at=datetime(2021, 2, 1, tzinfo=UTC))
    assert query(home, "SELECT like_count FROM posts") == [(9,)]
    assert query(home, "SELECT like_count FROM post_counts ORDER BY observed_at") == [(5,), (9,)]


def test_a_file_with_many_faults_is_held_each_time(home, run):
    for _ in range(2):
        with pytest.raises(CrowdtraceError, match=r"(?s)is held.*set_aside_share"):
            run("1,2021-01-01,5\n2,soon,5\n3,later,5")
    assert query(home, "SELECT count(*) FROM posts") == [(0,)]
    assert query(home, "SELECT DISTINCT location FROM set_aside ORDER BY 1") == [
        ("posts.csv, line 3",),
        ("posts.csv, line 4",),
    ]


def test_the_command_refuses_in_plain_words(home, tmp_path):
    (file := tmp_path / "posts.csv").write_text("id,date\n1.29403E+18,2021-01-01")
    done = cli(home, "import", "posts", file, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{file}, line 2: the id 1.29403E+18" in done.stderr
