"""Half a day in the life of a simulated council, whose posts go missing in every way that there is."""

import random
from datetime import datetime, timedelta

from crowdtrace.sandbox.clock import Script
from crowdtrace.sandbox.signing import LABELER
from crowdtrace.sandbox.world import Person, World

SLIP = "[Simulated] The harbour plan was decided long before the hearing."

_MEMBERS = ("mayor", "transport-chair", "harbour-board", "opposition-desk", "youth-council")
_SAYINGS = (
    "I will vote against {}.",
    "Nobody consulted us about {}.",
    "The figures on {} are wrong, and I can prove it.",
    "Proud of our work on {}.",
    "今天议会讨论了 {}。",
)
_SUBJECTS = ("the harbour plan", "bus fares", "the school budget", "the night market")
_POSTS_PER_HOUR = 3


class Story(Script):
    def __init__(self, world: World, start: datetime, end: datetime) -> None:
        super().__init__()
        self._world = world
        self._rng = random.Random(0)
        self.accounts = [world.populate(f"{name}.sandbox.test", 60, 30, 2, start) for name in _MEMBERS]
        for account, name in zip(self.accounts, _MEMBERS, strict=True):
            account.name = f"{name.replace('-', ' ').title()} (simulated)"
        span, minute = end - start, timedelta(minutes=1)
        for account in self.accounts:
            for _ in range(int(span / timedelta(hours=1) * _POSTS_PER_HOUR)):
                self.at(at := start + span * self._rng.random(), self._say, account, at)
        mayor, chair, board, opposition, youth = self.accounts
        original = board.posts[-5]
        world.repost(mayor, original, start - minute)
        world.repost(mayor, youth.posts[-1], start - minute)
        self.at(start + span * 0.15, world.take_down, opposition.posts[-1])
        self.at(start + span * 0.15, world.take_down, opposition.posts[-2])
        self.at(start + span * 0.25, setattr, chair.posts[-1], "hidden", True)
        self.at(start + span * 0.25, world.rewrite, mayor.posts[-1], "[Simulated] Edited: I never said that.")
        self.at(
            labelled_at := start + span * 0.3, world.label, chair.posts[-3], "!hide", labelled_at, LABELER
        )
        self.at(start + span * 0.35, world.delete, original)
        self.at(start + span * 0.35, world.undo_repost, mayor, youth.posts[-1])
        self.at(start + span * 0.65, world.reverse_takedown, opposition.posts[-2])
        self.at(start + span * 0.75, world.set_status, youth, True, "suspended")
        self.at(at := start + span * 0.86, self._slip, mayor, at)
        self.at(end - minute, world.delete, mayor.posts[-2])
        self.at(end - minute, world.take_down, opposition.posts[-3])
        # Only a sample finds these, so there are several.
        for post in board.posts[:24:3]:
            self.at(start + minute, setattr, post, "withheld", True)

    def _slip(self, account: Person, at: datetime) -> None:
        """It comes and goes between two rounds, so only the stream can tell of it."""
        self.at(at + timedelta(seconds=40), self._world.delete, self._world.post(account, SLIP, at))

    def _say(self, account: Person, at: datetime) -> None:
        rng, subject = self._rng, self._rng.choice(_SUBJECTS)
        text = f"[Simulated] {rng.choice(_SAYINGS).format(subject)}"
        post = self._world.post(account, text, at.replace(microsecond=0))
        post.reposts = int(rng.lognormvariate(2, 1.3))
        post.image_alt = f"A simulated picture of {subject}" if rng.random() < 0.2 else None
        if rng.random() < 0.2:
            remove = self._world.take_down if rng.random() < 0.3 else self._world.delete
            self.at(at + timedelta(hours=rng.lognormvariate(0.5, 1)), remove, post)
