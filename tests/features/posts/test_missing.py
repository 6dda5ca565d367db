"""Posts, comments and likes that a full listing no longer has."""

import csv
import random
import shutil

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from crowdtrace.features.posts.projection import read_network
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import publish
from crowdtrace.store.connection import reading
from tests.features.posts.crawls import harvested
from tests.simulation import NOW, add_likes, add_post, calls, crawl, follow, harvest, in_state, uris
from tests.support import cli, query

pytestmark = pytest.mark.slow


def missing(home, table):
    name = {"posts": "post_id", "comments": "comment_id", "likes": "user_id"}[table]
    return {row[0] for row in query(home, f"SELECT {name} FROM {table} WHERE missing_at IS NOT NULL")}


def again(home):
    harvest(home)
    crawl(home)


def test_a_fallen_comment_count_causes_one_recrawl(home, sandbox, world, paper):
    post = add_post(world, paper, comments=3)
    follow(home, sandbox, paper)
    crawl(home)
    world.delete(post.replies[0])
    harvested(home, sandbox, paper)
    crawl(home)
    assert calls(sandbox) == {"getPostThread": 1}
    harvested(home, sandbox, paper)
    crawl(home)
    assert not calls(sandbox)


def test_a_deleted_comment_leaves_counts_and_networks_until_it_is_back(home, sandbox, world, paper):
    post = add_post(world, paper, comments=3)
    gone = post.replies[0]
    below = world.post(world.person("below.test"), "Below it", NOW, gone)
    add_likes(world, gone, 1, NOW)
    follow(home, sandbox, paper)
    crawl(home)
    world.delete(gone)
    again(home)
    assert (missing(home, "comments"), len(missing(home, "likes"))) == (uris([gone, below]), 1)
    assert query(home, "SELECT state, comments_covered FROM post_crawls") == [("complete", 2)]
    with reading(home) as con:
        assert set(read_network(con, "paper.test").nodes["id"]) == {
            reply.author.did for reply in post.replies
        }
    world.restore(gone)
    again(home)
    assert missing(home, "comments") == missing(home, "likes") == set()


def test_the_last_comment_can_go_missing(home, sandbox, world, paper):
    [comment] = add_post(world, paper, comments=1).replies
    follow(home, sandbox, paper)
    crawl(home)
    world.delete(comment)
    again(home)
    assert missing(home, "comments") == {comment.uri}


@pytest.mark.parametrize("new_likes", [0, 30])
def test_likes_that_were_taken_back_are_missing(home, sandbox, world, paper, new_likes):
    post = add_post(world, paper, likes=250)
    follow(home, sandbox, paper)
    crawl(home)
    taken_back, post.likes = post.likes[:20], post.likes[20:]
    post.likes += [(world.person(f"new{number}.test"), utc_now()) for number in range(new_likes)]
    again(home)
    assert missing(home, "likes") == {fan.did for fan, _ in taken_back}
    assert query(home, "SELECT likes_covered FROM post_crawls") == [(230 + new_likes,)]


def test_empty_and_short_replies_mark_nothing(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=2 + number / 10) for number in range(20)]
    post = add_post(world, paper, likes=20, comments=10)
    follow(home, sandbox, paper)
    crawl(home)
    world.delete(post.replies[0])
    del post.likes[0]
    harvest(home)

    def spoil(_, answer):
        holder = answer.body.get("thread", answer.body)
        for name in {"feed", "likes", "replies"} & holder.keys():
            holder[name] = holder[name][:kept]

    sandbox.tamper = spoil
    for kept in (0, 3, 3, 3):  # noqa: B007
        again(home)
        assert [missing(home, table) for table in ("posts", "comments", "likes")] == [set()] * 3
    assert len(posts) + 1 == len(query(home, "FROM posts"))


@pytest.mark.parametrize("place", [0, 1, 2], ids=["newest", "middle", "oldest"])
def test_a_post_that_the_next_harvest_lacks_is_missing_and_no_deletion(home, sandbox, world, paper, place):
    posts = [add_post(world, paper, days=days, likes=1) for days in (2, 20, 40)]
    harvested(home, sandbox, paper)
    world.delete(posts[place])
    again(home)
    assert missing(home, "posts") == in_state(home, "unavailable") == {posts[place].uri}
    assert (calls(sandbox)["getLikes"], query(home, "FROM deletions")) == (2, [])
    world.restore(posts[place])
    again(home)
    assert (missing(home, "posts"), in_state(home, "complete")) == (set(), uris(posts))


def test_a_loss_that_the_count_does_not_show_takes_a_second_read(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=2 + number) for number in range(20)]
    harvested(home, sandbox, paper)
    posts[1].taken_down = True
    harvest(home)
    assert not missing(home, "posts")
    harvest(home)
    assert missing(home, "posts") == {posts[1].uri}


def test_a_walk_speaks_only_for_its_own_stretch_and_kind(home, sandbox, world, paper, tmp_path):
    posts = [add_post(world, paper, days=1 + number / 5) for number in range(250)]
    world.post(paper, "A reply", NOW, posts[0])
    with (file := tmp_path / "posts.csv").open("w") as out:
        csv.writer(out).writerows(
            [
                ["account_id", "post_id", "created_at", "likes"],
                [paper.did, "imported", posts[3].created_at, 1],
            ]
        )
    cli(home, "import", "posts", file, "--platform", "bluesky")
    harvested(home, sandbox, paper, include_replies=True)
    for _ in range(3):
        harvested(home, sandbox, paper)
    world.delete(posts[5]), world.delete(posts[200])
    harvest(home)
    assert missing(home, "posts") == {posts[5].uri}
    assert query(home, "SELECT account_id FROM posts WHERE post_id = 'imported'") == [(paper.did,)]


def test_a_poll_that_lists_an_unchanged_post_takes_the_mark_away(home, sandbox, world, paper):
    posts = [add_post(world, paper, days=2 + number) for number in range(3)]
    harvested(home, sandbox, paper, watch=True)
    list(run_round(Home(home.path), WatchOptions(poll_all=True)))
    world.delete(posts[1])
    harvest(home)
    assert missing(home, "posts") == {posts[1].uri}
    world.restore(posts[1])
    list(run_round(Home(home.path), WatchOptions(poll_all=True)))
    assert not missing(home, "posts")


def test_a_deleted_post_whose_likes_are_still_listed_is_not_complete(home, sandbox, world, paper):
    gone, *kept = (add_post(world, paper, likes=2) for _ in range(30))
    harvested(home, sandbox, paper)
    world.delete(gone)
    assert "Crawled 29 posts in full, 1 no longer available" in crawl(home)
    assert (in_state(home, "unavailable"), in_state(home, "complete")) == ({gone.uri}, uris(kept))
    assert calls(sandbox) == {"getLikes": 30, "getPosts": 2, "getPostThread": 1}


def test_an_empty_lookup_does_not_make_a_post_unavailable(home, sandbox, world, paper):
    post = add_post(world, paper, likes=2)
    harvested(home, sandbox, paper)
    sandbox.tamper = lambda _, answer: answer.body.update(posts=[])
    crawl(home)
    assert in_state(home, "complete") == {post.uri}


def test_marks_are_the_same_in_any_order_of_publishing(tmp_path, home, sandbox, world, paper):
    posts = [add_post(world, paper, days=2 + number, likes=4, comments=4) for number in range(4)]
    follow(home, sandbox, paper)
    crawl(home)
    for post in posts[:2]:
        world.delete(post), world.delete(posts[3].replies[0]), posts[3].likes.pop()
        again(home)
    world.restore(posts[0])
    again(home)
    assert [len(missing(home, table)) for table in ("posts", "comments", "likes")] == [1, 2, 2]
    batch_ids = [row[0] for row in query(home, "SELECT batch_id FROM batches")]
    for seed in range(2):
        shuffled = Home(tmp_path / f"shuffled-{seed}")
        shutil.copytree(home.path / "staging", shuffled.path / "staging")
        for batch_id in random.Random(seed).sample(batch_ids, len(batch_ids)):
            publish(Batch(shuffled, batch_id))
        for table in ("posts", "comments", "likes", "post_coverage"):
            assert query(shuffled, f"FROM {table} ORDER BY ALL") == query(home, f"FROM {table} ORDER BY ALL")


def test_a_comment_that_a_short_thread_lacks_is_not_shared(home, sandbox, world, paper, tmp_path):
    deleted, hidden, kept = add_post(world, paper, comments=3).replies
    deleted.text, kept.text = "Taken back by its author", "Still standing"
    follow(home, sandbox, paper)
    crawl(home)
    world.delete(deleted)
    hidden.hidden = True
    harvest(home)
    for _ in range(3):
        crawl(home)
    assert query(home, "SELECT state FROM post_crawls") == [("short",)]
    cli(home, "export", "comments", "--share", "--to", shared := tmp_path / "comments.csv")
    assert [post.text in shared.read_text("utf-8") for post in (deleted, kept)] == [False, True]
