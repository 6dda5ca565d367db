"""Files that a power cut or a bad disk has left zeroed, cut short or garbled."""

import os
import signal
import time
from itertools import product

import pytest

from crowdtrace.core.home import Home
from tests.faults.cases import cases
from tests.faults.damage import DAMAGE, zeroed
from tests.faults.runs import Run, command, kill
from tests.simulation import add_post, days_ago, follow, harvest, uris
from tests.support import configure, post_row, query, stage

pytestmark = pytest.mark.slow

# Each file, and a step of the run during which it exists.
_FILES = {
    "manifest": ("staging/*/manifest.json", "publish"),
    "seal": ("staging/*/sealed.json", "publish"),
    "audit": ("staging/*/audit.json", "publish"),
    "rows": ("staging/*/rows/*.parquet", "publish"),
    "plan": ("staging/*/plan/*.parquet", "collect"),
    "journal": ("staging/*/journal.jsonl", "collect"),
    "ledger": ("ledger.sqlite*", "collect"),
    "readings": ("readings/*/*.json*", "collect"),
    "frontier": ("crawls/*/*/.frontier.sqlite*", "collect"),
    "standing": ("crawls/*/*/.crawl.json", "collect"),
    "warc": ("crawls/*/*/*.warc.gz", "collect"),
}
_CASES = [
    *product(["crawl"], ["manifest", "seal", "audit", "rows", "plan", "journal", "ledger"], DAMAGE),
    *product(["watch"], ["manifest", "seal", "rows", "plan", "journal"], ["zeroed"]),
    *product(
        ["harvest", "import_posts", "archive_files", "web_crawl", "evaluation"],
        ["manifest", "rows"],
        ["zeroed"],
    ),
    *product(["archive_files"], ["readings"], DAMAGE),
    *product(["web_crawl"], ["frontier", "standing", "warc"], DAMAGE),
]
# The next run replaces these, or SQLite mends them from its log, so there may be nothing to set aside.
_WRITTEN_ANEW = ("audit", "frontier", "ledger")
# Any kill may tear the end of these files.
_UNNOTICED = [("journal", "cut"), ("warc", "cut")]
_QUICK = ["crawl-manifest-zeroed", "crawl-journal-holed", "crawl-rows-holed"]


@pytest.mark.parametrize(("name", "kind", "damage"), cases(_CASES, _QUICK))
def test_a_damaged_file_is_set_aside_and_its_work_is_done_again(rehearsed, tmp_path, name, kind, damage):
    rehearsal, (pattern, step) = rehearsed(name), _FILES[kind]
    work, path = rehearsal.pipeline.command, tmp_path / "home"
    earlier = {file.parent.name for file in rehearsal.home(path).path.glob("staging/*/manifest.json")}
    measure = "files" if step == "publish" or kind == "readings" else "seconds"
    for share in (0.3, 0.5, 0.7, 0.8, 0.9, 0.6, 0.4, 0.2, 0.1) if step == "collect" else (0,):
        home, run = rehearsal.disturb(path, work, step, measure, share, kill)
        assert run.exit_code == -signal.SIGKILL, run.said
        # A batch that the kill found sealed no longer needs the files of its collecting.
        sealed = any((m.parents[1] / m.name / "sealed.json").exists() for m in path.glob("staging/_open/*"))
        found = [] if step == "collect" and sealed else path.glob(pattern)
        files = [f for f in found if f.stat().st_size and not earlier & set(f.parts)]
        # A piece of an archive that has no marker yet is read again anyway.
        if files and (kind != "readings" or any(file.suffix == ".json" for file in files)):
            break
    assert files
    for file in files:
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    damaged = {file.read_bytes() for file in files}

    said = Run(home, command("batches", "list")).succeed().said + Run(home, work).succeed().said
    rehearsal.check_recovers(home, work)
    if kind not in _WRITTEN_ANEW and (kind, damage) not in _UNNOTICED:
        kept = {file.read_bytes() for file in path.glob("damaged/**/*") if file.is_file()}
        assert damaged & kept
        assert "set aside in" in said
        assert str(path / "damaged") in Run(home, command("doctor")).wait().said


def test_a_dag_run_goes_on_past_another_runs_damaged_batch(rehearsed, tmp_path):
    rehearsal = rehearsed("watch")
    home, _ = rehearsal.disturb(tmp_path, rehearsal.pipeline.command, "publish", "files", 0, kill)
    for marker in home.path.glob("staging/_open/*"):
        manifest = home.path / "staging" / marker.name / "manifest.json"
        manifest.write_bytes(zeroed(manifest.read_bytes()))
    rehearsal.check_recovers(Home(tmp_path), rehearsal.pipeline.dag_run)
    assert len(list(home.path.glob("damaged/*/watch-*/manifest.json"))) == 1


def zero(batch, name):
    file = batch.path / name
    file.write_bytes(zeroed(file.read_bytes()))


def held_batch(home):
    batch = stage(home, faulty=50, posts=[post_row(1)])
    assert "is held" in Run(home, command("batches", "audit", batch.id)).wait().said
    return batch


def test_a_held_batch_with_a_damaged_audit_can_still_be_released(home):
    batch = held_batch(home)
    zero(batch, "audit.json")
    assert "set aside in" in Run(home, command("batches", "release", batch.id)).succeed().said
    assert query(home, "SELECT post_id FROM posts") == [("1",)]


def test_erase_reaches_damaged_batches_and_a_held_one_is_given_up(home):
    held, open_one = held_batch(home), stage(home, posts=[post_row(2)])
    zero(held, "rows/accounts.parquet")
    zero(open_one, "sealed.json")
    said = (
        Run(home, command("erase", "--platform", "bluesky", "--user", "did:plc:ann", "--yes")).succeed().said
    )
    assert "so all were removed: 2." in said
    assert not list(home.path.rglob("*.parquet"))
    assert query(home, "SELECT state FROM batches") == [("rejected",)]


def test_retention_reaches_what_was_set_aside(home):
    old, new = stage(home, posts=[post_row(1)]), stage(home, posts=[post_row(2)])
    for batch in (old, new):
        zero(batch, "manifest.json")
    os.utime(old.path / "rows" / "posts.parquet", (time.time() - 31 * 86400,) * 2)
    configure(home, retention={"text_days": 30})
    Run(home, command("maintain")).succeed()
    assert [folder.name for folder in home.path.glob("damaged/*/import-*")] == [new.id]


def test_a_damaged_feed_page_is_fetched_again(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=days) for days in (5, 2)]
    follow(home, sandbox, paper)
    harvest(home, since=days_ago(6), until=days_ago(4))
    for page in home.path.glob("staging/_pages/*/*"):
        page.write_bytes(zeroed(page.read_bytes()))
    harvest(home, since=days_ago(3), until=days_ago(1))
    assert {row[0] for row in query(home, "SELECT post_id FROM posts")} == uris(posts)
    assert len(list(home.path.glob("damaged/*/*.json"))) == 1
