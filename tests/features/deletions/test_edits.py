"""Only an author's edit is an edit."""

import copy
from datetime import timedelta

import pytest

from crowdtrace.core.time import utc_now
from tests.features.deletions.watching import healthy
from tests.platforms.facebook import FacebookStandIn
from tests.platforms.mastodon import running_mastodon
from tests.platforms.pipeline_contract import Pipelines
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import add_post, harvest
from tests.support import query

EDITS = "SELECT old_text, new_text FROM post_edits ORDER BY edited_before"


@pytest.mark.parametrize("reader", ["watch", "harvest"])
def test_a_stale_feed_is_no_edit(watch, sandbox, world, paper, reader):
    post = add_post(world, paper)
    watch.follow(paper)
    read, feeds = watch.round if reader == "watch" else lambda: harvest(watch.home), []
    sandbox.tamper = lambda call, answer: (
        "AuthorFeed" in call.method and feeds.append(copy.deepcopy(answer.body))
    )
    for post.text in ("First", "Second"):
        read()

    def from_cache(call, answer):
        if "AuthorFeed" in call.method:
            answer.body = feeds[0]

    for sandbox.tamper in (from_cache, from_cache, healthy):
        read()
        assert query(watch.home, EDITS) == [("First", "Second")]
        assert query(watch.home, "SELECT text FROM posts") == [("Second",)]


def test_without_a_proof_a_return_to_an_earlier_text_is_an_edit_once_it_has_lasted(home, monkeypatch):
    with FacebookStandIn() as stage:
        monkeypatch.setenv(TOKEN_VARIABLE, stage.token)
        page, pipelines = stage.account(), Pipelines(home, stage)
        post = stage.post(page)
        pipelines.follow(page)
        for stage.entries[post].text in ("First", "Second", "First"):
            pipelines.watch()
        assert query(home, EDITS) == [("First", "Second")]
        pipelines.watch()
    assert query(home, EDITS) == [("First", "Second"), ("Second", "First")]
    assert query(home, "SELECT text FROM posts") == [("First",)]


def test_on_mastodon_only_edited_at_makes_an_edit(home):
    with running_mastodon() as stage:
        author, pipelines = stage.account(), Pipelines(home, stage)
        status = stage.statuses[stage.post(author)]
        pipelines.follow(author)
        edited_at, later = utc_now(), utc_now() + timedelta(minutes=1)
        for status.text, status.edited_at, text, edits in (
            ("RE: a quoted post. Look!", None, "RE: a quoted post. Look!", []),
            ("Look!", None, "Look!", []),
            ("See!", edited_at, "See!", [("Look!", "See!")]),
            ("Look!", None, "See!", [("Look!", "See!")]),
            ("See! ", edited_at, "See!", [("Look!", "See!")]),
            ("See, @renamed!", edited_at, "See, @renamed!", [("Look!", "See!")]),
            ("Look!", later, "Look!", [("Look!", "See!"), ("See!", "Look!")]),
        ):
            pipelines.watch()
            assert (query(home, "SELECT text FROM posts"), query(home, EDITS)) == ([(text,)], edits)
