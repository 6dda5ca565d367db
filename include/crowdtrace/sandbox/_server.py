"""Serving the sandbox over real HTTP on loopback, with a log of what it was asked."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from crowdtrace.sandbox._appview import AppView, XrpcError
from crowdtrace.sandbox._world import World


@dataclass(frozen=True)
class Call:
    method: str
    query: Mapping[str, str]
    received_at: float


@dataclass
class Answer:
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


class Sandbox(AbstractContextManager["Sandbox"]):
    def __init__(self, world: World) -> None:
        self.world = world
        self.appview = AppView(world)
        self.calls: list[Call] = []
        # Sees each answer before it is sent. It may change it, or delay it, to play a fault.
        self.tamper: Callable[[Call, Answer], None] = lambda call, answer: None
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, target: str) -> Answer:
        url = urlsplit(target)
        call = Call(url.path.removeprefix("/xrpc/"), dict(parse_qsl(url.query)), time.time())
        self.calls.append(call)
        try:
            answer = Answer(200, self.appview.answer(call.method, call.query))
        except XrpcError as error:
            answer = Answer(error.status, error.body)
        self.tamper(call, answer)
        return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.sandbox = sandbox


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        answer = self.server.sandbox.answer(self.path)
        body = json.dumps(answer.body).encode()
        self.send_response(answer.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body)), **answer.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass
