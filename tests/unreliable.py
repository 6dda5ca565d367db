"""A `tamper` for the sandbox that answers badly at random, as a strained server or its cache does."""

import random
import threading
from collections import Counter
from copy import deepcopy

_LISTS = ("feed", "likes", "posts", "labels")


def _list_in(answer):
    """The object that holds the reply's list, and the list's name. (None, None) if it has no entries."""
    body = answer.body if answer.status == 200 and isinstance(answer.body, dict) else {}
    holder, names = (body["thread"], ("replies",)) if "thread" in body else (body, _LISTS)
    return next(((holder, name) for name in names if holder.get(name)), (None, None))


class Unreliable:
    """Set it as `sandbox.tamper`. A fault is a method, which says whether it could spoil the answer.

    Each request has its own seeded dice, so the order in which requests arrive changes nothing.
    """

    faults = ("empty", "short", "stale", "html")

    def __init__(self, seed, share=0.3, most_faults=None):
        # The share of the answers to spoil. Set it to 0 for a healthy server.
        self.share = share
        # How often each fault has struck.
        self.struck = Counter()
        self._seed = seed
        # For one request. Without a limit, bad luck can outlast any bounded number of re-reads.
        self._most_faults = most_faults
        self._asked, self._spoiled, self._earlier = Counter(), Counter(), {}
        self._lock = threading.Lock()

    def __call__(self, call, answer):
        request = (call.method, *sorted(call.query.items()))
        with self._lock:
            self._asked[request] += 1
            dice = random.Random(f"{self._seed} {request} {self._asked[request]}")
            earlier, true = self._earlier.setdefault(request, []), deepcopy(answer)
            if dice.random() < self.share and self._spoiled[request] != self._most_faults:
                fault = dice.choice(self.faults)
                if getattr(self, fault)(call, answer, dice, earlier):
                    self.struck[fault] += 1
                    self._spoiled[request] += 1
            earlier.append(true)

    def empty(self, call, answer, dice, earlier):
        return self._keep(answer, dice, lambda entries: [])

    def short(self, call, answer, dice, earlier):
        """The first half of the list, or every second entry."""
        halves = (lambda entries: entries[: len(entries) // 2], lambda entries: entries[1::2])
        return self._keep(answer, dice, dice.choice(halves))

    def stale(self, call, answer, dice, earlier):
        """What was once the true answer to this request."""
        outdated = [old for old in earlier if old != answer]
        if outdated:
            vars(answer).update(vars(deepcopy(dice.choice(outdated))))
        return bool(outdated)

    def html(self, call, answer, dice, earlier):
        answer.status, answer.headers = 200, {"Content-Type": "text/html"}
        answer.body = b"<html><body><h1>We will be back shortly</h1></body></html>"
        return True

    def _keep(self, answer, dice, choose):
        holder, name = _list_in(answer)
        if name:
            holder[name] = choose(holder[name])
            if dice.random() < 0.5:
                answer.body.pop("cursor", None)
        return bool(name)
