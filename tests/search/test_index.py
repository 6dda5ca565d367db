import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from crowdtrace.core.errors import BatchHeldError, StoreError
from crowdtrace.core.home import Home
from crowdtrace.pipeline.runner import decide
from crowdtrace.search import changes, index, marker
from crowdtrace.search.index import update_index
from crowdtrace.search.search import search
from crowdtrace.store.connection import writing
from tests.search.stores import account, episode, hours, ids, put, put_texts
from tests.support import cli, configure, post_row, query, stage

KILLED_AT = """
import os, signal, sys
from pathlib import Path
from crowdtrace.core.home import Home
from crowdtrace.search import index
setattr(index, sys.argv[2], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
index.update_index(Home(Path(sys.argv[1])), rebuild=sys.argv[3] == "True")
"""


@pytest.fixture(scope="module")
def store_file(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("store"))
    put_texts(home, {1: "rain", 2: "snow"})
    return home.store_file


@pytest.fixture
def filled(home, store_file, indexed):
    """A home whose index has post 1, "rain", and post 2, "snow"."""
    shutil.copy(store_file, home.store_file)
    assert update_index(home) == 2
    indexed.clear()
    return home


def test_a_new_home_has_nothing_until_a_batch_is_published(home):
    assert search(home, "rain").total == 0
    put_texts(home, {1: "rain"})
    assert ids(home, "rain") == ["1"]


def test_only_new_and_edited_posts_are_indexed_again(filled, indexed):
    put_texts(filled, {1: "hail", 2: "snow", 3: "more rain"}, like_count=9, observed_at=hours(1))
    assert [ids(filled, text) for text in ("rain", "hail", "snow")] == [["3"], ["1"], ["2"]]
    assert sorted(indexed) == ["1", "3"]
    put_texts(filled, {1: "rain"}, observed_at=hours(2))
    assert [ids(filled, text) for text in ("rain", "hail")] == [["3", "1"], []]


def test_an_older_observation_can_supply_the_text(filled):
    put_texts(filled, {3: None}, observed_at=hours(5))
    assert ids(filled, "fog") == []
    put_texts(filled, {3: "fog"}, observed_at=hours(1))
    assert ids(filled, "fog") == ["3"]


def test_so_can_one_that_leaves_no_trace_of_its_batch(filled, indexed):
    first, second = sorted((stage(filled), stage(filled)), key=lambda batch: batch.id)
    for batch, text in ((second, "NULL"), (first, "'fog'")):
        with batch.connect() as con:
            row = f"'test', 'a', '3', {text}, '{hours(0)}', '{hours(0)}'"
            columns = "platform, account_id, post_id, text, created_at, observed_at"
            batch.write_rows(con, "posts", f"FROM (VALUES ({row})) t({columns})")
        batch.finish_collecting("Staged by a test.")
        put(batch)
        assert ids(filled, "fog") == (["3"] if batch is first else [])
    assert query(filled, "SELECT batch_id FROM post_counts WHERE post_id = '3'") == [(second.id,)]
    assert indexed == ["3", "3"]


def test_a_held_batch_is_found_once_it_is_released(filled):
    held = stage(filled, faulty=50, posts=[post_row(3, text="held rain")])
    with pytest.raises(BatchHeldError):
        put(held)
    put_texts(filled, {4: "later rain"})
    assert ids(filled, "rain") == ["4", "1"]
    decide(held, "released", "tester", "The rest is sound.")
    assert ids(filled, "rain") == ["4", "3", "1"]


def test_deletions_restorations_and_new_handles_show_at_once(filled):
    put(stage(filled, verdicts=[episode(1, cause="moderator", certainty="presumed")]))
    assert ids(filled, "rain", causes=["moderator"]) == ["1"]
    put(stage(filled, suspicions=[episode(1, seen_again_at=hours(1))]))
    assert ids(filled, "rain", deleted=True) == []
    put(stage(filled, accounts=[account("a", "new.test", hours(1))]))
    [post] = search(filled, "rain", accounts=["new.test"]).posts
    assert (post["handle"], post["cause"]) == ("new.test", None)


def test_the_store_is_opened_only_if_it_may_have_changed(filled, monkeypatch):
    turns, reading = [], changes.reading
    monkeypatch.setattr(changes, "reading", lambda home: turns.append(home) or reading(home))
    assert (ids(filled, "rain"), len(turns)) == (["1"], 0)
    monkeypatch.setattr(marker, "SETTLE_SECONDS", 3600)
    assert (ids(filled, "rain"), ids(filled, "rain"), len(turns)) == (["1"], ["1"], 2)


def test_a_large_build_lets_batches_publish_and_misses_none(home, monkeypatch):
    put_texts(home, dict.fromkeys(range(9), "rain"))
    monkeypatch.setattr(changes, "PART_POSTS", 4)
    edits, to_document = [dict.fromkeys(range(12), "snow")], index.to_document

    def publishing_meanwhile(entry):
        if edits:
            put_texts(configure(home, store_wait_seconds=1), edits.pop(), observed_at=hours(1))
        return to_document(entry)

    monkeypatch.setattr(index, "to_document", publishing_meanwhile)
    assert [search(home, text).total for text in ("snow", "rain")] == [12, 0]


@pytest.mark.parametrize("pattern", ["marker.json", "meta.json", ".managed.json", "*.idx", "batches.parquet"])
def test_a_damaged_index_rebuilds_itself(filled, indexed, pattern):
    [file, *_] = (filled.path / "search").glob(pattern)
    file.write_bytes(b"?" * file.stat().st_size)
    assert ids(filled, "rain") == ["1"]
    assert sorted(indexed) == ["1", "2"]


def test_so_does_an_incomplete_missing_or_outdated_one(filled, indexed, monkeypatch):
    next((filled.path / "search").glob("*.store")).unlink()
    assert (ids(filled, "rain"), len(indexed)) == (["1"], 2)
    shutil.rmtree(filled.path / "search")
    assert (ids(filled, "rain"), len(indexed)) == (["1"], 4)
    monkeypatch.setattr(marker, "_FORMAT", "the next")
    assert (ids(filled, "rain"), len(indexed)) == (["1"], 6)
    assert (update_index(filled, rebuild=True), len(indexed)) == (2, 8)


def test_a_restored_store_and_an_erased_post_are_noticed(filled, store_file):
    put_texts(filled, {1: "hail"}, observed_at=hours(1))
    assert ids(filled, "hail") == ["1"]
    shutil.copy2(store_file, filled.store_file)
    assert (ids(filled, "hail"), ids(filled, "rain")) == ([], ["1"])
    with writing(filled) as con:
        con.execute("DELETE FROM posts WHERE post_id = '1'")
    assert ids(filled, "") == ["2"]


@pytest.mark.parametrize(
    ("step", "rebuild"), [("to_document", False), ("write_marker", False), ("to_document", True)]
)
def test_a_killed_update_loses_nothing(filled, step, rebuild):
    put_texts(filled, {2: "now rain"}, observed_at=hours(1))
    killed = subprocess.run([sys.executable, "-c", KILLED_AT, filled.path, step, str(rebuild)], timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert (ids(filled, "rain"), ids(filled, "snow")) == (["2", "1"], [])


def test_a_failed_update_does_not_block_the_next(filled, monkeypatch):
    def full_disk(entry):
        raise ValueError("No space left on device")

    put_texts(filled, {3: "rain"})
    with monkeypatch.context() as patch:
        patch.setattr(index, "to_document", full_disk)
        with pytest.raises(StoreError, match="No space left"):
            search(filled, "rain")
    assert ids(filled, "rain") == ["3", "1"]


def test_a_search_that_cannot_wait_says_so(filled):
    with FileLock(filled.folder("locks") / "search"), pytest.raises(StoreError, match="still updating"):
        search(configure(filled, store_wait_seconds=0), "rain")


def test_threads_and_processes_search_while_others_publish_and_rebuild(filled):
    def publish_and_find(post_id):
        put_texts(filled, {post_id: "fog"})
        return str(post_id) in ids(filled, "fog")

    with ThreadPoolExecutor(8) as pool:
        commands = [pool.submit(cli, filled, "search", "rain", "--rebuild") for _ in range(2)]
        publishers = [pool.submit(publish_and_find, post_id) for post_id in (3, 4)]
        searches = [pool.submit(ids, Home(filled.path), "rain") for _ in range(20)]
        while not all(job.done() for job in commands + publishers):
            assert ids(filled, "snow") == ["2"]
    assert all("rain" in command.result().stdout for command in commands)
    assert all(publisher.result() for publisher in publishers)
    assert [found.result() for found in searches] == [["1"]] * 20
    assert ids(filled, "") == ["4", "3", "2", "1"]
