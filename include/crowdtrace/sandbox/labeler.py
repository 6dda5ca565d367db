"""The simulated moderation service. It signs its labels, and shows a reversal as a negated one."""

import threading
from base64 import b64encode
from datetime import timedelta
from typing import Any

from crowdtrace.core.time import BEGINNING, utc_now
from crowdtrace.sandbox.signing import sign
from crowdtrace.sandbox.world import World

LABELER = "did:plc:simulatedmoderationteam"


class Labeler:
    def __init__(self, world: World) -> None:
        self._world = world
        self._labels: dict[tuple[str, str], dict[str, Any]] = {}
        self._last_made_at = BEGINNING
        self._lock = threading.Lock()

    def labels(self, subjects: list[str]) -> list[dict[str, Any]]:
        """Each label's last state. One is made when it is first asked for. A takedown's outlives the post."""
        with self._lock:
            for subject in subjects:
                post = self._world.posts.get(subject) or self._world.deleted.get(subject)
                fate = person.fate if (person := self._world.people.get(subject)) else None
                self._set(subject, "!takedown", bool(post and post.taken_down) or fate == "taken down")
                self._set(subject, "!suspend", fate == "suspended")
            keys = ((subject, value) for subject in subjects for value in ("!takedown", "!suspend"))
            return [self._labels[key] for key in keys if key in self._labels]

    def _set(self, subject: str, value: str, stands: bool) -> None:
        last = self._labels.get((subject, value))
        if stands != bool(last and not last.get("neg")):
            self._last_made_at = max(utc_now(), self._last_made_at + timedelta(milliseconds=1))
            made_at = self._last_made_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            label = {"ver": 1, "src": LABELER, "uri": subject, "val": value, "cts": made_at}
            label |= {} if stands else {"neg": True}
            signature = b64encode(sign(LABELER, label)).decode().rstrip("=")
            self._labels[subject, value] = {**label, "sig": {"$bytes": signature}}
