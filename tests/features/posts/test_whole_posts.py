"""Links, tags, mentions, quotes and reposts, from the platform to the store."""

import random
from datetime import timedelta

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.features.posts import add_post as add_rows
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.records import Parts, Post
from tests.features.deletions.watching import Watching
from tests.features.posts.crawls import foretold, harvested
from tests.platforms.mastodon import running_mastodon
from tests.platforms.pipeline_contract import Pipelines
from tests.simulation import add_post, calls, crawl, days_ago, dropped, follow, harvest, in_state
from tests.support import NOON, configure, post_row, query
from tests.web.pages import publish

LINK = "https://www.taz.example/politik/wahl-2026/ein-langer-titel?seite=2"


def rows(home, sql):
    return sorted(query(home, sql), key=str)


def test_a_harvest_keeps_the_whole_post_at_no_more_requests(home, sandbox, world, paper):
    bo, shy = world.person("bo.test"), world.person("shy.test")
    original, shy.opted_out = add_post(world, bo, days=30), True
    whole = world.quote(paper, "", days_ago(2), original).write("Über 🌊", [LINK], ["Wahl", "wahl"], [bo])
    whole.language = "de"
    reposted = [original, *(add_post(world, bo) for _ in range(120))]
    for post in (*reposted, add_post(world, shy)):
        world.repost(paper, post, days_ago(1))
    world.repost(paper, add_post(world, bo, days=30), days_ago(20))
    follow(home, sandbox, paper, since=days_ago(10))
    harvest(home)
    # As before: the profile, and a page for each 100 entries.
    assert calls(sandbox) == {"getProfile": 1, "getAuthorFeed": 2}
    assert LINK not in whole.text
    assert query(home, "SELECT post_id, language, quoted_id, quoted_author_id, cid[:4] FROM posts") == [
        (whole.uri, "de", original.uri, bo.did, "bafy")
    ]
    assert query(home, "SELECT comment_id, url, domain FROM post_links") == [(None, LINK, "taz.example")]
    assert query(home, "SELECT tag FROM post_tags") == [("wahl",)]
    assert query(home, "SELECT user_id, handle FROM post_mentions") == [(bo.did, "bo.test")]
    assert rows(home, "SELECT post_id, account_id, account_handle, user_id, created_at FROM reposts") == [
        (post.uri, bo.did, "bo.test", paper.did, days_ago(1)) for post in reposted
    ]
    assert dropped(home) == {"a repost of someone who has opted out": 1, "outside the period": 1}

    whole.write("Corrected", tags=["Wahl"])
    whole.quoted = None
    world.undo_repost(paper, original)
    harvest(home)
    assert query(home, "SELECT quoted_id, quoted_author_id FROM posts") == [(None, None)]
    assert query(home, "SELECT is_current FROM post_links UNION SELECT is_current FROM post_mentions") == [
        (False,)
    ]
    assert query(home, "SELECT is_current FROM post_tags") == [(True,)]
    assert query(home, "SELECT post_id FROM reposts WHERE missing_at IS NOT NULL") == [(original.uri,)]


def test_the_watch_stores_a_repost_once_and_a_stale_copy_revives_no_tag(home, sandbox, world, paper):
    watch = Watching(home, sandbox)
    [post], [original] = watch.post(paper), watch.post(world.person("bo.test"))
    world.repost(paper, original, watch.now())
    watch.follow(paper)
    post.write("First", tags=["old", "both"])
    first_feed = sandbox.appview.methods()["app.bsky.feed.getAuthorFeed"]({"actor": paper.did})
    watch.round()
    post.write("Second", tags=["both", "new"])
    watch.round()

    def stale(call, answer):
        """The feed shows the first text again, while the author's signed records have the second."""
        if call.method.endswith("getAuthorFeed"):
            answer.body = first_feed

    sandbox.tamper = stale
    watch.round()
    assert query(home, "SELECT count(*) FROM post_counts") == [(3,)]
    assert rows(home, "SELECT tag, is_current FROM post_tags") == [
        ("both", True),
        ("new", True),
        ("old", False),
    ]
    assert query(home, "SELECT post_id, user_id FROM reposts") == [(original.uri, paper.did)]
    assert query(home, "SELECT sum(row_counts['reposts']) FROM batches") == [(1,)]


def test_the_newest_reading_says_what_is_current_in_any_order_of_batches(home):
    rng = random.Random(0)
    # Each post's sightings reach the batches in an order of its own. None: the tags were not read.
    choices = [None, [], ["a"], ["b"], ["a", "b"]]
    sightings = {str(number): rng.choices(choices, k=3) for number in range(150)}
    batches = [Entry() for _ in range(3)]
    for post_id, seen in sightings.items():
        for hour, (tags, entry) in enumerate(zip(seen, rng.sample(batches, 3), strict=True)):
            parts = None if tags is None else Parts(tags=tags)
            post = Post(post_id, "a", NOON, NOON, "Text", None, None, 0, 0, 0, 0, [], parts=parts)
            add_rows(entry, "test", "a", post, NOON + timedelta(hours=hour))
    for entry in batches:
        publish(home, **entry.rows)
    read = {post_id: [tags for tags in seen if tags is not None] for post_id, seen in sightings.items()}
    assert set(query(home, "SELECT post_id, tag, is_current FROM post_tags")) == {
        (post_id, tag, tag in seen[-1]) for post_id, seen in read.items() for tags in seen for tag in tags
    }


def test_only_a_whole_record_ends_a_quote_in_any_order_of_batches(home):
    def sighting(post_id, hour, quoted_id, cid):
        at = NOON + timedelta(hours=hour)
        return post_row(post_id, quoted_id=quoted_id, cid=cid, observed_at=at, parts_seen_at=at)

    publish(
        home,
        name="harvest",
        posts=[sighting("a", 0, "q", "1"), sighting("b", 1, None, "2"), sighting("c", 0, "q", None)],
    )
    publish(
        home,
        name="harvest",
        posts=[sighting("a", 1, None, "2"), sighting("b", 0, "q", "1"), sighting("c", 1, None, None)],
    )
    assert rows(home, "SELECT post_id, quoted_id FROM posts") == [("a", None), ("b", None), ("c", "q")]


def amplify(world, post, reposts=0, quotes=0):
    for number in range(reposts):
        world.repost(world.person(f"reposter{number}.test"), post, days_ago(1))
    for number in range(quotes):
        world.quote(world.person(f"quoter{number}.test"), "Look", days_ago(1), post)
    return post


def test_the_crawl_fetches_who_reposted_and_quoted_within_its_budget(home, sandbox, world, paper):
    liked = amplify(world, add_post(world, paper, likes=5), reposts=1)
    spread = amplify(world, add_post(world, paper), reposts=150, quotes=3)
    world.person("reposter7.test").opted_out = world.person("quoter2.test").opted_out = True
    harvested(home, sandbox, paper)
    crawl(home)
    assert calls(sandbox) == {"getLikes": 1, "getPosts": 1}

    follow(home, sandbox, paper, crawl_reposts=True, rank_by="reposts")
    assert "2 posts, about 4 requests" in foretold(home)
    crawl(home, requests=3)
    assert calls(sandbox) == {"getRepostedBy": 2, "getQuotes": 1}
    crawl(home)
    assert calls(sandbox) == {"getRepostedBy": 1}
    assert set(query(home, "SELECT post_id, account_id, user_id FROM reposts")) == {
        (post.uri, paper.did, by.did)
        for post in (liked, spread)
        for by, _ in post.reposters
        if not by.opted_out
    }
    quotes = (
        "SELECT post_id, handle, quoted_id FROM posts JOIN accounts USING (account_id) WHERE quoted_id "
        "NOTNULL"
    )
    assert set(query(home, quotes)) == {(q.uri, q.author.handle, spread.uri) for q in spread.quotes[:2]}
    assert in_state(home, "complete") == {liked.uri, spread.uri}
    assert query(home, "SELECT check_name FROM quality_results WHERE NOT passed") == []
    assert (crawl(home), calls(sandbox)) == ("", {})

    world.undo_repost(leaver := world.person("reposter3.test"), spread)
    world.delete(deleted := spread.quotes[0])
    harvest(home)
    crawl(home)
    assert query(home, "SELECT user_id FROM reposts WHERE missing_at IS NOT NULL") == [(leaver.did,)]
    assert query(home, "SELECT post_id FROM posts WHERE missing_at IS NOT NULL") == [(deleted.uri,)]


def test_the_policy_takes_the_most_reposted_first_and_a_short_list_is_asked_again(
    home, sandbox, world, paper
):
    amplify(world, add_post(world, paper, likes=9), reposts=1)
    spread = amplify(world, add_post(world, paper, likes=1), reposts=2)
    spread.reposts = 40
    harvested(home, sandbox, paper, crawl_reposts=True)
    assert "to be read again" in crawl(home, requests=2, rank_by="reposts")
    assert query(home, "SELECT post_id, state, problem FROM post_crawls") == [
        (spread.uri, "partial", "the platform listed 2 of 40 reposts")
    ]


def test_mastodons_boosts_are_kept_and_one_that_goes_is_no_suspect(home):
    with running_mastodon() as stage:
        pipelines, author, other = Pipelines(home, stage), stage.account(), stage.account()
        own, foreign = stage.post(author, at=days_ago(3)), stage.post(other, at=days_ago(3))
        boost = stage.post(author, "", days_ago(1), boosts=stage.statuses[foreign])
        stage.repost(other, own)
        pipelines.follow(author, crawl_reposts=True)
        crawl(home)
        assert set(query(home, "SELECT post_id, account_id, user_id, created_at FROM reposts")) == {
            (foreign, other.id, author.id, days_ago(1)),
            (own, author.id, other.id, None),
        }
        pipelines.watch()
        stage.delete(boost)
        pipelines.watch()
        assert query(home, "FROM internal.suspicions") == []


def test_a_platform_whose_reposters_are_not_read_refuses_the_setting(home):
    source = {"name": "pages", "platform": "facebook", "token_env": "TOKEN", "crawl_reposts": True}
    with pytest.raises(InputError, match="only on Bluesky and Mastodon"):
        _ = configure(home, sources=[source]).settings
