"""Serving the sandbox over real HTTP on loopback, with a log of what it was asked."""

import hashlib
import json
import struct
import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

from crowdtrace.sandbox.appview import AppView, XrpcError
from crowdtrace.sandbox.pds import LABELER_PATH, Pds
from crowdtrace.sandbox.signing import LABELER
from crowdtrace.sandbox.streams import JETSTREAM, LABELS, Streams
from crowdtrace.sandbox.world import World

Service = Literal["appview", "pds", "directory", "labeler", "stream"]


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
    # With status 101 the body is a list of a WebSocket's frames, and this drops the connection after them.
    hangs_up: bool = False


class LoopbackServer(ThreadingHTTPServer, ABC):
    """Serves on a free port of the loopback address, while it is entered."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # `request.headers` are those of the request that the thread is answering.
        self.request = threading.local()
        # The frames that WebSocket clients have sent.
        self.received: list[Any] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @abstractmethod
    def answer(self, target: str) -> Answer: ...


class Sandbox(LoopbackServer):
    def __init__(self, world: World) -> None:
        super().__init__()
        self.world = world
        self.calls: list[Call] = []
        # Sees each answer before it is sent. It may change it, or delay it, to play a fault.
        self.tamper: Callable[[Call, Answer], None] = lambda call, answer: None
        self.appview = AppView(world, self.url)
        self.pds = Pds(world, self.url)
        self.streams = Streams(world, self.appview.labeler)
        self.stream_url = f"ws://127.0.0.1:{self.server_port}/xrpc/{JETSTREAM}"
        # Servers that answer 503.
        self.outages: set[Service] = set()

    @property
    def settings(self) -> dict[str, Any]:
        """What a source needs to use the sandbox, which is its AppView, PDS, labeler and directory in one."""
        return {"base_url": self.url, "plc_url": self.url, "labeler": LABELER, "simulated": True}

    def answer(self, target: str) -> Answer:
        url = urlsplit(target)
        query = {name: " ".join(values) for name, values in parse_qs(url.query).items()}
        call = Call(url.path.removeprefix("/xrpc/"), query, time.time())
        self.calls.append(call)
        try:
            answer = self._route(call)
        except XrpcError as error:
            answer = Answer(error.status, error.body)
        except (KeyError, ValueError) as error:
            answer = Answer(400, {"error": "InvalidRequest", "message": f"Invalid parameter: {error}"})
        self.tamper(call, answer)
        return answer

    def _route(self, call: Call) -> Answer:
        if call.method.startswith("/images/"):
            return Answer(200, picture(call.method), {"Content-Type": "image/png"})
        if call.method.startswith("/did:"):
            self._check_up("directory")
            return Answer(200, self.pds.document(call.method[1:]))
        if call.method == f"{LABELER_PATH}/xrpc/com.atproto.label.queryLabels":
            self._check_up("labeler")
            return Answer(200, {"labels": self.appview.labeler.labels(call.query["uriPatterns"].split())})
        if call.method == f"{LABELER_PATH}/xrpc/{LABELS}":
            self._check_up("labeler")
            return Answer(101, self.streams.labels(call.query))
        if call.method == JETSTREAM:
            self._check_up("stream")
            return Answer(101, self.streams.jetstream(call.query), {"Sec-WebSocket-Protocol": "xrpc.v1.json"})
        if method := self.appview.methods().get(call.method):
            self._check_up("appview")
            view = method(call.query)
            asked = getattr(self.request, "headers", {}).get("atproto-accept-labelers")
            return Answer(200, view, self.appview.apply_labelers(view, asked))
        if host_method := self.pds.methods().get(call.method):
            self._check_up("pds")
            body = host_method(call.query)
            return Answer(
                200, body, {"Content-Type": "application/vnd.ipld.car"} if isinstance(body, bytes) else {}
            )
        raise XrpcError("MethodNotImplemented", "Method Not Implemented", 501)

    def _check_up(self, service: Service) -> None:
        if service in self.outages:
            raise XrpcError("InternalServerError", "Simulated outage", 503)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: LoopbackServer

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.server.request.headers = self.headers
        answer = self.server.answer(self.path)
        if answer.status == 101:
            self._stream(answer)
            return
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body)), **answer.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, answer: Answer) -> None:
        self.close_connection = True
        self.send_response(101)
        upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", **answer.headers}
        for name, value in {
            **upgrade,
            "Sec-WebSocket-Accept": accept_key(self.headers["Sec-WebSocket-Key"]),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        socket = ServerProtocol(state=State.OPEN)
        for frame in answer.body:
            if isinstance(frame, str):
                socket.send_text(frame.encode())
            else:
                socket.send_binary(frame)
            self.wfile.write(b"".join(socket.data_to_send()))
        # A client may send only its closing, which this answers.
        if not answer.hangs_up and (closing := self.connection.recv(1024)):
            socket.receive_data(closing)
            self.server.received += socket.events_received()
            self.wfile.write(b"".join(socket.data_to_send()))

    def log_message(self, *_: Any) -> None:
        pass


def picture(name: str) -> bytes:
    """A simulated image: a PNG of one colour, which its name decides."""
    width, height = 160, 90
    row = b"\0" + hashlib.sha256(name.encode()).digest()[:3] * width
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(row * height),
        b"IEND",
    )
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
