"""Rounds of the watch against the sandbox, on a clock that the test moves."""

import sqlite3
from contextlib import closing, suppress
from datetime import timedelta

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from crowdtrace.sandbox.clock import FastClock
from tests.simulation import source_on
from tests.support import configure, query


def healthy(call, answer):
    """A `tamper` that changes nothing."""


class Watching:
    def __init__(self, home, sandbox):
        self.home, self.sandbox, self.world = home, sandbox, sandbox.world
        self.clock = FastClock(utc_now())

    def follow(self, *accounts, top_level=None, **settings):
        source = source_on(self.sandbox, *accounts, **{"watch": True, "recheck_share": 0, **settings})
        configure(self.home, sources=[source], **{"allow_private_addresses": True, **(top_level or {})})

    def stream(self, *accounts, **settings):
        """Follow them with the sandbox's streams, and run the round that finds their ids."""
        self.sandbox.streams.start(self.now)
        self.follow(*accounts, stream_url=self.sandbox.stream_url, **settings)
        return self.round(0)

    def wait(self, **span):
        self.clock.advance(timedelta(**span))
        return self.now()

    def say(self, author, text, parent=None):
        return self.world.post(author, text, self.wait(seconds=1), parent)

    def calls_to(self, method):
        return [call for call in self.sandbox.calls if call.method.endswith(method)]

    def post(self, author, count=1):
        """Posts a second apart, oldest first."""
        posts = []
        for number in range(count):
            self.clock.advance(timedelta(seconds=1))
            posts.append(self.world.post(author, f"Post {number}", self.now().replace(microsecond=0)))
        return posts

    def now(self):
        return self.clock.moment()

    def round(self, after_minutes=5, poll_all=True):
        self.clock.advance(timedelta(minutes=after_minutes))
        self.sandbox.calls.clear()
        return " ".join(run_round(Home(self.home.path), WatchOptions(poll_all=poll_all), self.clock))

    def round_that_may_fail(self, **options):
        with suppress(CrowdtraceError):
            self.round(**options)

    def looked_up(self):
        return [uri for call in self.sandbox.calls for uri in call.query.get("uris", "").split()]

    def deletions(self):
        rows = query(self.home, "SELECT post_id, cause, certainty FROM deletions WHERE restored_at IS NULL")
        assert len({row[0] for row in rows}) == len(rows)
        return {post_id: f"{cause}, {certainty}" for post_id, cause, certainty in rows}

    def suspects(self):
        return dict(query(self.home, "SELECT post_id, state FROM suspects"))

    def events(self):
        return query(self.home, "SELECT account_id, kind FROM account_events ORDER BY account_id, number")

    def return_to_the_present(self):
        """For steps on the real clock, which would else wait for the turns that this one has taken."""
        with closing(sqlite3.connect(self.home.path / "ledger.sqlite")) as ledger, ledger:
            ledger.execute("DELETE FROM hosts")
