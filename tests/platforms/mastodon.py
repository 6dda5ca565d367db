"""A simulated Mastodon server on loopback, which follows Mastodon 4's controllers in what we ask."""

import html
import json
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from crowdtrace.core.time import utc_now
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.platforms.stage import Account, TokenStage

TOKEN = "Zq4-simulatedMastodonToken7Xw_d0Hn2LbV9cKe5s"
NOT_FOUND = (404, {"error": "Record not found"})
# Each limit's period in seconds.
PERIODS = {"api": 300, "paging": 900}


@dataclass
class Person:
    number: str
    acct: str
    followers: int = 0
    suspended: bool = False
    blocks_the_reader: bool = False
    noindex: bool = False
    moved_to: str | None = None


@dataclass
class Status:
    number: int
    author: Person
    text: str
    at: datetime
    parent: "Status | None" = None
    boosts: "Status | None" = None
    images: tuple = ()
    visibility: str = "public"
    local_only: bool = False
    edited_at: datetime | None = None
    likes: list = field(default_factory=list)
    language: str | None = None
    # Its address at home, if this is another server's copy.
    uri: str | None = None


@contextmanager
def running_mastodon(token=None):
    stage = MastodonStage(token)
    with ScriptedServer(stage.clock, [stage.serve]) as server:
        stage.url, stage.calls = server.url, server.seen
        stage.name = urlsplit(server.url).netloc
        stage.unknown_accounts = (f"nobody@{stage.name}",)
        yield stage


class MastodonStage(TokenStage):
    platform = "mastodon"

    def __init__(self, token):
        super().__init__()
        self.token, self.clock = token, FakeClock()
        self.people, self.statuses = {}, {}
        # Set these to have the rate limits kept, by `clock`.
        self.limit, self.throttled = None, 0
        self.closed = self.token_has_no_user = False
        # Answers in the server's place, if it returns anything.
        self.tamper = lambda path: None
        # The domain in its accounts' names, if not its own.
        self.domain = None
        self._expired = self._spent = False
        self._used, self._numbers, self._lock = Counter(), count(1), threading.Lock()

    def account(self, home=None):
        user = f"Person{len(self.people)}"
        name = f"{user.lower()}@{home or self.name}"
        self.people[name] = Person(str(len(self.people) + 100), f"{user}@{home}" if home else user)
        return Account(name, name)

    def post(self, author, text="A post", at=None, parent=None, images=(), **more):
        at = at or utc_now().replace(microsecond=0)
        number = (int(at.timestamp() * 1000) << 16) + next(self._numbers)
        status = Status(
            number, self.people[author.id], text, at, self.statuses.get(parent), images=images, **more
        )
        self.statuses[f"{self.name}/{number}"] = status
        return f"{self.name}/{number}"

    def like(self, account, post_id):
        self.statuses[post_id].likes.append((next(self._numbers), self.people[account.id]))

    def repost(self, account, post_id):
        self.post(account, "", boosts=self.statuses[post_id])

    def follow(self, account, followed):
        self.people[followed.id].followers += 1

    def delete(self, post_id):
        del self.statuses[post_id]

    def deactivate(self, account):
        self.people[account.id].suspended = True

    def opt_out(self, account):
        self.people[account.id].noindex = True

    def expire_token(self):
        self._expired = True

    def spend_quota(self):
        self._spent = True

    def settle(self):
        """The server shows everything at once."""

    def serve(self, handler):
        url = urlsplit(handler.path)
        asked, sent = dict(parse_qsl(url.query)), handler.headers.get("Authorization")
        with self._lock:
            headers, answer = self._count_request(asked)
            known = bool(self.token) and sent == f"Bearer {self.token}"
            if known and self._expired:
                answer = 401, {"error": "The access token expired"}
            answer = answer or self.tamper(url.path)
            if url.path == "/.well-known/webfinger":
                answer = answer or self.webfinger(asked["resource"])
            answer = answer or self._route(url.path.split("/")[3:], asked, known)
        status, body, *last = answer
        if last:
            headers["link"] = f'<{self.url}{url.path}?max_id={last[0]}>; rel="next", <{self.url}>; rel="prev"'
        reply(status, body if isinstance(body, bytes) else json.dumps(body).encode(), **headers)(handler)

    def webfinger(self, resource):
        user, _, domain = resource.removeprefix("acct:").partition("@")
        person = self.people.get(f"{user}@{self.name}")
        if not person or domain not in (self.name, self.domain):
            return 404, b""
        actor = {
            "rel": "self",
            "type": "application/activity+json",
            "href": f"{self.url}/users/{person.acct}",
        }
        return 200, {"subject": f"acct:{person.acct}@{self.domain or self.name}", "links": [actor]}

    def _count_request(self, asked):
        """The headers speak of whichever limit has least left."""
        too_many = 429, {"error": "Too many requests"}
        if self._spent:
            return {"x_ratelimit_remaining": 0, "x_ratelimit_reset": 86400}, too_many
        if not self.limit:
            return {}, None
        now = self.clock.now()
        windows = [(k, now - now % p + p) for k, p in PERIODS.items() if k == "api" or "max_id" in asked]
        self._used.update(windows)
        tightest = max(windows, key=self._used.get)
        left = self.limit - self._used[tightest]
        self.throttled += left < 0
        reset = datetime.fromtimestamp(tightest[1], UTC).isoformat()
        return {
            "x_ratelimit_remaining": max(left, 0),
            "x_ratelimit_reset": reset,
        }, too_many if left < 0 else None

    def _route(self, path, asked, known):
        user = known and not self.token_has_no_user
        if self.closed and not user:
            return 401, {"error": "This method requires an authenticated user"}
        match path:
            case ["accounts", "verify_credentials"]:
                return (
                    (200, {}) if user else (422 if known else 401, {"error": "The access token is invalid"})
                )
            case ["accounts", "lookup"]:
                name = asked["acct"] if "@" in asked["acct"] else f"{asked['acct']}@{self.name}"
                return (200, self._profile(self.people[name])) if name in self.people else NOT_FOUND
            case ["accounts", number, "statuses"]:
                return self._feed(number, asked, user)
            case ["timelines", "tag", tag]:
                tagged = [s for s in self.statuses.values() if f"#{unquote(tag)}" in s.text.lower().split()]
                return self._page(
                    [(s.number, s) for s in tagged if self._shows(s, user)], asked, 40, self._view
                )
            case ["statuses", number, *rest]:
                status = self.statuses.get(f"{self.name}/{number}")
                if not status or not self._shows(status, user):
                    return NOT_FOUND
                if rest == ["context"]:
                    return 200, {"ancestors": [], "descendants": self._descendants(status, user)}
                if rest == ["favourited_by"]:
                    return self._page(status.likes, asked, 80, self._profile)
                if rest == ["reblogged_by"]:
                    boosts = [(s.number, s.author) for s in self.statuses.values() if s.boosts is status]
                    return self._page(boosts, asked, 80, self._profile)
                return 200, self._view(status)

    def _feed(self, number, asked, user):
        listed = [
            (s.number, s)
            for s in self.statuses.values()
            if s.author.number == number
            and self._shows(s, user)
            and not (s.boosts and asked.get("exclude_reblogs"))
            and not (s.parent and s.parent.author is not s.author and asked.get("exclude_replies"))
        ]
        return self._page(listed, asked, 40, self._view)

    def _page(self, numbered, asked, most, view):
        size, before = min(int(asked["limit"]), most), int(asked.get("max_id", 2**64))
        page = sorted((pair for pair in numbered if pair[0] < before), key=lambda pair: -pair[0])[:size]
        return 200, [view(item) for _, item in page], *[number for number, _ in page[size - 1 :]]

    def _descendants(self, root, user):
        def below(status, depth):
            for answer in self._replies(status) if user or depth < 20 else ():
                yield answer
                yield from below(answer, depth + 1)

        capped = list(below(root, 0))[: 4096 if user else 60]
        return [self._view(status) for status in capped if self._shows(status, user)]

    def _replies(self, status):
        return [other for other in self.statuses.values() if other.parent is status]

    def _shows(self, status, user):
        """The token's user follows everybody."""
        away = status.author.suspended or (user and status.author.blocks_the_reader)
        return not away and (user or status.visibility == "public")

    def _profile(self, person):
        posts = sum(status.author is person for status in self.statuses.values())
        counts = {"followers_count": person.followers, "statuses_count": posts}
        return {
            "id": person.number,
            "acct": person.acct,
            "url": f"{self.url}/@{person.acct}",
            "noindex": person.noindex,
            "moved": person.moved_to and {"acct": person.moved_to},
            **counts,
            **dict.fromkeys(["suspended"] * person.suspended, True),
        }

    def _view(self, status):
        return {
            "id": str(status.number),
            "created_at": status.at.isoformat(),
            "edited_at": status.edited_at and status.edited_at.isoformat(),
            "in_reply_to_id": status.parent and str(status.parent.number),
            "uri": status.uri or f"{self.url}/users/{status.author.acct}/statuses/{status.number}",
            "language": status.language,
            "visibility": status.visibility,
            "local_only": status.local_only,
            "url": f"{self.url}/@{status.author.acct}/{status.number}",
            "replies_count": sum(answer.visibility == "public" for answer in self._replies(status)),
            "reblogs_count": sum(other.boosts is status for other in self.statuses.values()),
            "favourites_count": len(status.likes),
            "quotes_count": 0,
            "content": "<p>{}</p>".format(html.escape(status.text).replace("\n", "<br />")),
            "reblog": status.boosts and self._view(status.boosts),
            "account": self._profile(status.author),
            "media_attachments": [
                {"type": "image", "url": f"{self.url}/image.png", "description": alt} for alt in status.images
            ],
        }
