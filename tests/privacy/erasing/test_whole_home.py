"""A home that every pipeline has filled, before and after an erasure."""

import shutil

import pytest

from crowdtrace.core.home import Home
from crowdtrace.features.evaluation import EvaluationOptions
from crowdtrace.features.evaluation.stages import run_evaluation
from crowdtrace.maintenance.backups import back_up, take_snapshot
from crowdtrace.maintenance.restore import restore
from crowdtrace.search.index import update_index
from crowdtrace.store.copies import own_copies
from tests.features.deletions.watching import Watching
from tests.privacy.erasing.traces import erase, traces, undeclared_in_plans
from tests.simulation import add_post, calls, crawl, days_ago, dropped, harvest, stored
from tests.support import cli, query

pytestmark = pytest.mark.slow

WORDS = "Xylophones quiver under the zeppelin"


@pytest.fixture
def watch(home, sandbox):
    return Watching(home, sandbox)


@pytest.fixture
def ada(world):
    return world.person("ada-quill.test")


def test_a_person_is_everywhere_before_erase_and_nowhere_after_and_nothing_brings_them_back(
    home, world, sandbox, watch, paper, ada, tmp_path
):
    bob = world.person("bob.test")
    news = add_post(world, paper, likes=2, comments=1)
    news.likes.append((ada, news.created_at))
    remark = world.post(ada, f"{WORDS}, I remark", days_ago(2), news)
    remark.likes.append((bob, days_ago(1)))
    answer = world.post(bob, f"Quite so, @{ada.handle}!", days_ago(1), remark)
    own, edited, deleted, garbled = (world.post(ada, f"{WORDS} {n}", days_ago(3)) for n in range(4))
    own.likes.append((bob, days_ago(1)))
    world.post(bob, "Under her post", days_ago(2), own)
    mention = world.post(paper, f"We asked @{ada.handle.upper()}, not @{ada.handle}.org.", days_ago(2))
    world.repost(paper, own, days_ago(1))
    world.repost(paper, edited, days_ago(1))
    garbled.garbled, own.image_alt = True, WORDS

    watch.follow(paper, ada, save_images=True, save_proofs=True, include_replies=True)
    crawl(home)
    watch.round()
    edited.text += " (edited)"
    world.delete(deleted)
    world.undo_repost(paper, edited)
    watch.round()
    list(run_evaluation(Home(home.path), EvaluationOptions(studies=["coverage"])))
    burst = watch.post(ada, 12)
    watch.round()
    for post in burst:
        world.delete(post)
    watch.round_that_may_fail()
    update_index(home)
    list(back_up(home))
    take_snapshot(home)
    taken_away = shutil.copy(own_copies(home)[0], tmp_path / "taken-away.duckdb")
    (image,) = home.path.glob("images/*/*")
    assert query(home, "SELECT stage FROM batches WHERE state = 'held'") == [("verdicts",)]

    by_id, by_words = traces(home, ada.did), traces(home, WORDS)
    tables = """accounts source_accounts posts post_counts post_media comments likes listings feed_walks texts
        saved_images post_proofs watched_accounts timelines suspicions lookups verdicts batches set_aside
        evaluated_accounts evaluation_metrics"""
    assert {f"crowdtrace.duckdb: {table}" for table in tables.split()} <= by_id
    assert {"crowdtrace.duckdb (bytes)", "ledger.sqlite", "search"} <= by_id
    for part in (
        "backups/",
        "snapshots/",
        "_pages/",
        "/rows/posts.parquet",
        "/rows/comments.parquet",
        "search",
    ):
        assert any(part in place for place in by_id), part
        assert any(part in place for place in by_words), part
    assert any("/plan/" in place for place in by_id)
    assert undeclared_in_plans(home) == set()

    done = cli(home, "erase", "--platform", "Bluesky", "--user", f" @{ada.handle.title()} ", "--yes")

    def gone():
        # Another account's handle begins as hers does.
        return traces(home, ada.did, WORDS, *(f"{ada.handle}{end}" for end in " \"',:!/\n"))

    assert gone() == set()
    assert not image.exists()
    assert f"{ada.did} on bluesky, also known as {ada.handle}" in done.stdout
    assert f"Look in {home.settings_file}" in done.stdout
    assert "Airflow's run parameters" in done.stdout
    others = stored(home)
    assert {row[:2] for row in others["posts"]} == {
        (news.uri, news.text),
        (mention.uri, f"We asked [erased], not @{ada.handle}.org."),
    }
    assert (news.uri, answer.uri, None, bob.did, "Quite so, [erased]!") in others["comments"]
    assert (len(others["comments"]), len(others["likes"])) == (2, 2)
    assert dropped(home)["of an erased person: comments"] == 3
    assert query(home, "SELECT state FROM batches WHERE parameters->>'burst' = 'true'") == [("rejected",)]
    assert update_index(home) == 2

    # Her account is still in the settings, and the platform still shows all that she did.
    watch.return_to_the_present()
    calls(sandbox)
    world.post(ada, f"{WORDS} again", days_ago(1), news)
    news.likes.append((bob, days_ago(0)))
    harvest(home, since=days_ago(9), until=days_ago(0))
    assert not any(ada.did in str(call.query) or ada.handle in str(call.query) for call in sandbox.calls)
    watch.follow(paper, ada, include_replies=True, recrawl_share=1)
    # The watch's clock is ahead, so only its counts are new enough to cause a recrawl.
    watch.round()
    watch.return_to_the_present()
    crawl(home)
    watch.round()
    assert gone() == set()
    assert dropped(home)["of an erased person: comments"] == 3 + 2
    assert stored(home)["comments"] == others["comments"]
    assert len(stored(home)["likes"]) == 3
    assert (watch.deletions(), watch.suspects()) == ({}, {})
    assert query(home, "FROM post_edits") == query(home, "FROM repost_removals") == []
    assert query(home, "FROM batches WHERE state = 'held'") == []

    list(restore(home, taken_away))
    assert gone() == set()
    assert stored(home) == others


def test_an_account_under_a_new_handle_is_left_out_and_then_no_longer_asked_for(
    home, world, sandbox, watch, paper, ada
):
    add_post(world, paper), add_post(world, ada)
    watch.follow(paper, ada)
    harvest(home)
    erase(home, ada.did)
    assert dropped(home)["of an erased person: posts"] == 1
    ada.handle = "someone-new.test"
    world.people[ada.handle] = ada
    watch.follow(paper, ada)
    harvest(home)
    assert query(home, "SELECT DISTINCT account_id FROM posts") == [(paper.did,)]
    assert dropped(home)["of an erased person: posts"] == 1 + 1
    calls(sandbox)
    harvest(home)
    assert calls(sandbox) == {"getProfile": 1, "getAuthorFeed": 1}
