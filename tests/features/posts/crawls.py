"""Helpers that the tests of the ranked crawl share."""

from crowdtrace.core.home import Home
from crowdtrace.features.posts.crawl_plan import dry_run
from crowdtrace.features.posts.run import PlatformRun, RunOptions
from tests.simulation import (
    NOW,
    add_post,
    calls,
    follow,
    harvest,
    uris,
)
from tests.support import query


def harvested(home, sandbox, *accounts, **settings):
    follow(home, sandbox, *accounts, **settings)
    harvest(home)
    calls(sandbox)


def coverage(home):
    shares = "SELECT account_id, sum(interactions_covered) / sum(interactions) FROM post_coverage GROUP BY 1"
    return dict(query(home, shares))


def large_and_small(world):
    large, small = world.person("large.test"), world.person("small.test")
    for _ in range(20):
        add_post(world, large, likes=90), add_post(world, small, likes=2)
    return large, small


def refuse_posts(sandbox, posts):
    def refuse(call, answer):
        answer.status = 403 if call.query.get("uri") in uris(posts) else answer.status

    sandbox.tamper = refuse


def foretold(home, **options):
    return dry_run(
        Home(home.path), PlatformRun(id="dry", kind="crawl", started_at=NOW, options=RunOptions(**options))
    )
