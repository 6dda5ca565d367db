"""Posts, deletions, takedowns and reversals, seen through empty, short, stale, HTML and forged replies."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import END, Clock, utc_now
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from crowdtrace.sandbox.signing import Repository
from tests.features.posts.test_unreliable_server import listed, run
from tests.simulation import add_post, truth
from tests.support import query
from tests.unreliable import Unreliable

pytestmark = pytest.mark.slow

STORMY_ROUNDS, HEALTHY_ROUNDS = 6, 3
FORGER = "did:plc:forger"


class Forging(Unreliable):
    faults = (*Unreliable.faults, "forged", "forged")

    def __init__(self, seed, labeler):
        super().__init__(seed, share=0.35, most_faults=3)
        self._labeler = labeler

    def forged(self, call, answer, dice, earlier):
        if call.method.endswith("sync.getRecord"):
            # An empty repository: with a stranger's key, of a stranger, or from before the account's posts.
            did, now = call.query["did"], utc_now()
            forgeries = ((did, now, FORGER), (FORGER, now, FORGER), (did, now - timedelta(days=900), did))
            owner, at, signer = dice.choice(forgeries)
            answer.body = Repository(owner, {}, at, signer).proof("any/path")
        elif call.method.endswith("repo.getRecord"):
            answer.status, answer.body = 400, {"error": "RecordNotFound"}
        elif call.method.endswith("queryLabels"):
            label = {"src": self._labeler, "val": "!takedown", "cts": utc_now().isoformat()}
            label |= {"neg": dice.random() < 0.3, "sig": {"$bytes": "B" * 86}}
            answer.body = {"labels": [{**label, "uri": uri} for uri in call.query["uriPatterns"].split()]}
        else:
            return False
        return True


@dataclass
class Removal:
    cause: str
    at: datetime
    undone_at: datetime = END


class History:
    def __init__(self, world, dice):
        self.world, self.dice = world, dice
        self.accounts = [world.person(f"paper{number}.test") for number in range(4)]
        self.posts = [self._post(account, days=40 - day) for account in self.accounts for day in range(14)]
        self.removals = {}
        self.texts = {}

    def _post(self, account, days):
        return add_post(self.world, account, days, *self.dice.choice(((0, 0), (0, 0), (0, 0), (5, 2))))

    def stir(self):
        dice = self.dice
        self.posts.append(self._post(dice.choice(self.accounts), days=2 - len(self.posts) / 1000))
        # Those that have a history are the likelier to get more of it.
        eventful = [post for post in self.posts if post.uri in self.removals]
        for post in dice.sample(self.posts, 6) + dice.sample(eventful, len(eventful) // 3):
            removals = self.removals.setdefault(post.uri, [])
            action = dice.choice(("delete", "take down", "take down", "edit", "hide"))
            if post.taken_down and dice.random() < 0.7:
                post.taken_down = False
                next(r for r in reversed(removals) if r.cause == "moderator").undone_at = utc_now()
            if action == "delete" and post.uri in self.world.posts:
                self.world.delete(post)
                removals.append(Removal("author", utc_now()))
            elif action == "take down" and not post.taken_down:
                post.taken_down = True
                removals.append(Removal("moderator", utc_now()))
            elif action == "hide":
                post.hidden = not post.hidden
            elif action == "edit":
                texts = self.texts.setdefault(post.uri, [post.text])
                texts.append(f"Version {len(texts)}")
                post.text = texts[-1]

    def verdict(self, post):
        if post.taken_down:
            return "moderator, confirmed"
        if post.uri in self.world.deleted:
            return "author, confirmed"
        return "unknown, presumed" if post.hidden else None


def watch_and_check(home, history):
    with suppress(CrowdtraceError):
        list(run_round(Home(home.path), WatchOptions(poll_all=True)))
    confirmed = (
        "SELECT post_id, cause, last_seen_at, confirmed_at FROM deletions WHERE certainty = 'confirmed'"
    )
    for uri, cause, after, before in query(home, confirmed):
        removals = history.removals.get(uri, ())
        assert any(r.cause == cause and r.at <= before and after <= r.undone_at for r in removals), (
            uri,
            cause,
        )
    for uri, old, new in query(home, "SELECT post_id, old_text, new_text FROM post_edits"):
        assert history.texts[uri].index(old) < history.texts[uri].index(new)


@pytest.mark.parametrize("seed", range(2))
def test_no_confirmed_verdict_is_false_and_healthy_rounds_end_at_the_truth(
    watch, home, sandbox, world, seed, monkeypatch, request
):
    # The waits between retries are a hundredth as long.
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: asyncio.sleep(seconds / 100))
    seed = f"{request.config.getoption('--fault-seed')} {seed}"
    history = History(world, random.Random(seed))
    # Batches are not to wait for a reader's decision.
    lenient = {name: {"severity": "warning"} for name in ("volume", "fetched_share")}
    watch.follow(*history.accounts, recheck_share=0.3, top_level={"quality": {**lenient, "deleted_share": 1}})
    sandbox.tamper = server = Forging(seed, sandbox.settings["labeler"])
    for number in range(STORMY_ROUNDS + HEALTHY_ROUNDS):
        server.share *= number < STORMY_ROUNDS
        watch_and_check(home, history)
        if number % 3 == 0 or number >= STORMY_ROUNDS:
            run(home)
        if number < STORMY_ROUNDS:
            history.stir()
    assert server.struck.keys() == set(server.faults)

    stored = {uri for (uri,) in query(home, "SELECT post_id FROM posts")}
    verdicts = {post.uri: history.verdict(post) for post in history.posts if post.uri in stored}
    assert watch.deletions() == {uri: verdict for uri, verdict in verdicts.items() if verdict}
    assert len(set(verdicts.values())) == 4
    assert (watch.suspects(), query(home, "FROM watch_gaps WHERE ended_at IS NULL")) == ({}, [])
    shown = {post.uri for post in history.posts if not history.verdict(post)}
    found, true = (
        {table: [row for row in rows if row[0] in shown] for table, rows in tables.items()}
        for tables in (listed(home), truth(*history.accounts))
    )
    assert found == true
