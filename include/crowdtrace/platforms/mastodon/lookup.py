"""What a Mastodon server says of a missing post: 404, whether its author or a moderator removed it."""

from typing import ClassVar

from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.lookup import AccountStatus, Evidence, LookupResult
from crowdtrace.platforms.mastodon import views
from crowdtrace.platforms.mastodon.api import NotFoundError
from crowdtrace.platforms.mastodon.connector import Mastodon, SuspendedError
from crowdtrace.platforms.records import Page, Post
from crowdtrace.platforms.token_lookup import ControlledLookup


class MastodonLookup(ControlledLookup):
    # The lookup of many at once is newer than many servers, and leaves out the posts of limited accounts.
    posts_per_lookup: ClassVar[int] = 1
    feed_is_whole: ClassVar[bool] = True

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None:
        self._mastodon = Mastodon(client, base_url, source.ignore_noindex)
        self._api = self._mastodon.api

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        shown = LookupResult(set(), Page[Post]())
        for post_id in post_ids:
            server, _, number = post_id.partition("/")
            try:
                status = await self._api.call(server, f"statuses/{number}", Reply.json, evidence)
            except NotFoundError:
                continue
            if not isinstance(status, dict) or status.get("id") != number:
                raise FetchError("the server answered with something other than the post")
            shown.post_ids.add(post_id)
            views.add_status(shown.page, status, server, ignore_noindex=self._mastodon.ignore_noindex)
        return shown

    async def account_status(self, account_id: str, evidence: Evidence) -> AccountStatus:
        try:
            return AccountStatus.of(await self._mastodon.profile(account_id, evidence))
        except SuspendedError:
            return AccountStatus("suspended")
        except NotFoundError:
            if not self._api.is_named(account_id.partition("@")[2]):
                raise FetchError(
                    f"{self._api.base_url} does not know it, but may not be its server"
                ) from None
            return AccountStatus("unavailable")

    async def newest(self, account_id: str, evidence: Evidence) -> Page[Post]:
        return await self._mastodon.feed(account_id, None, with_replies=True)

    async def has_no_posts(self, account_id: str, evidence: Evidence) -> bool:
        """The list is also empty, and every post 404, to a user whom the author has blocked."""
        return (await self._mastodon.profile(account_id, evidence)).post_count == 0
