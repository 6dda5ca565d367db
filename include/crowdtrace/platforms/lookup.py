"""What the deletion watch may ask a platform about a missing post.

A lookup answers only what a server has said outright. Anything else, a timeout, a 429 or a 5xx above all,
raises FetchError. Each question adds the raw replies behind its answer to `evidence`.
"""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.protocol import RefusedError
from crowdtrace.platforms.records import Page, Post, Profile

# "protected" is there, but its posts are closed to us. "unavailable" is not shown, with no reason given.
AccountState = Literal[
    "active", "opted_out", "deactivated", "suspended", "taken_down", "deleted", "protected", "unavailable"
]
# How a platform words the absence of a post. It may hint at who removed it, and never proves it.
Absence = Literal["not found", "does not exist", "permission denied"]
# Each reply's url, status, received_at, and body or body_base64. A proof has `checked` too, in words.
Evidence = list[dict[str, Any]]


@dataclass(frozen=True)
class LookupResult:
    # Those posts that are faulty or skipped in `page` are shown all the same.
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
    """The moderators' newest word on a post: a takedown that `stands`, or its reversal or expiry."""

    stands: bool
    made_at: datetime
    # False where the moderators sign their marks, and no server has given this one's signature.
    verified: bool


@dataclass(frozen=True)
class Proof:
    """What an author's records held when the account's key signed them, by its host's clock."""

    signed_at: datetime
    record: dict[str, Any] | None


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


class DeletionLookup(Protocol):
    """With these questions alone, every verdict is a presumption, and takes two rounds that agree."""

    posts_per_lookup: ClassVar[int]
    # Whether a feed lists all posts, back to the first. If not, absence from it only prompts a lookup.
    feed_is_whole: ClassVar[bool]

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None: ...

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        """Which of these posts and reposts the platform shows."""

    async def account_status(self, account_id: str, evidence: Evidence) -> AccountStatus: ...

    async def prove_access(self, account_id: str, evidence: Evidence) -> None:
        """Look up a post that the account lists now, and raise FetchError unless it is shown."""

    def probes(self, account_id: str) -> list[Probe]: ...


@runtime_checkable
class HostLookup(DeletionLookup, Protocol):
    """For a platform whose moderators' marks and authors' records are public, and so can prove a cause."""

    async def account_status(
        self, account_id: str, evidence: Evidence, last: str = "active"
    ) -> AccountStatus:
        """One stale or empty reply does not undo the `last` state."""

    async def takedowns(
        self, post_ids: list[str], evidence: Evidence, known: Collection[str] = ()
    ) -> dict[str, Takedown]:
        """The marks of those that have one. The takedowns of the `known` posts were verified before."""

    async def host_serves(self, record_id: str, evidence: Evidence) -> bool:
        """Whether the server that keeps the author's own records hands out this post or repost."""

    async def proof(self, record_id: str, evidence: Evidence) -> Proof | None:
        """The host's proof, checked against the author's key. None if it gives no valid one."""

    def made_at(self, record_id: str) -> datetime:
        """When the record was made, as far as its id tells."""
