"""Whatever happens to a timeline, no deletion is false, and none that could be observed is missed."""

import random
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from crowdtrace.core.home import Home
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from tests.features.deletions.watching import Watching
from tests.support import query

pytestmark = pytest.mark.slow

ACCOUNTS, STORMY_ROUNDS, CALM_ROUNDS = 12, 6, 4
VERDICTS = {
    "deleted": "author, confirmed",
    "taken down": "moderator, confirmed",
    "hidden": "unknown, presumed",
}


class Chaos:
    def __init__(self, watch, rng):
        self.watch, self.world, self.rng = watch, watch.world, rng
        self.accounts = [self.world.person(f"a{number}.test") for number in range(ACCOUNTS)]
        self.stranger = self.world.person("stranger.test")
        # For each post, its removals: the kind, the time, and whether it stands.
        self.removals = {}
        for account in self.accounts:
            watch.post(account, rng.randint(0, 25))

    def stir(self):
        rng, world, now = self.rng, self.world, self.watch.now()
        for account in self.accounts:
            self.watch.post(account, rng.choice((0, 1, 2, 14)))
            if rng.random() < 0.5:
                post = world.post(account, "Misdated", now)
                post.created_at += timedelta(seconds=rng.choice((-40, -2000, -(10**8), 10**8)))
            if rng.random() < 0.5:
                world.repost(account, rng.choice([*self.watch.post(self.stranger), *account.posts]), now)
            account.pinned = rng.sample(account.posts, min(len(account.posts), rng.choice((0, 0, 2))))
            account.fate = rng.choice([None] * 9 + ["suspended"])
            account.active = rng.random() > 0.05
            for post in list(account.posts):
                post.unlisted = rng.random() < 0.1
                if rng.random() < 0.04 and not self.account_status(post.uri):
                    self.remove(post, rng.choice(list(VERDICTS)))
        for uri in self.removals:
            if self.account_status(uri) and rng.random() < 0.1:
                self.bring_back(uri)
        self.watch.sandbox.outages = {name for name in ("appview", "pds", "directory") if rng.random() < 0.12}

    def calm(self):
        self.watch.sandbox.outages, self.watch.sandbox.tamper = set(), lambda *_: None
        for account in self.accounts:
            account.fate, account.active = None, True

    def remove(self, post, kind):
        self.removals.setdefault(post.uri, []).append([kind, self.watch.now(), True])
        post.taken_down, post.hidden = kind == "taken down", kind == "hidden"
        if kind == "deleted":
            self.world.delete(post)

    def bring_back(self, uri):
        self.removals[uri][-1][2] = False
        if uri in self.world.deleted:
            self.world.restore(self.world.deleted[uri])
        self.world.posts[uri].taken_down = self.world.posts[uri].hidden = False

    def account_status(self, uri):
        return uri in self.removals and self.removals[uri][-1][2]

    def misbehave(self, call, answer):
        fault = self.rng.random()
        if fault < 0.03:
            answer.status, answer.headers = 429, {"Retry-After": "7"}
        elif fault < 0.06:
            answer.status = 502
        elif fault < 0.12 and call.method.endswith("getAuthorFeed") and answer.status == 200:
            # A short page, an empty one, or one that wrongly claims to be the last.
            del answer.body["feed"][self.rng.randint(0, 3) :]
            if self.rng.random() < 0.3:
                answer.body.pop("cursor", None)


@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_no_deletion_is_false_and_none_is_missed(tmp_path_factory, seed):
    with Sandbox(World()) as sandbox:
        watch = Watching(Home(tmp_path_factory.mktemp("home")), sandbox)
        chaos = Chaos(watch, random.Random(seed))
        sandbox.appview.max_page_size, sandbox.tamper = 6, chaos.misbehave
        ungated = {"quality": {"deleted_share": 1}}
        watch.follow(*chaos.accounts, watch_posts=12, recheck_share=0.6, top_level=ungated)
        for number in range(STORMY_ROUNDS + CALM_ROUNDS):
            chaos.stir() if number < STORMY_ROUNDS else chaos.calm()
            watch.round_that_may_fail()
            rows = query(
                watch.home,
                "SELECT post_id, cause || ', ' || certainty, last_seen_at, confirmed_at FROM deletions",
            )
            for uri, verdict, after, before in rows:
                true = [
                    VERDICTS[kind] for kind, at, _ in chaos.removals.get(uri, ()) if after <= at <= before
                ]
                assert verdict in true, (uri, verdict)

        seen = {row[0] for row in query(watch.home, "SELECT post_id FROM posts")}
        observable = {uri for uri in seen if chaos.account_status(uri)}
        assert set(watch.deletions()) == observable != set()
        assert watch.suspects() == {}
