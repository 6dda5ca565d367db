"""Running the harvest and the crawl against the sandbox, and comparing the store with its truth."""

from collections import Counter
from datetime import timedelta

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts import CrawlOptions, HarvestOptions, harvest_or_crawl
from tests.support import configure, query

NOW = utc_now().replace(microsecond=0)


def days_ago(days):
    return NOW - timedelta(days=days)


def source_on(sandbox, *accounts, **settings):
    defaults = {"name": "news", "requests_per_second": 5000, **sandbox.settings}
    return {**defaults, "accounts": [account.handle for account in accounts], **settings}


def follow(home, sandbox, *accounts, **settings):
    configure(home, sources=[source_on(sandbox, *accounts, **settings)])


def harvest(home, **options):
    return " ".join(harvest_or_crawl(Home(home.path), HarvestOptions(**options)))


def crawl(home, **options):
    return " ".join(harvest_or_crawl(Home(home.path), CrawlOptions(**options)))


def add_post(world, author, days=2, likes=0, comments=0):
    post = world.post(author, f"{likes} likes", days_ago(days))
    add_likes(world, post, likes, post.created_at)
    for number in range(comments):
        world.post(world.person(f"commenter{number}.test"), "A comment", post.created_at, post)
    return post


def add_likes(world, post, likes, at):
    first = len(post.likes)
    post.likes += [(world.person(f"fan{number}.test"), at) for number in range(first, first + likes)]


def calls(sandbox):
    """The requests since the last look, by the last part of the method's name."""
    counted = Counter(call.method.rpartition(".")[2] for call in sandbox.calls)
    sandbox.calls.clear()
    return counted


def in_state(home, state):
    return {row[0] for row in query(home, "SELECT post_id FROM post_coverage WHERE state = ?", [state])}


def uris(posts):
    return {post.uri for post in posts}


def stored(home):
    """Sorted lists, so that a row stored twice shows."""
    return {
        "posts": sorted(
            query(home, "SELECT post_id, text, created_at, like_count, comment_count FROM posts")
        ),
        "comments": sorted(
            query(home, "SELECT post_id, comment_id, parent_id, author_id, text FROM comments")
        ),
        "likes": sorted(query(home, "SELECT post_id, coalesce(comment_id, post_id), user_id FROM likes")),
    }


def truth(*accounts):
    posts = [post for account in accounts for post in account.posts if not post.parent]
    return {
        "posts": sorted((p.uri, p.text, p.created_at, len(p.likes), len(p.replies)) for p in posts),
        "comments": sorted(
            (p.uri, c.uri, c.parent.uri, c.author.did, c.text) for p in posts for c in p.thread()
        ),
        "likes": sorted(
            (p.uri, liked.uri, fan.did) for p in posts for liked in (p, *p.thread()) for fan, _ in liked.likes
        ),
    }


def dropped(home):
    return dict(query(home, "SELECT reason, sum(records) FROM dropped_records GROUP BY reason"))
