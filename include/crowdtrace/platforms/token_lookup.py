"""The part of a lookup that tells a post which is gone from a server, or a token, that shows none."""

from abc import ABC, abstractmethod
from typing import ClassVar

from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.lookup import Evidence, LookupResult, NoControlError, Probe
from crowdtrace.platforms.records import Page, Post

_CONTROL_MARK = "[left out: this is another post, which was looked up as a control]"
# A cached feed may still list a post that has just gone, so several are tried where one lookup takes them.
_MOST_CONTROLS = 5


class ControlledLookup(ABC):
    """Looks up a post that is known to be there, as a control."""

    posts_per_lookup: ClassVar[int]
    feed_is_whole: ClassVar[bool] = False

    @abstractmethod
    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult: ...

    @abstractmethod
    async def newest(self, account_id: str, evidence: Evidence) -> Page[Post]:
        """The first few entries of the account's feed."""

    async def has_no_posts(self, account_id: str, evidence: Evidence) -> bool:
        """Whether the platform says outright that there is none left to list."""
        return False

    def controls_on(self, page: Page[Post]) -> list[str]:
        return [post.post_id for post in page.items] + [repost.repost_id for repost in page.reposts]

    def probes(self, account_id: str) -> list[Probe]:
        return [Probe("the lookup of a listed post", lambda: self.prove_access(account_id, []))]

    async def prove_access(self, account_id: str, evidence: Evidence) -> None:
        # The feed itself is left out of the evidence: it holds only other posts.
        listed = self.controls_on(await self.newest(account_id, []))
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
            # Its words have a retention period of their own.
            kept = ("url", "status", "received_at")
            replies = [{**{name: reply[name] for name in kept}, "body": _CONTROL_MARK} for reply in replies]
        finally:
            evidence += replies
