"""Files that runs write after an erasure, outside any batch: feed pages, readings of archives, and images."""

from datetime import timedelta

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import Window
from tests.features.deletions.watching import Watching
from tests.features.people.archives.test_collections import MARCH, finish, planned
from tests.features.people.archives.warcs import html, page, write
from tests.privacy.erasing.traces import erase, traces
from tests.simulation import add_post, days_ago, follow, harvest
from tests.support import cli, query

pytestmark = pytest.mark.slow


@pytest.fixture
def ada(world):
    return world.person("ada-quill.test")


def cached_pages(home):
    return len(list(home.path.glob("staging/_pages/*/*.json")))


@pytest.mark.parametrize(("way", "still_cached"), [("repost", 2), ("mention", 1), ("new handle", 2)])
def test_a_later_harvest_caches_nothing_of_the_person(home, world, sandbox, paper, ada, way, still_cached):
    other, own = world.person("other.test"), world.post(ada, "Xylophones quiver", days_ago(3))
    add_post(world, paper), add_post(world, other)
    follow(home, sandbox, ada)
    harvest(home)
    erase(home, ada.did)
    if way == "repost":
        world.repost(paper, own, days_ago(1))
    elif way == "mention":
        world.post(paper, f"We asked @{ada.handle}", days_ago(1))
    else:
        ada.handle = "someone-new.test"
        world.people[ada.handle] = ada
    follow(home, sandbox, paper, other, ada)
    harvest(home)
    assert traces(home, ada.did, "ada-quill", "Xylophones") == set()
    assert query(home, "SELECT count(DISTINCT account_id) FROM posts") == [(2,)]
    assert cached_pages(home) == still_cached


def test_a_backfill_keeps_no_reading_that_names_the_person(home, tmp_path):
    cli(home, "erase", "--name", "John McCain", "--yes")
    clean = page("b", body=html("Angela Merkel met Barack Obama in Berlin."))
    files = [write(tmp_path / "a.warc", [page("a")]), write(tmp_path / "b.warc", [clean])]
    for batch in planned(home, "day", Window(MARCH, MARCH + timedelta(days=1)), paths=list(map(str, files))):
        finish(batch)
    assert traces(home, "McCain") == set()
    assert any(place.startswith("readings/") for place in traces(home, "Merkel"))


def test_an_image_that_a_later_round_saved_goes_with_its_row(home, world, sandbox, paper, ada):
    erase(home, ada.did)
    watch = Watching(home, sandbox)
    watch.post(ada)[0].image_alt = "A portrait"
    watch.follow(paper, ada, save_images=True)
    watch.round()
    assert any(call.method.startswith("/images/") for call in sandbox.calls)
    assert list(home.path.glob("images/*/*")) == []


def test_a_worker_knows_who_is_erased_without_the_homes_secret(home, tmp_path, monkeypatch, ada):
    from crowdtrace.cluster.deployment import WorkerHome
    from crowdtrace.privacy.erasing.caches import ErasedPeople, tell_workers

    erase(home, ada.did)
    monkeypatch.setenv("CROWDTRACE_HOME", str(home.path))
    monkeypatch.setenv("CROWDTRACE_STAGING", str(tmp_path / "staging"))
    monkeypatch.setenv("CROWDTRACE_LEDGER", "postgresql://unused")
    tell_workers(Home(home.path))
    erased = ErasedPeople(WorkerHome(Home(home.path), tmp_path / "task"))
    assert (erased.in_text(f"at://{ada.did}/post/1"), erased.in_text("at://did:plc:other/1")) == (True, False)
    [handed] = (file.read_text() for file in (tmp_path / "staging").iterdir())
    assert ada.did not in handed
    assert (home.path / "secret.key").read_text().strip() not in handed
