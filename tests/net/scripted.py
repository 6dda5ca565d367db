"""A loopback server that plays a script of replies, good and bad, and a clock that never waits."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from crowdtrace.core.time import Clock
from tests.support import NOON

START = NOON.timestamp()


class FakeClock(Clock):
    def __init__(self):
        self.time = START

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.time += seconds
        await asyncio.sleep(0)


@dataclass(frozen=True)
class Seen:
    path: str
    headers: Message
    # Seconds after START, by the fake clock.
    at: float


def reply(status=200, body=b'{"ok": true}', **headers):
    def play(handler):
        handler.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return play


def verbatim(sent, keep_open=False):
    def play(handler):
        handler.wfile.write(sent)
        handler.close_connection = not keep_open

    return play


def hang_up(handler):
    handler.close_connection = True


def cut_short(handler):
    reply(body=b"[1, 2]", content_length=100)(handler)
    hang_up(handler)


def not_http(handler):
    handler.wfile.write(b"220 mail server ready\r\n\r\n")
    hang_up(handler)


def stall(handler):
    handler.server.closing.wait()
    hang_up(handler)


def drip(handler):
    reply(body=b"", content_length=10**6)(handler)
    while not handler.server.closing.wait(0.01):
        handler.wfile.write(b" ")
    hang_up(handler)


def endless(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.closing.is_set():
        handler.wfile.write(b" " * 4096)
    hang_up(handler)


class ScriptedServer(ThreadingHTTPServer):
    """Plays one step per request, and repeats the last."""

    request_queue_size = 64

    def __init__(self, clock, steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.clock = clock
        self.steps = steps
        self.seen = []
        self.lock = threading.Lock()
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def times(self):
        return [round(seen.at, 3) for seen in self.seen]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        server = self.server
        with server.lock:
            step = server.steps[min(len(server.seen), len(server.steps) - 1)]
            server.seen.append(Seen(self.path, self.headers, server.clock.now() - START))
        step(self)

    def log_message(self, *_):
        pass
