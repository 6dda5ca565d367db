"""Mastodon. An account is read at its own server, since others hold only partial copies of its posts.

A missing post is a 404, whether its author or a moderator removed it.
"""

import re
from collections.abc import Callable, Container
from contextlib import suppress
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

from crowdtrace.core.errors import InputError
from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import FetchError, HostTroubleError, TokenError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.json_api import as_typed, ask
from crowdtrace.platforms.lookup import AccountStatus, DeletionLookup, Evidence, LookupResult
from crowdtrace.platforms.mastodon import views
from crowdtrace.platforms.mastodon.servers import ACCOUNT, Servers
from crowdtrace.platforms.parts import normal_tag
from crowdtrace.platforms.protocol import Connector, RefusedError, UnavailableError
from crowdtrace.platforms.records import Comment, Like, Page, Post, Profile, Server

T = TypeVar("T")

_IN_ADDRESS = re.compile(
    r"(?:https?://)?([^/@\s]+)/(?:(?:web/|deck/)?@|users/)([^/?#]+)"
    # A post stands for its author. A page of followers is about other people, and one of a tag about a part.
    r"(?:/(?:\d+|(?:statuses|posts)/\w+|with_replies|media|featured))?/?(?:[?#]\S*)?"
)
# The most replies in a thread, for an anonymous reader and for a user.
_ANONYMOUS_CAP, _USER_CAP = 60, 4096


class NotFoundError(UnavailableError):
    pass


class SuspendedError(UnavailableError):
    pass


class Mastodon(Connector):
    capabilities = Capabilities(
        "Mastodon",
        "optional",
        "an address like @name@mastodon.social or a profile URL",
        unobservable={
            "like_times": "Mastodon lists who liked, but not when",
            "quoters": "Mastodon lists them only to its users, and Crowdtrace does not ask",
            "deletion_cause": "Mastodon answers alike, whoever removed a post",
        },
        limits={
            "quote_count": "from Mastodon 4.5 on",
            "reposts": "boosts are kept, but the watch does not look up one that goes",
            "quoted_posts": "once the quoted author has accepted the quote",
            "comments": "60 in a thread without a token, and 4,096 with one",
            "comment_likes": "on a comment from another server, only those that reached the post's server",
            "opt_out": "`noindex`, which a server gives only for its own accounts",
            "account_state": "an account that its owner closed also shows as suspended",
        },
        counts_private_posts=True,
        renders_text_anew=True,
    )
    public_url = ""
    posts_per_page = views.POSTS_PER_PAGE
    likes_per_page = 80

    def __init__(
        self, client: HttpClient, base_url: str, source: Source, servers: dict[str, Server] | None = None
    ) -> None:
        """With a `base_url`, that server is asked. Without, each account's own, and with no token.

        So it is, too, for the posts that a hashtag's timeline has from other servers.
        """
        super().__init__(client, base_url, source, servers)
        self._servers = Servers(client, self.servers)
        self.ignore_noindex = source.ignore_noindex
        self._numbers: dict[str, str] = {}
        self._troubles: dict[str, str] = {}
        self._is_user: bool | None = None if client.has_token else False

    @staticmethod
    def parse_account(text: str) -> str:
        name = as_typed(text).lower()
        if in_address := _IN_ADDRESS.fullmatch(unquote(name)):
            # One server can show another's account, as in /@name@other.example.
            name = in_address[2] if "@" in in_address[2] else f"{in_address[2]}@{in_address[1]}"
        user, _, server = name.removeprefix("acct:").removeprefix("@").partition("@")
        with suppress(UnicodeError):
            if ACCOUNT.fullmatch(name := f"{user}@{views.server_name(server)}"):
                return name
        raise InputError(f"{text[:100]!r} is not {Mastodon.capabilities.account_forms}")

    async def profile(self, account: str, evidence: Evidence | None = None) -> Profile:
        if self._base_for(account.partition("@")[2]):
            return await self._read_profile(self._servers.known_id(account) or account, evidence)
        account = await self._servers.find_id(account)
        try:
            profile = await self._read_profile(account, evidence)
        except FetchError as error:
            if isinstance(error, SuspendedError) or not await self._servers.find_host(account):
                raise
            self._troubles.pop(account.partition("@")[2], None)
            profile = await self._read_profile(account, evidence)
        profile.server = self._servers.confirm(account.partition("@")[2])
        return profile

    async def _read_profile(self, account: str, evidence: Evidence | None) -> Profile:
        user, _, server = account.partition("@")
        # A server takes a token that it does not know for none at all, so a mistyped one would pass.
        await self._reads_as_user(server)
        try:
            found = await self.call(
                server,
                "accounts/lookup",
                lambda reply: views.account(reply.json(), server, self.ignore_noindex),
                evidence,
                acct=user if self.is_named(server) else account,
            )
        except NotFoundError:
            raise NotFoundError("there is no such account at that server") from None
        if found.remote:
            raise RefusedError(
                f"{self.base_url} is not its own server. Put it in a source without `base_url`"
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
        page = await self.call(
            server,
            f"accounts/{self._numbers[account_id]}/statuses",
            lambda reply: views.feed(reply, server, with_replies, known, self.ignore_noindex),
            limit=self.posts_per_page,
            exclude_replies=None if with_replies else "true",
            max_id=cursor,
        )
        if not page.counted:
            # A suspended account's list is empty too.
            await self.profile(account_id)
        return page

    async def tagged(
        self, tag: str, cursor: str | None, until: datetime
    ) -> tuple[Page[Post], dict[str, Profile]]:
        host = urlsplit(self.base_url).netloc.lower()
        server = min((domain for domain, known in self.servers.items() if known.host == host), default=host)
        found: tuple[Page[Post], dict[str, Profile]] | None = await self.call(
            server,
            f"timelines/tag/{quote(normal_tag(tag), safe='')}",
            lambda reply: views.tagged(reply, server, until, self.ignore_noindex),
            answers={422: None},
            limit=self.posts_per_page,
            max_id=cursor,
        )
        if found is None:
            raise RefusedError(
                f"{server} lists hashtags only to its users. Give a user's token, with `token_env`"
            )
        for account_id, profile in found[1].items():
            domain = account_id.partition("@")[2]
            # What is known of a server is not replaced on another's word.
            if profile.server and self.servers.get(domain, Server()).host is None:
                self.servers[domain] = profile.server
            profile.server = profile.server and self.servers[domain]
        return found

    def _base_for(self, server: str) -> str:
        """The source's `base_url`, or nothing for a server that is to be asked itself."""
        host = self.servers.get(server, Server()).host
        is_elsewhere = self.source.topics and host not in (None, urlsplit(self.base_url).netloc.lower())
        return "" if is_elsewhere else self.base_url

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        return await self._people(subject_id, "favourited_by", cursor)

    async def reposters(self, post_id: str, cursor: str | None) -> Page[Like]:
        return await self._people(post_id, "reblogged_by", cursor)

    async def _people(self, post_id: str, listing: str, cursor: str | None) -> Page[Like]:
        server, _, number = post_id.partition("/")
        return await self.call(
            server,
            f"statuses/{number}/{listing}",
            lambda reply: views.likes(reply, server, self.ignore_noindex),
            limit=self.likes_per_page,
            max_id=cursor,
        )

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        """A thread that is near the cap may take a second request, to tell whether it is whole."""
        server, _, number = subject_id.partition("/")
        page, listed = await self.call(
            server,
            f"statuses/{number}/context",
            lambda reply: views.thread(reply.json(), server, number, self.ignore_noindex),
        )
        # The server applies its cap first, and then removes what we may not see. So a cut thread is shorter.
        if listed < _ANONYMOUS_CAP / 2:
            return page
        cap = _USER_CAP if await self._reads_as_user(server) else _ANONYMOUS_CAP
        if cap / 2 <= listed <= cap and (
            page.unlisted_replies
            or page.counted
            < await self.call(server, f"statuses/{number}", lambda reply: views.reply_count(reply.json()))
        ):
            reader = "" if cap == _USER_CAP else " to a reader without a user's token"
            page.cut_short = f"the server lists at most {cap:,} replies{reader}"
        return page

    async def _reads_as_user(self, server: str) -> bool:
        """A token that belongs to an application alone, and gets 422 here, is treated as anonymous."""
        if not self._base_for(server):
            return False
        if self._is_user is None:
            self._is_user = await self.call(
                server, "accounts/verify_credentials", lambda _: True, answers={422: False}
            )
        return self._is_user

    def is_named(self, server: str) -> bool:
        """False where `base_url` stands in for a server of another name, which may or may not be itself."""
        return not self._base_for(server) or urlsplit(self.base_url).netloc.lower() in (
            server,
            self._servers.host_of(server),
        )

    async def call(
        self,
        server: str,
        path: str,
        parse: Callable[[Reply], T],
        evidence: Evidence | None = None,
        answers: dict[int, T] | None = None,
        **params: object,
    ) -> T:
        """`answers` has the result for each status that is no failure."""

        def read(reply: Reply) -> T:
            if reply.status == 200:
                return parse(reply)
            # Only the API's own error counts. A proxy's page of HTML says nothing about a post.
            said = str(reply.json()["error"])[:200]
            if answers and reply.status in answers:
                return answers[reply.status]
            raise self._refusal(server, reply.status, said)

        if server in self._troubles:
            raise FetchError(self._troubles[server])
        base_url = self._base_for(server)
        url = f"{base_url or self._servers.url_of(server)}/api/v1/{path}"
        untrusted = not (base_url or self._servers.is_typed(server))
        try:
            return await ask(self.client, url, params, read, evidence, untrusted=untrusted)
        except HostTroubleError as error:
            if base_url:
                raise
            # The accounts on other servers can still be read.
            self._troubles[server] = str(error)
            raise FetchError(str(error)) from None

    def _refusal(self, server: str, status: int, said: str) -> Exception:
        if status in (404, 410):
            return NotFoundError("the platform does not show it")
        is_ours = bool(self._base_for(server))
        if is_ours and self.client.has_token and status == 401:
            return TokenError(f"{server} does not accept the token ({said!r})")
        if is_ours and self.client.has_token and status == 403:
            return TokenError(f"{server} refuses the token ({said!r}), which needs the scope `read`")
        if status == 401 and is_ours:
            return TokenError(f"{server} answers only its own users")
        if status == 401:
            return RefusedError(
                f"{server} answers only its own users. Give its accounts a source of their own, with "
                "`base_url` and `token_env`"
            )
        return RefusedError(f"the server refused with HTTP {status}: {said!r}")


class MastodonLookup(DeletionLookup):
    # The lookup of many at once is newer than many servers, and leaves out the posts of limited accounts.
    posts_per_lookup = 1
    feed_is_whole = True
    # An original is often on another server, and this one's 404 would say nothing of it.
    examines_reposts = False
    _connector: Mastodon

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        shown = LookupResult(set(), Page[Post]())
        for post_id in post_ids:
            server, _, number = post_id.partition("/")
            try:
                status = await self._connector.call(server, f"statuses/{number}", Reply.json, evidence)
            except NotFoundError:
                continue
            if not isinstance(status, dict) or status.get("id") != number:
                raise FetchError("the server answered with something other than the post")
            shown.post_ids.add(post_id)
            views.add_status(shown.page, status, server, ignore_noindex=self._connector.ignore_noindex)
        return shown

    def is_original(self, post_id: str, account_id: str) -> bool:
        return post_id.partition("/")[0] == account_id.partition("@")[2]

    async def account_status(self, account_id: str, evidence: Evidence, last: str = "") -> AccountStatus:
        try:
            return AccountStatus.of(await self._connector.profile(account_id, evidence))
        except SuspendedError:
            return AccountStatus("suspended")
        except NotFoundError:
            if not self._connector.is_named(account_id.partition("@")[2]):
                raise FetchError(
                    f"{self._connector.base_url} does not know it, but may not be its server"
                ) from None
            return AccountStatus("unavailable")

    async def has_no_posts(self, account_id: str, evidence: Evidence) -> bool:
        """The list is also empty, and every post 404, to a user whom the author has blocked."""
        return (await self._connector.profile(account_id, evidence)).post_count == 0


CONNECTOR, LOOKUP = Mastodon, MastodonLookup
