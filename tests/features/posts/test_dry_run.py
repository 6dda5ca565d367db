from datetime import timedelta

from crowdtrace.core.time import utc_now
from tests.features.posts.crawls import foretold, harvested, large_and_small
from tests.simulation import (
    add_likes,
    add_post,
    calls,
    crawl,
    follow,
    harvest,
)


def test_a_dry_run_sends_nothing_and_foretells_the_run(home, sandbox, world, today):
    large, small = large_and_small(world)
    harvested(home, sandbox, large, small)
    told = foretold(home, requests=10)
    assert not calls(sandbox)
    assert "This run: 10 posts, about 10 requests" in told
    assert told.count("0.0% ->  25.0%") == 2
    assert "everything outstanding: 40 posts, about 40 requests" in told
    assert f"Finishes on {today + timedelta(3)}" in told


def test_a_dry_run_allows_for_deadlines_the_watch_recrawls_and_unharvested_accounts(
    home, sandbox, world, paper, today
):
    posts = [add_post(world, paper, likes=1) for _ in range(100)]
    harvested(home, sandbox, paper)
    follow(home, sandbox, paper, world.person("new.test"), requests_per_second=0.5)
    assert "Not counted: harvesting new.test," in foretold(home)
    assert f"Finishes on {today + timedelta(3)}" in foretold(home, minutes=1)
    follow(home, sandbox, paper, requests_per_day=24, watch=True)
    assert "up to 12 requests" in foretold(home)
    follow(home, sandbox, paper)
    crawl(home)
    for post in posts:
        add_likes(world, post, 1, utc_now())
    harvest(home)
    assert f"Finishes on {today + timedelta(9)}" in foretold(home, requests=50)
