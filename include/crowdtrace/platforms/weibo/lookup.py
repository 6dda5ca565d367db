"""Asking Weibo about a missing post. Its answers hint at who removed it, and prove nothing."""

from typing import ClassVar

from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient
from crowdtrace.platforms.lookup import AccountStatus, Evidence, LookupResult
from crowdtrace.platforms.protocol import UnavailableError
from crowdtrace.platforms.records import Page, Post
from crowdtrace.platforms.token_lookup import ControlledLookup
from crowdtrace.platforms.weibo import views
from crowdtrace.platforms.weibo.api import AbsentError, WeiboApi
from crowdtrace.platforms.weibo.connector import Weibo


class WeiboLookup(ControlledLookup):
    posts_per_lookup: ClassVar[int] = 50

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None:
        self._api = WeiboApi(client, base_url)
        self._weibo = Weibo(client, base_url)

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        """Weibo leaves out the posts that it refuses, and answers with an error if that is all of them."""
        try:
            return await self._api.call(
                "statuses/show_batch/biz", views.shown_posts, evidence, ids=",".join(post_ids)
            )
        except AbsentError as error:
            return LookupResult(set(), Page[Post](), dict.fromkeys(post_ids, error.absence))
        except UnavailableError:
            return LookupResult(set(), Page[Post]())

    async def account_status(self, account_id: str, evidence: Evidence) -> AccountStatus:
        try:
            profile = await self._weibo.profile(account_id, evidence)
        except UnavailableError:
            return AccountStatus("unavailable")
        # Each post of a closed timeline is "permission denied", which must not pass for a moderator's work.
        replies: Evidence = []
        try:
            await self.newest(account_id, replies)
        except UnavailableError as error:
            evidence += replies
            closed = isinstance(error, AbsentError) and error.absence == "permission denied"
            return AccountStatus("protected" if closed else "unavailable", profile)
        return AccountStatus.of(profile)

    async def newest(self, account_id: str, evidence: Evidence) -> Page[Post]:
        return await self._weibo.feed(account_id, None, False, count=5, evidence=evidence)
