from crowdtrace.core.time import utc_now
from tests.features.posts.crawls import harvested, refuse_posts
from tests.simulation import (
    NOW,
    add_likes,
    add_post,
    calls,
    crawl,
    dropped,
    follow,
    harvest,
    in_state,
    stored,
    truth,
    uris,
)


def test_only_grown_posts_are_crawled_again_and_only_their_new_likes(home, sandbox, world, paper):
    grown, _ = add_post(world, paper, likes=350, comments=1), add_post(world, paper, likes=5, comments=1)
    follow(home, sandbox, paper)
    crawl(home)
    add_likes(world, grown, 30, utc_now())
    harvested(home, sandbox, paper)
    crawl(home)
    assert calls(sandbox) == {"getLikes": 1}
    world.post(paper, "A late reply", NOW, grown)
    harvested(home, sandbox, paper)
    crawl(home)
    assert calls(sandbox) == {"getPostThread": 1}
    assert stored(home) == truth(paper)


def test_recrawls_keep_to_their_share_of_the_budget(home, sandbox, world, paper):
    old = [add_post(world, paper, likes=50) for _ in range(10)]
    follow(home, sandbox, paper)
    crawl(home)
    for post in old:
        add_likes(world, post, 1, utc_now())
    for _ in range(10):
        add_post(world, paper, likes=1)
    harvested(home, sandbox, paper, recrawl_share=0.3)
    crawl(home, requests=10)
    asked = [call.query["uri"] for call in sandbox.calls]
    assert (len(asked), len(set(asked) & uris(old))) == (10, 3)


def test_hidden_likes_do_not_cause_endless_recrawls(home, sandbox, world, paper):
    post = add_post(world, paper, likes=10)
    post.likes[0][0].active = False
    post.likes[1][0].opted_out = True
    follow(home, sandbox, paper)
    crawl(home)
    assert len(stored(home)["likes"]) == 8
    assert list(dropped(home).values()) == [1]
    harvested(home, sandbox, paper)
    crawl(home)
    assert not calls(sandbox)


def test_likes_that_were_taken_back_do_not_hide_new_ones(home, sandbox, world, paper):
    post = add_post(world, paper, likes=100)
    follow(home, sandbox, paper)
    crawl(home)
    del post.likes[:20]
    for name, likes in (("second", 30), ("third", 15)):
        post.likes += [(world.person(f"{name}{number}.test"), utc_now()) for number in range(likes)]
        harvest(home), crawl(home)
    assert set(truth(paper)["likes"]) <= set(stored(home)["likes"])


def test_recrawls_that_always_fail_do_not_hold_back_new_posts(home, sandbox, world, paper):
    old = [add_post(world, paper, likes=5) for _ in range(3)]
    follow(home, sandbox, paper)
    crawl(home)
    for post in old:
        add_likes(world, post, 1, utc_now())
    new = add_post(world, paper, likes=1)
    harvest(home)
    refuse_posts(sandbox, old)
    crawl(home)
    assert in_state(home, "complete") == {new.uri}
