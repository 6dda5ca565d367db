from tests.simulation import add_post, crawl, follow, harvest
from tests.web.pages import text


def test_pages_count_only_listed_rows_and_name_what_is_lacking(client, home, sandbox, world, paper):
    post, silent = add_post(world, paper, likes=20, comments=3), world.person("silent.test")
    add_post(world, silent)
    post.likes[0][0].active = False
    sandbox.tamper = lambda call, answer: (
        call.query.get("actor") == silent.did and answer.body.update(feed=[])
    )
    follow(home, sandbox, paper, silent)
    crawl(home)
    world.delete(post.replies[0]), post.likes.pop()
    harvest(home), crawl(home)
    overview = text(client.get("overview"))
    assert "18 likes, 2 comments" in overview
    assert "Interactions covered 95.2%" in overview
    assert "1 counted but not to be had" in overview
    assert "silent.test: its feed ended after 0 posts, and the account counts 1" in overview
    page = text(
        client.get("posts/post", params={"platform": "bluesky", "account": paper.did, "post": post.uri})
    )
    assert "2 collected, at every depth, and 1 no longer listed" in page
    assert "18 collected" in page
