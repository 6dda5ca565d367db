"""Topics on Mastodon: hashtags' timelines, their backfill, and verdicts only from a post's home."""

from datetime import timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions, run_round
from crowdtrace.platforms.mastodon import servers
from tests.platforms.mastodon import TOKEN, running_mastodon
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import crawl, days_ago, dropped, harvest
from tests.support import configure, query


@pytest.fixture
def stage(monkeypatch):
    monkeypatch.setattr(servers, "SCHEME", "http")
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with running_mastodon(TOKEN) as running:
        yield running


def stored(home):
    return {row[0] for row in query(home, "SELECT post_id FROM topic_posts JOIN posts USING (post_id)")}


def test_a_timeline_is_read_in_parts_and_a_backfill_leaps_to_its_day(home, stage):
    author, shy = stage.account(), stage.account()
    posts = [
        stage.post(author, "On #Fähre", days_ago(hours / 24), language="de") for hours in range(2, 402, 2)
    ]
    stage.opt_out(shy), stage.post(shy, "#fähre", days_ago(1), language="de")
    (
        stage.post(author, "#fähre", days_ago(1), language="fr"),
        stage.post(author, "#other", days_ago(1), language="de"),
    )
    stage.post(author, "#fähre", days_ago(1), language="de", visibility="private")
    configure(home, sources=[stage.source(topics=["#Fähre"], languages=["de"])])
    harvest(home, since=days_ago(15), until=days_ago(14))
    assert (stored(home), len(stage.calls)) == (set(posts[168:180]), 2)
    assert "a later run goes on" in harvest(home, requests=2)
    harvest(home)
    assert stored(home) == set(posts)
    assert dropped(home).keys() >= {"not public", "a topic post in another language, or in none"}
    stage.calls.clear()
    posts.append(stage.post(author, "#fähre", language="de"))
    stage.like(stage.account(), posts[-1])
    configure(home, sources=[stage.source(topics=["#Fähre"], min_age_hours=0, languages="de")])
    crawl(home)
    assert sum("timelines" in str(call) for call in stage.calls) == 2
    assert (stored(home), query(home, "SELECT post_id FROM likes")) == (set(posts), [(posts[-1],)])


def test_only_a_posts_home_says_that_it_is_gone(home, stage):
    with running_mastodon() as other:
        author = other.account()
        other.post(author, "Stays")
        copied = stage.account(home=other.name)
        assert copied.id == author.id
        at_home = {name: other.post(author, f"{name} #ferry") for name in ("kept", "deleted")}
        copies = {
            name: stage.post(
                copied, f"{name} #ferry", uri=f"{other.url}/users/a/statuses/{post.rpartition('/')[2]}"
            )
            for name, post in at_home.items()
        }
        unaskable = stage.post(copied, "#ferry", uri=f"{other.url}/objects/1")
        other.like(other.account(), at_home["kept"])
        sources = [stage.source(topics=["#ferry"])]

        def watch():
            list(run_round(Home(home.path), WatchOptions(poll_all=True)))

        # Its home came from fetched content, so it must be public.
        configure(home, sources=sources)
        watch(), watch()
        assert (stored(home), other.calls) == ({*at_home.values(), unaskable}, [])
        configure(home, sources=sources, allow_private_addresses=True)
        for post in (*copies.values(), unaskable):
            stage.delete(post)
        other.delete(at_home["deleted"])
        watch(), watch()
    # Nobody knows who removed it, so its words stay, and are hidden.
    found = query(home, "SELECT post_id, cause, text FROM deletions JOIN posts USING (post_id)")
    assert found == [(at_home["deleted"], "unknown", "deleted #ferry")]
    assert query(home, "SELECT post_id, problem ^@ 'only a copy' FROM suspects") == [(unaskable, True)]
    assert query(home, "SELECT like_count FROM posts WHERE post_id = ?", [at_home["kept"]]) == [(1,)]
    assert TOKEN not in str([vars(call) for call in other.calls])


def test_a_server_that_wants_a_user_says_so_and_nothing_is_claimed(home, stage):
    post = stage.post(stage.account(), "#ferry", utc_now() - timedelta(days=3))
    stage.tamper = lambda path: (422, {"error": "This method requires an authenticated user"})
    configure(home, sources=[stage.source(topics=["#ferry"])])
    with pytest.raises(CrowdtraceError, match="lists hashtags only to its users"):
        harvest(home)
    stage.tamper = lambda path: None
    harvest(home)
    assert stored(home) == {post}


def test_a_copy_does_not_undo_an_opt_out_that_the_authors_own_server_gave(home, stage):
    with running_mastodon() as other:
        author, copied = other.account(), stage.account(home=other.name)

        def post_and_watch(words):
            post = other.post(author, words)
            stage.post(copied, words, uri=f"{other.url}/users/a/statuses/{post.rpartition('/')[2]}")
            list(run_round(Home(home.path), WatchOptions(poll_all=True)))
            return post

        configure(home, sources=[stage.source(topics=["#ferry"])], allow_private_addresses=True)
        other.opt_out(author)
        first = post_and_watch("One #ferry")
        list(run_round(Home(home.path), WatchOptions(poll_all=True)))
        post_and_watch("Two #ferry")
        harvest(home)
    assert (stored(home), query(home, "SELECT opted_out FROM accounts")) == ({first}, [(True,)])
