"""What the deletion watch may ask a platform about a missing post.

A lookup answers only what a server has said outright. Anything else, a timeout, a 429 or a 5xx above all,
raises FetchError. Each question adds the raw replies behind its answer to `evidence`.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.protocol import Connector, RefusedError
from crowdtrace.platforms.records import Page, Post, Profile

# "protected" is there, but its posts are closed to us. "unavailable" is not shown, with no reason given.
AccountState = Literal[
    "active", "opted_out", "deactivated", "suspended", "taken_down", "deleted", "protected", "unavailable"
]
# How a platform words the absence of a post. It may hint at who removed it, and never proves it.
Absence = Literal["not found", "does not exist", "permission denied"]
# Each reply's url, status, received_at, and body or body_base64. A proof has `checked` too, in words.
Evidence = list[dict[str, Any]]

_CONTROL_MARK = "[left out: this is another post, which was looked up as a control]"
# A cached feed may still list a post that has just gone, so several are tried where one lookup takes them.
_MOST_CONTROLS = 5


@dataclass(frozen=True)
class LookupResult:
    # All that the platform shows, even those that are faulty or skipped in `page`.
    post_ids: set[str]
    page: Page[Post]
    # For the posts that are not shown, where the platform says more than "not found".
    hints: dict[str, Absence] = field(default_factory=dict)

    def absence(self, post_id: str) -> Absence:
        return self.hints.get(post_id, "not found")


@dataclass(frozen=True)
class AccountStatus:
    state: AccountState
    profile: Profile | None = None

    @classmethod
    def of(cls, profile: Profile) -> "AccountStatus":
        return cls("opted_out" if profile.opted_out else "active", profile)


@dataclass(frozen=True)
class Takedown:
    """The moderators' newest label on a post: a takedown that `stands`, or its reversal or expiry."""

    stands: bool
    made_at: datetime
    # False where the moderators sign their labels, and no server has given this one's signature.
    verified: bool


@dataclass(frozen=True)
class Proof:
    """What an author's records held when the account's key signed them, by its host's clock."""

    signed_at: datetime
    record: dict[str, Any] | None
    # The hash by which labels and other records name this version of the record.
    cid: str | None = None


@dataclass(frozen=True)
class Probe:
    """One kind of call that a verdict needs, for `doctor` to try."""

    name: str
    call: Callable[[], Awaitable[object]]
    # What the watch does if the call fails, where it can do without.
    instead: str | None = None


class NoControlError(FetchError):
    """The account lists no post with which to try a lookup."""


class AccountGoneError(RefusedError):
    """The account's identity has been given up for good."""


class DeletionLookup(ABC):
    """With these questions alone, every verdict is a presumption, and takes two rounds that agree."""

    posts_per_lookup: ClassVar[int]
    # Whether a feed lists all posts, back to the first. If not, absence from it only prompts a lookup.
    feed_is_whole: ClassVar[bool] = False
    # Whether a repost that a feed no longer lists is looked up, as a post is.
    examines_reposts: ClassVar[bool] = True

    def __init__(self, connector: Connector) -> None:
        self._connector = connector

    @abstractmethod
    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        """Which of these posts and reposts the platform shows."""

    @abstractmethod
    async def account_status(self, account_id: str, evidence: Evidence, last: str = "") -> AccountStatus:
        """`last` is the state before, which one stale or empty reply must not undo."""

    async def newest(self, account_id: str) -> Page[Post]:
        """The first entries of the account's feed."""
        return await self._connector.feed(account_id, None, with_replies=True)

    async def has_no_posts(self, account_id: str, evidence: Evidence) -> bool:
        """Whether the platform says outright that there is none left to list."""
        return False

    def is_original(self, post_id: str, account_id: str) -> bool:
        """False for a server's copy of a post from elsewhere, whose absence says nothing of the post."""
        return True

    def controls_on(self, page: Page[Post]) -> list[str]:
        return [post.post_id for post in page.items] + [r.repost_id for r in page.reposts if r.repost_id]

    def probes(self, account_id: str) -> list[Probe]:
        return [Probe("the lookup of a listed post", lambda: self.prove_access(account_id, []))]

    async def prove_access(self, account_id: str, evidence: Evidence) -> None:
        """Look up a listed post as a control, to tell a deletion from a server or token that shows none."""
        # The feed itself is left out of the evidence: it holds only other posts.
        listed = self.controls_on(await self.newest(account_id))
        listed = listed[: min(self.posts_per_lookup, _MOST_CONTROLS)]
        if not listed:
            if await self.has_no_posts(account_id, evidence):
                return
            raise NoControlError("the account lists no post, so nothing shows that it may still be read")
        replies: Evidence = []
        try:
            if (await self.look_up(listed, replies)).post_ids.isdisjoint(listed):
                raise FetchError(
                    "a post that the account lists cannot be looked up either, so the server is at fault "
                    "or the token may have lost a permission"
                )
            # The control's text is not kept here, as that post has its own retention period.
            kept = ("url", "status", "received_at")
            replies = [{**{name: reply[name] for name in kept}, "body": _CONTROL_MARK} for reply in replies]
        finally:
            evidence += replies


class HostLookup(DeletionLookup):
    """For a platform whose moderators' labels and authors' records are public, and so can prove a cause."""

    @abstractmethod
    async def takedowns(
        self,
        post_ids: list[str],
        evidence: Evidence,
        known: Collection[str] = (),
        announced: Collection[str] = (),
    ) -> dict[str, Takedown]:
        """The takedown of each post that has one.

        Those of the `known` posts were verified before. Those that a stream has `announced` may be too new
        for the platform's copies.
        """

    @abstractmethod
    async def host_serves(self, record_id: str, evidence: Evidence) -> bool:
        """Whether the server that keeps the author's own records hands out this post or repost."""

    @abstractmethod
    async def proof(self, record_id: str, evidence: Evidence) -> Proof | None:
        """The host's proof, checked against the author's key. None if it gives no valid one."""

    @abstractmethod
    def made_at(self, record_id: str) -> datetime:
        """When the record was made, as far as its id tells."""
