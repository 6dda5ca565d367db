"""Asking Facebook about a missing post. It says that the post cannot be had, and never why."""

from typing import ClassVar

from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient
from crowdtrace.platforms.facebook import views
from crowdtrace.platforms.facebook.connector import Facebook
from crowdtrace.platforms.lookup import AccountStatus, Evidence, LookupResult
from crowdtrace.platforms.protocol import UnavailableError
from crowdtrace.platforms.records import Page, Post
from crowdtrace.platforms.token_lookup import ControlledLookup


class FacebookLookup(ControlledLookup):
    # A request for several fails whole if one is missing, and each is charged as a request anyway.
    posts_per_lookup: ClassVar[int] = 1

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None:
        self._facebook = Facebook(client, base_url)

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        [post_id] = post_ids
        try:
            return await self._facebook.api.call(
                post_id,
                "",
                lambda body, now: views.shown_post(body, now, post_id),
                evidence,
                fields=views.POST_FIELDS,
            )
        except UnavailableError:
            return LookupResult(set(), Page[Post]())

    async def account_status(self, account_id: str, evidence: Evidence) -> AccountStatus:
        try:
            return AccountStatus.of(await self._facebook.profile(account_id, evidence))
        except UnavailableError:
            return AccountStatus("unavailable")

    async def newest(self, account_id: str, evidence: Evidence) -> Page[Post]:
        return await self._facebook.feed(account_id, None, False, count=5, evidence=evidence)
