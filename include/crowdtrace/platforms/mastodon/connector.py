"""Mastodon. An account is read at its own server, since others hold only partial copies of its posts."""

import re
from collections.abc import Container
from contextlib import suppress
from typing import ClassVar
from urllib.parse import unquote

from crowdtrace.core.errors import InputError
from crowdtrace.net.client import HttpClient
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.json_api import as_typed
from crowdtrace.platforms.lookup import Evidence
from crowdtrace.platforms.mastodon import views
from crowdtrace.platforms.mastodon.api import MastodonApi, NotFoundError
from crowdtrace.platforms.protocol import RefusedError, UnavailableError
from crowdtrace.platforms.records import Comment, Like, Page, Post, Profile

_ACCOUNT = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,99}@([a-z0-9][a-z0-9-]*\.)+[a-z0-9-]+(:\d{1,5})?")
_IN_ADDRESS = re.compile(r"(?:https?://)?([^/@\s]+)/(?:(?:web/|deck/)?@|users/)([^/?#]+)\S*")
# The most replies in a thread, for an anonymous reader and for a user.
_ANONYMOUS_CAP, _USER_CAP = 60, 4096


class SuspendedError(UnavailableError):
    pass


class Mastodon:
    capabilities: ClassVar[Capabilities] = Capabilities(
        "Mastodon",
        "optional",
        "an address like @name@mastodon.social or a profile URL",
        unobservable={
            "like_times": "Mastodon lists who liked, but not when",
            "reposts": "boosts are not read",
            "deletion_cause": "Mastodon answers alike, whoever removed a post",
        },
        limits={
            "quote_count": "from Mastodon 4.5 on",
            "comments": "60 in a thread without a token, and 4,096 with one",
            "comment_likes": "on a comment from another server, only those that reached the post's server",
            "opt_out": "`noindex`, which a server gives only for its own accounts",
            "account_state": "an account that its owner closed also shows as suspended",
        },
    )
    public_url: ClassVar[str] = ""
    token_parameter: ClassVar[str | None] = None
    posts_per_page: ClassVar[int] = views.POSTS_PER_PAGE
    likes_per_page: ClassVar[int] = 80
    comments_per_page: ClassVar[int | None] = None

    def __init__(self, client: HttpClient, base_url: str, ignore_noindex: bool = False) -> None:
        self.ignore_noindex = ignore_noindex
        self.api = MastodonApi(client, base_url)
        self._numbers: dict[str, str] = {}
        self._is_user: bool | None = None if self.api.has_token else False

    @staticmethod
    def parse_account(text: str) -> str:
        name = as_typed(text).lower()
        if in_address := _IN_ADDRESS.fullmatch(unquote(name)):
            # One server can show another's account, as in /@name@other.example.
            name = in_address[2] if "@" in in_address[2] else f"{in_address[2]}@{in_address[1]}"
        user, _, server = name.removeprefix("acct:").removeprefix("@").partition("@")
        with suppress(UnicodeError):
            if _ACCOUNT.fullmatch(name := f"{user}@{views.server_name(server)}"):
                return name
        raise InputError(f"{text[:100]!r} is not {Mastodon.capabilities.account_forms}")

    async def profile(self, account: str, evidence: Evidence | None = None) -> Profile:
        user, _, server = account.partition("@")
        # A server takes a token that it does not know for none at all, so a mistyped one would pass.
        await self._reads_as_user(server)
        try:
            found = await self.api.call(
                server,
                "accounts/lookup",
                lambda reply: views.account(reply.json(), server, self.ignore_noindex),
                evidence,
                acct=user if self.api.is_named(server) else account,
            )
        except NotFoundError:
            raise NotFoundError(
                "there is no such account at that server. If it exists, give the URL of its profile"
            ) from None
        if found.remote:
            raise RefusedError(
                f"{self.api.base_url} is not its own server. Put it in a source without `base_url`"
            )
        if found.suspended:
            raise SuspendedError("the account is suspended, or its owner has closed it")
        self._numbers[account] = found.number
        return found.profile

    async def feed(
        self, account_id: str, cursor: str | None, with_replies: bool, known: Container[int] = ()
    ) -> Page[Post]:
        """The first call for an account also looks up its number."""
        server = account_id.partition("@")[2]
        if account_id not in self._numbers:
            await self.profile(account_id)
        page = await self.api.call(
            server,
            f"accounts/{self._numbers[account_id]}/statuses",
            lambda reply: views.feed(reply, server, with_replies, known, self.ignore_noindex),
            limit=self.posts_per_page,
            exclude_reblogs="true",
            exclude_replies=None if with_replies else "true",
            max_id=cursor,
        )
        if not page.counted:
            # A suspended account's list is empty too.
            await self.profile(account_id)
        return page

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        server, _, number = subject_id.partition("/")
        return await self.api.call(
            server,
            f"statuses/{number}/favourited_by",
            lambda reply: views.likes(reply, server, self.ignore_noindex),
            limit=self.likes_per_page,
            max_id=cursor,
        )

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        """A thread that is near the cap may take a second request, to tell whether it is whole."""
        server, _, number = subject_id.partition("/")
        thread = await self.api.call(
            server,
            f"statuses/{number}/context",
            lambda reply: views.thread(reply.json(), server, number, self.ignore_noindex),
        )
        # The server applies its cap first, and then removes what we may not see. So a cut thread is shorter.
        if thread.listed < _ANONYMOUS_CAP / 2:
            return thread.page
        cap = _USER_CAP if await self._reads_as_user(server) else _ANONYMOUS_CAP
        if cap / 2 <= thread.listed <= cap and (
            thread.lacks_replies
            or thread.page.counted
            < await self.api.call(server, f"statuses/{number}", lambda reply: views.reply_count(reply.json()))
        ):
            reader = "" if cap == _USER_CAP else " to a reader without a user's token"
            thread.page.cut_short = f"the server lists at most {cap:,} replies{reader}"
        return thread.page

    async def _reads_as_user(self, server: str) -> bool:
        """A token that belongs to an application alone, and gets 422 here, is treated as anonymous."""
        if self._is_user is None:
            self._is_user = await self.api.call(
                server, "accounts/verify_credentials", lambda _: True, answers={422: False}
            )
        return self._is_user
