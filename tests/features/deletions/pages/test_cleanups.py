"""Posts that go at one fixed age are flagged. A purge, and posts of any age, are not."""

from datetime import timedelta

from tests.features.deletions.watching import Watching
from tests.support import query
from tests.web.pages import text


def test_an_account_whose_posts_go_at_one_age_is_flagged(home, sandbox, world, client):
    watch = Watching(home, sandbox)
    tidy, purger, careless = accounts = [
        world.person(f"{name}.test") for name in ("tidy", "purger", "careless")
    ]
    start, hour = watch.now().replace(microsecond=0), timedelta(hours=1)
    doomed = []
    for step in range(6):
        goes_at = start + (step // 2 * 6 + 1) * hour
        doomed += [
            (goes_at, world.post(tidy, "A week old", goes_at - 168 * hour)),
            (start + hour, world.post(purger, "About a week old", start - (160 + 3 * step) * hour)),
            (goes_at, world.post(careless, "Of any age", start - 3**step * hour)),
        ]
    watch.follow(*accounts, top_level={"quality": {"deleted_share": 1}})
    watch.round()
    for _ in range(3):
        watch.clock.advance(6 * hour)
        for goes_at, post in doomed:
            if goes_at < watch.now() and post.uri in world.posts:
                world.delete(post)
        watch.round(after_minutes=0)
    assert len(watch.deletions()) == 18
    flagged = "SELECT account_id, round(age_hours / 24), at_that_age, deletions FROM automatic_cleanups"
    assert query(watch.home, flagged) == [(tidy.did, 7, 6, 6)]
    assert "tidy.test: 6 of 6 after about 7" in text(client.get("deletions"))
    assert 'id="cleanups"' not in client.get("deletions", params={"account": purger.did}).text
