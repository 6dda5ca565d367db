"""A simulated population of accounts, posts, replies, likes, reposts and quotes. Nothing in it is real."""

import base64
import hashlib
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from crowdtrace.core.time import BEGINNING, utc_now

Fate = Literal["suspended", "taken down", "deleted"]

_BANS: dict[str | None, str] = {"suspended": "!suspend", "taken down": "!takedown"}
_TOPICS = ("the harbour plan", "bus fares", "the school budget", "river floods", "the night market", "rents")
_HEADLINES = (
    "Council delays its vote on {}",
    "What we know so far about {}",
    "Five charts that explain {}",
    "Readers write in about {}",
    "Live: the hearing on {}",
    "We checked the claims about {}",
)
_REACTIONS = (
    "Thanks for covering this.",
    "Is there a source?",
    "About time.",
    "I was there.",
    "Not so sure.",
)


@dataclass(eq=False)
class Person:
    handle: str
    name: str = ""
    followers: int = 0
    opted_out: bool = False
    # A deactivated person's likes and replies still count, but are not listed.
    active: bool = True
    # What has become of the account, if not its owner's deactivating it.
    fate: Fate | None = None
    # The directory has its DID as given up, whatever the other servers still show.
    tombstoned: bool = False
    pinned: list["Post"] = field(default_factory=list, repr=False)
    posts: list["Post"] = field(default_factory=list, repr=False)
    reposts: list[tuple["Post", datetime]] = field(default_factory=list, repr=False)
    # Of its newest repost, even if that was undone.
    reposted_at: datetime = BEGINNING
    did: str = field(init=False)

    def __post_init__(self) -> None:
        self.did = (
            "did:plc:" + base64.b32encode(hashlib.sha256(self.handle.encode()).digest())[:24].decode().lower()
        )

    @property
    def present(self) -> bool:
        return self.active and not self.fate


@dataclass(frozen=True)
class Facet:
    """It holds while the post's text has the words that are `shown`."""

    kind: Literal["link", "tag", "mention"]
    # The whole address, the tag or the DID.
    value: str
    shown: str


@dataclass(eq=False)
class Post:
    uri: str
    author: Person
    text: str
    created_at: datetime
    indexed_at: datetime
    parent: "Post | None" = field(default=None, repr=False)
    image_alt: str | None = None
    likes: list[tuple[Person, datetime]] = field(default_factory=list, repr=False)
    replies: list["Post"] = field(default_factory=list, repr=False)
    # The count, which may be more than those who are listed.
    reposts: int = 0
    reposters: list[tuple[Person, datetime]] = field(default_factory=list, repr=False)
    quoted: "Post | None" = field(default=None, repr=False)
    quotes: list["Post"] = field(default_factory=list, repr=False)
    facets: list[Facet] = field(default_factory=list, repr=False)
    language: str | None = None
    # The server garbles this post's date, to exercise the gate.
    garbled: bool = False
    # By the platform's moderators, with a label; by the platform, without one; by the author's host.
    taken_down: bool = False
    hidden: bool = False
    withheld: bool = False
    # Feeds leave it out, though a lookup finds it.
    unlisted: bool = False

    @property
    def listed_at(self) -> datetime:
        return min(self.created_at, self.indexed_at)

    def write(
        self, words: str, links: Sequence[str] = (), tags: Sequence[str] = (), mentions: Sequence[Person] = ()
    ) -> "Post":
        """Set the text as Bluesky's app would, which shortens each link."""
        self.facets = [
            *(Facet("mention", person.did, f"@{person.handle}") for person in mentions),
            *(Facet("link", link, _shortened(link)) for link in links),
            *(Facet("tag", tag, f"#{tag}") for tag in tags),
        ]
        self.text = " ".join([words, *(facet.shown for facet in self.facets)])
        return self

    def thread(self) -> Iterator["Post"]:
        """The replies at every depth."""
        waiting = list(self.replies)
        while waiting:
            yield (reply := waiting.pop())
            waiting += reply.replies


def _shortened(link: str) -> str:
    host, slash, path = link.partition("//")[2].partition("/")
    return f"{host}/{path[:12]}..." if len(path) > 14 else host + slash + path


@dataclass(eq=False)
class AccountList:
    """A list, which a starter pack with the same key also leads to."""

    owner: Person
    key: str
    members: list[Person]

    @property
    def uri(self) -> str:
        return f"at://{self.owner.did}/app.bsky.graph.list/{self.key}"

    def entry_uri(self, member: Person) -> str:
        return f"at://{self.owner.did}/app.bsky.graph.listitem/{self.key}{member.did[-12:]}"


def repost_uri(by: Person, post: Post) -> str:
    return f"at://{by.did}/app.bsky.feed.repost/{post.uri.rpartition('/')[2]}"


@dataclass(eq=False)
class Happening:
    """What the streams tell of."""

    kind: Literal["create", "update", "delete", "account", "label", "unlabel"]
    subject: Post | Person
    at: datetime
    # An account's status, or a label's value. For a post, its text if that has changed since.
    value: str | None = None


class World:
    def __init__(self) -> None:
        # Both are set when the streams start. Only the changes that this class's methods make are told.
        self.happenings: list[Happening] | None = None
        self.now: Callable[[], datetime] = utc_now
        self.people: dict[str, Person] = {}
        self.posts: dict[str, Post] = {}
        self.deleted: dict[str, Post] = {}
        # For a post's URI: when each standing label was applied, by its labeler and its value.
        self.labels: dict[str, dict[tuple[str, str], datetime]] = {}
        self.lists: dict[str, AccountList] = {}
        self._keys = 0

    def person(self, handle: str) -> Person:
        """The person with this handle, who is made if need be."""
        if handle not in self.people:
            person = Person(handle)
            self.people[handle] = self.people[person.did] = person
        return self.people[handle]

    def post(self, author: Person, text: str, at: datetime, parent: Post | None = None) -> Post:
        self._keys += 1
        post = Post(
            f"at://{author.did}/app.bsky.feed.post/3sim{self._keys:09d}", author, text, at, at, parent
        )
        self.posts[post.uri] = post
        author.posts.append(post)
        if parent:
            parent.replies.append(post)
        self._tell("create", post)
        return post

    def rewrite(self, post: Post, text: str) -> None:
        for earlier in self.happenings or ():
            if earlier.subject is post and earlier.kind in ("create", "update") and earlier.value is None:
                earlier.value = post.text
        post.text = text
        self._tell("update", post)

    def set_status(self, person: Person, active: bool = True, fate: Fate | None = None) -> None:
        for kind, given in (("unlabel", person.fate), ("label", fate)):
            if given in _BANS:
                self._tell(kind, person, _BANS[given])
        person.active, person.fate = active, fate
        status = "takendown" if fate in _BANS else fate or ("active" if active else "deactivated")
        self._tell("account", person, status)

    def _tell(self, kind: Any, subject: Post | Person, value: str | None = None) -> None:
        if self.happenings is not None:
            self.happenings.append(Happening(kind, subject, self.now(), value))

    def quote(self, author: Person, text: str, at: datetime, quoted: Post) -> Post:
        post = self.post(author, text, at)
        post.quoted = quoted
        quoted.quotes.append(post)
        return post

    def list_of(self, owner: Person, *members: Person) -> AccountList:
        made = AccountList(owner, f"3list{len(self.lists)}", list(members))
        self.lists[made.uri] = made
        return made

    def repost(self, by: Person, post: Post, at: datetime) -> None:
        by.reposts.append((post, at))
        by.reposted_at = max(by.reposted_at, at)
        post.reposts += 1
        post.reposters.append((by, at))

    def delete(self, post: Post) -> None:
        self.deleted[post.uri] = self.posts.pop(post.uri)
        post.author.posts.remove(post)
        if post.parent:
            post.parent.replies.remove(post)
        if post.quoted:
            post.quoted.quotes.remove(post)
        self._tell("delete", post)

    def take_down(self, post: Post) -> None:
        post.taken_down = True
        self._tell("label", post, "!takedown")

    def reverse_takedown(self, post: Post) -> None:
        post.taken_down = False
        self._tell("unlabel", post, "!takedown")

    def label(self, post: Post, value: str, at: datetime, labeler: str) -> None:
        self.labels.setdefault(post.uri, {})[labeler, value] = at

    def withdraw_label(self, post: Post, value: str, labeler: str) -> None:
        del self.labels[post.uri][labeler, value]

    def restore(self, post: Post) -> None:
        self.posts[post.uri] = self.deleted.pop(post.uri)
        post.author.posts.append(post)
        if post.parent:
            post.parent.replies.append(post)
        if post.quoted:
            post.quoted.quotes.append(post)
        self._tell("create", post)

    def undo_repost(self, by: Person, post: Post) -> None:
        by.reposts = [repost for repost in by.reposts if repost[0] is not post]
        post.reposts -= 1
        post.reposters = [reposter for reposter in post.reposters if reposter[0] is not by]

    def populate(
        self, handle: str, posts: int, days: float, median_likes: float, now: datetime, seed: int = 0
    ) -> Person:
        """Give an account a history. As on real pages, a few posts draw most of the attention."""
        rng = random.Random(f"{seed} {handle}")
        account = self.person(handle)
        account.followers = round(median_likes * rng.uniform(300, 900))
        readers = [
            self.person(f"reader{number}.sandbox.test") for number in range(int(median_likes * 60) + 20)
        ]
        for age in sorted((rng.uniform(0, days) for _ in range(posts)), reverse=True):
            at = (now - timedelta(days=age)).replace(microsecond=0)
            topic = rng.choice(_TOPICS)
            post = self.post(account, f"[Simulated] {rng.choice(_HEADLINES).format(topic)}", at)
            post.image_alt = f"A simulated picture of {topic}" if rng.random() < 0.2 else None
            likes = min(int(rng.lognormvariate(0, 1.4) * median_likes), len(readers))
            post.likes = [(reader, _later(rng, at, now)) for reader in rng.sample(readers, likes)]
            post.reposts = int(likes * rng.uniform(0, 0.3))
            thread = [post]
            for _ in range(int(likes * rng.uniform(0, 0.12) + rng.random())):
                parent = post if rng.random() < 0.6 else rng.choice(thread)
                said_at = _later(rng, parent.created_at, now)
                reply = self.post(
                    rng.choice(readers), f"[Simulated] {rng.choice(_REACTIONS)}", said_at, parent
                )
                fans = rng.sample(readers, rng.choice((0, 0, 0, 0, 1, 3)))
                reply.likes = [(fan, _later(rng, said_at, now)) for fan in fans]
                thread.append(reply)
        return account


def _later(rng: random.Random, start: datetime, now: datetime) -> datetime:
    return min(start + timedelta(seconds=int(rng.expovariate(1 / 14400)) + 1), now).replace(microsecond=0)
