"""One loopback server for any pipeline, which answers well until it is told to misbehave."""

import gzip
import json
from contextlib import suppress
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from crowdtrace.core.time import Clock
from tests.net import scripted
from tests.net.scripted import ScriptedServer, reply


class Server(ScriptedServer):
    def __init__(self):
        super().__init__(Clock(), [self._step])
        # From a request's target to the status, the body and the headers of the good reply.
        self.answer = None
        self.behave()

    def misbehave(self, fault, after):
        """From the request after this many on."""
        self.seen.clear()
        self._fault, self._after = fault, after

    def behave(self):
        self.misbehave(None, 0)
        self.faults_played = 0

    def _step(self, handler):
        status, body, headers = self.answer(handler.path)
        step = self._fault(handler.path, body) if self._fault and len(self.seen) > self._after else None
        self.faults_played += bool(step)
        (step or reply(status, body, **headers))(handler)


# Each gives the step to play for a target and its good body, or None where the fault does not apply.


def once(action):
    """No fault of the server's: `action` happens while one request waits."""
    pending = [action]

    def act(target, body):
        with suppress(IndexError):
            pending.pop()()

    return act


def stall(target, body):
    return scripted.stall


def drop(target, body):
    def play(handler):
        reply(body=body[: len(body) // 2], content_length=len(body) + 1, content_type="text/html")(handler)
        scripted.hang_up(handler)

    return play


def broken_json(target, body):
    return reply(body=body[: len(body) // 2]) if body.startswith((b"{", b"[")) else None


def broken_gzip(target, body):
    return reply(body=gzip.compress(body)[:-12], content_encoding="gzip", content_type="text/html")


def gzip_bomb(target, body):
    return reply(body=_bomb(), content_encoding="gzip", content_type="text/html")


def cursor_loop(target, body):
    """A page points back to itself."""
    asked = dict(parse_qsl(urlsplit(target).query))
    if "cursor" in asked:
        return reply(body=json.dumps({**json.loads(body), "cursor": asked["cursor"]}).encode())
    if "resumeKey" in asked:
        rows = [row for row in json.loads(body) if len(row) > 1]
        return reply(body=json.dumps([*rows, [], [asked["resumeKey"]]]).encode())
    return None


def redirect_loop(target, body):
    return reply(302, b"", location=target)


@cache
def _bomb():
    """Four megabytes that unpack to four gigabytes."""
    return gzip.compress(b" " * 2**24) * 256
