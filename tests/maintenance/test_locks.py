"""Lock files do not pile up, and those that have do no harm."""

import resource
from concurrent.futures import ThreadPoolExecutor

from crowdtrace.pipeline.batch import Batch
from tests.simulation import add_post, follow, harvest
from tests.support import cli, stage


def few_open_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def test_runs_leave_no_lock_files(home, sandbox, world, paper):
    add_post(world, paper)
    follow(home, sandbox, paper)
    harvest(home)
    assert not list(home.path.glob("locks/*/*"))


def test_restore_works_among_the_lock_files_of_an_earlier_release(home):
    cli(home, "maintain")
    for number in range(1200):
        (home.folder("locks", "runs") / f"command-20260101-000000-{number:08x}").touch()
    [backup] = home.path.glob("backups/*")
    assert "Restored" in cli(home, "restore", backup, "--yes", preexec_fn=few_open_files).stdout
    assert not list(home.path.glob("locks/runs/*"))


def test_a_lock_whose_file_is_removed_still_has_one_holder_at_a_time(home):
    batch_id, count = stage(home).id, home.path / "count"
    count.write_text("0")

    def add_one(_):
        with Batch(home, batch_id).working():
            count.write_text(str(int(count.read_text()) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(120)))
    assert count.read_text() == "120"
