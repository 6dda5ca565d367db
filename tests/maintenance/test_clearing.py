import os

from crowdtrace.maintenance.clearing import LARGEST_LOG_BYTES, clear_batches, clear_logs, own_logs
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import decide
from tests.maintenance.stores import add_posts, contents, held, in_days
from tests.support import post_row, stage


def test_only_old_decided_batches_are_cleared(home):
    add_posts(home, 1)
    decide(held(home), "rejected", "me", "garbled")
    busy, unpublished = add_posts(home, 2), stage(home, posts=[post_row(3)])
    staying = {held(home).id, busy.id, unpublished.id}
    before = contents(home.store_file)
    assert "Cleared 0 of 5" in clear_batches(home, in_days(6))
    with busy.working():
        assert "Cleared 2 of 5" in clear_batches(home, in_days(8))
    assert {batch.id for batch in Batch.staged(home)} == staying
    assert contents(home.store_file) == before


def written(file, days_ago, root):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("A line")
    for path in (file, *file.parents):
        if path.is_relative_to(root):
            os.utime(path, (in_days(-days_ago).timestamp(),) * 2)
    return file


def test_only_old_logs_of_our_dags_are_cleared(home, tmp_path):
    logs, own = tmp_path / "logs", own_logs(home)
    going = [logs / "dag_id=ours/run_id=old/task_id=a/attempt=1.log", own / "dag_processor/2020-01-01/a.log"]
    staying = [
        logs / "dag_id=theirs/run_id=old/attempt=1.log",
        logs / "dag_id=ours/run_id=retried/attempt=1.log",
    ]
    for file in (*going, *staying):
        written(file, 31, tmp_path)
    staying.append(written(logs / "dag_id=ours/run_id=retried/attempt=2.log", 29, tmp_path))
    with (own / "scheduler.log").open("ab", buffering=0) as open_log:
        open_log.write(bytes(LARGEST_LOG_BYTES + 1))
        assert clear_logs(home, logs, ["ours"]) == "Cleared the logs of 1 run."
        open_log.write(b"more")
    assert [file for file in (*going, *staying) if file.exists()] == staying
    assert (own / "scheduler.log").read_text() == "more"
    assert (own / "scheduler.log.1").stat().st_size == LARGEST_LOG_BYTES + 1
