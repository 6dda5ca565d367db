"""Who counts as opted out, what is kept of them, and what Mastodon's authors mean to keep at home."""

import json
from datetime import timedelta

import pytest

from crowdtrace.core.time import utc_now
from tests.exports.files import command, description, export, read, refusal
from tests.platforms.mastodon import TOKEN, running_mastodon
from tests.platforms.pipeline_contract import Pipelines
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import add_likes, add_post, crawl, dropped, follow, harvest
from tests.support import query
from tests.web.pages import rows

pytestmark = pytest.mark.slow

OPTED_OUT = "its author has opted out of being shown to anonymous readers"


def days_ago(days):
    return utc_now().replace(microsecond=0) - timedelta(days=days)


def files_with(home, words):
    return [f.name for f in home.path.rglob("*") if f.is_file() and words.encode() in f.read_bytes()]


def recrawl(home, world, post):
    """With more comments and likes, so that both lists are read again."""
    for _ in range(3):
        world.post(world.person("other.test"), "More", utc_now(), post)
    add_likes(world, post, 3, utc_now())
    harvest(home)
    crawl(home)


def test_a_commenter_and_a_liker_are_hidden_while_they_opt_out(home, sandbox, world, paper, client, tmp_path):
    def exported(table, column, *flags):
        return {row[column] for row in read(export(home, table, tmp_path / "out.jsonl", *flags))}

    post = add_post(world, paper, likes=1, comments=1)
    commenter, liker = post.replies[0].author, post.likes[0][0]
    stranger = world.person("stranger.test")
    follow(home, sandbox, paper)
    crawl(home)
    commenter.opted_out = liker.opted_out = stranger.opted_out = True
    world.post(stranger, "Never stored", utc_now(), post)
    recrawl(home, world, post)

    assert exported("comments", "text") == {None, "More"}
    assert "People who have opted out: 2." in " ".join(description(tmp_path / "out.jsonl")["remarks"])
    assert liker.did not in exported("likes", "user_id")
    assert None in exported("likes", "user_id", "--share") & exported("comments", "author_id", "--share")
    assert sorted(rows(client.get("overview"), "opted-out")) == sorted(
        [person.did, "0", *held, f"crowdtrace erase --platform bluesky --user {person.did}"]
        for person, held in ((commenter, "100"), (liker, "010"))
    )
    assert files_with(home, stranger.did) == []
    assert "no database or schema" in refusal(home, "FROM crowdtrace.main.comments", tmp_path / "no.csv")

    commenter.opted_out = False
    recrawl(home, world, post)
    assert exported("comments", "text") == {"A comment", "More"}
    command(home, "erase", "--platform", "bluesky", "--user", liker.did, "--yes")
    assert 'id="opted-out"' not in client.get("overview").text


def test_search_follows_an_account_that_opts_out_and_back_in(home, sandbox, world, paper):
    def found():
        said = command(home, "search", "likes", "--reveal", "--format", "json")
        return json.JSONDecoder().raw_decode(said[said.index("[") :])[0][0]["text"]

    post = add_post(world, paper, likes=1, comments=1)
    follow(home, sandbox, paper)
    harvest(home)
    assert found() == post.text
    # The crawl is the first to see it.
    paper.opted_out = True
    crawl(home)
    assert found() is None
    paper.opted_out = False
    harvest(home)
    assert found() == post.text


@pytest.mark.parametrize("ignore", [False, True])
def test_noindex_is_an_opt_out_unless_the_source_ignores_it(home, ignore):
    with running_mastodon() as stage:
        author, shy, fan = (stage.account() for _ in range(3))
        stage.opt_out(shy)
        stage.post(shy, "Xylophone post", days_ago(3))
        post = stage.post(author, "Open", days_ago(3))
        stage.post(fan, "An answer", parent=stage.post(shy, "Xylophone comment", parent=post))
        stage.like(shy, post), stage.like(fan, post)
        Pipelines(home, stage).follow(author, shy, **({"ignore_noindex": True} if ignore else {}))
        crawl(home)
    texts = {text for (text,) in query(home, "SELECT text FROM posts UNION SELECT text FROM comments")}
    assert texts == {"Open", "An answer", *(["Xylophone post", "Xylophone comment"] if ignore else [])}
    assert {row[0] for row in query(home, "SELECT user_id FROM likes")} == {fan.id, *[shy.id] * ignore}
    assert dropped(home).get(OPTED_OUT) == (None if ignore else 2)


def test_nothing_local_only_is_kept_even_if_it_is_malformed(home, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with running_mastodon(TOKEN) as stage:
        author, fan = stage.account(), stage.account()
        stage.post(author, "Xylophone post", days_ago(5), local_only=True)
        stage.post(author, "Xylophone undated", days_ago(4), local_only=True)
        post = stage.post(author, "Open", days_ago(3))
        stage.post(fan, "Xylophone comment", parent=post, local_only=True)
        view = stage._view
        stage._view = lambda status: view(status) | ({"created_at": "?"} if "undated" in status.text else {})
        Pipelines(home, stage).follow(author)
        crawl(home)
    assert query(home, "SELECT text FROM posts UNION ALL SELECT text FROM comments") == [("Open",)]
    [(record,)] = query(home, "SELECT DISTINCT record FROM set_aside")
    assert ("local only" in record, "Xylophone" in record) == (True, False)
    assert files_with(home, "Xylophone") == []
    assert dropped(home)["local only: its author meant it to stay on its server"] == 2
