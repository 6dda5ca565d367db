"""A real HTTP server and a real SMTP server, which keep what they are sent."""

import json
import socket
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

SECRET = "s3cret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook/{SECRET}"
        self.status = 200
        self.requests = []
        self.payloads = []
        self.reached = threading.Event()
        # Clear it to make the server stall.
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def posts(self, kind="deletions"):
        """The post ids in each message."""
        return [[item["post_id"] for item in payload[kind]] for payload in self.payloads]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self)
        self.server.payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.reached.set()
        self.server.may_answer.wait()
        self._answer(self.server.status)

    def do_GET(self):
        self._answer(200)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox:
    def __init__(self):
        port = free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=watch@paper.test&to={SECRET}@paper.test"
        self.reply = "250 OK"
        self.mails = []
        self._server = Controller(self, hostname="127.0.0.1", port=port, server_hostname="localhost")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.reply.startswith("250"):
            self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return self.reply
