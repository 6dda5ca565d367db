"""What the deletion watch may ask a platform about a missing post.

A witness answers only what a server has said outright. Anything else, a timeout, a 429 or a 5xx above all,
raises FetchError. Each question adds the raw replies behind its answer to `evidence`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

from crowdtrace._settings import Source
from crowdtrace.net._client import HttpClient
from crowdtrace.platforms._records import Page, Post, Profile

AccountState = Literal["active", "opted_out", "deactivated", "suspended", "taken_down", "deleted"]
# Each reply's url, status, received_at and body.
Evidence = list[dict[str, Any]]


@dataclass(frozen=True)
class Shown:
    # Those posts that are faulty or skipped in `page` are shown all the same.
    post_ids: set[str]
    page: Page[Post]


@dataclass(frozen=True)
class Standing:
    state: AccountState
    profile: Profile | None = None

    @classmethod
    def of(cls, profile: Profile) -> "Standing":
        return cls("opted_out" if profile.opted_out else "active", profile)


class Witness(Protocol):
    posts_per_lookup: ClassVar[int]

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None: ...

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> Shown:
        """Which of these posts the platform shows."""

    async def standing(self, account_id: str, evidence: Evidence) -> Standing: ...

    async def taken_down(self, post_ids: list[str], evidence: Evidence) -> set[str]:
        """Those with a standing mark of removal by the platform's moderators."""

    async def host_serves(self, record_id: str, evidence: Evidence) -> bool:
        """Whether the server that keeps the author's own records hands out this post or repost."""

    async def host_keeps(self, post_id: str, evidence: Evidence) -> bool | None:
        """Whether a post that it refuses is still in the author's records. None if it offers no proof."""
