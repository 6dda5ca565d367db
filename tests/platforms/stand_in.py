"""What the stand-ins for Facebook and Weibo share: a loopback server, and the happenings that it tells of."""

import json
import threading
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

from crowdtrace.core.time import utc_now
from tests.platforms.stage import Account, TokenStage


@dataclass
class Entry:
    """A post, a comment or a repost."""

    id: str
    author: Account
    text: str
    at: datetime
    parent: "Entry | None" = None
    images: int = 0
    original: "Entry | None" = None
    # Each is a number, an account and a time.
    likes: list = field(default_factory=list)
    reposts: int = 0
    # How it was removed, if it was.
    gone: str | None = None

    @property
    def root(self):
        return self.parent.root if self.parent else self


class ApiError(Exception):
    def __init__(self, status, body):
        self.status, self.body = status, body


class StandIn(TokenStage):
    counts_nested_comments = True

    def __init__(self):
        super().__init__()
        self.calls, self.accounts, self.entries, self.followers, self.away = [], {}, {}, {}, set()
        self.expired = self.spent = False
        self.headers = {}
        # Sees each request's path and query first. It may change what happens, or raise an ApiError.
        self.before_each = lambda path, query: None
        self.numbers = count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @abstractmethod
    def answer(self, path, query):
        """The body, unless it raises an ApiError."""

    @abstractmethod
    def new_id(self, author, parent): ...

    def account(self):
        number = 1_000_000_000 + next(self.numbers)
        account = self.accounts[str(number)] = Account(str(number), f"person{number}")
        return account

    def post(self, author, text="A post", at=None, parent=None, images=()):
        parent, at = parent and self.entries[parent], (at or utc_now()).replace(microsecond=0)
        entry = Entry(self.new_id(author, parent), author, text, at, parent, len(images))
        self.entries[entry.id] = entry
        return entry.id

    def like(self, account, post_id):
        self.entries[post_id].likes.append((next(self.numbers), account, utc_now()))

    def repost(self, account, post_id):
        self.entries[post_id].reposts += 1

    def follow(self, account, followed):
        self.followers[followed.id] = self.followers.get(followed.id, 0) + 1

    def delete(self, post_id):
        self.entries[post_id].gone = "deleted"

    def deactivate(self, account):
        self.away.add(account.id)

    def settle(self):
        """A stand-in shows everything at once."""

    def expire_token(self):
        self.expired = True

    def spend_quota(self):
        self.spent = True

    def find_account(self, name):
        found = (account for account in self.accounts.values() if name in (account.id, account.handle))
        return next((account for account in found if account.id not in self.away), None)

    def posts_of(self, account):
        """Newest first."""
        entries = reversed(list(self.entries.values()))
        return [entry for entry in entries if entry.author == account and not (entry.parent or entry.gone)]

    def thread(self, post):
        """Oldest first."""
        return [e for e in self.entries.values() if e.parent and e.root is post and not e.gone]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        stand_in, url = self.server.stand_in, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        stand_in.calls.append((url.path, query))
        try:
            stand_in.before_each(url.path, query)
            status, body = 200, stand_in.answer(url.path, query)
        except ApiError as error:
            status, body = error.status, error.body
        content = json.dumps(body).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **stand_in.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
