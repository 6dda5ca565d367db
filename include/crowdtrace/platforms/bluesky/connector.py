"""Bluesky, through an AppView's public calls. Accounts are keyed by DID, and posts by their at:// URI."""

import re
import unicodedata
from collections.abc import Callable, Container
from typing import ClassVar, TypeVar
from urllib.parse import unquote

from crowdtrace.core.errors import InputError
from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.platforms.bluesky import posts, views
from crowdtrace.platforms.bluesky.xrpc import from_json, read_reply
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.records import Comment, Like, Page, Post, Profile

T = TypeVar("T")

_PAGE_SIZE = 100
# The most is 1,000, but Python's JSON parser cannot nest that deep. Deeper replies come as branches.
_THREAD_DEPTH = 200
_DID = re.compile(r"did:[a-z]+:[a-zA-Z0-9._:%-]{1,2000}")
_HANDLE = re.compile(r"(?=.{3,253}$)([a-z0-9][a-z0-9-]*\.)+[a-z][a-z0-9-]*")
_IN_ADDRESS = re.compile(
    r"(?:at://|(?:https?://)?[\w.:-]+/profile/|https?://(?=[\w-]+\.bsky\.social/?$))([^/?#]+)\S*",
    re.IGNORECASE,
)


class Bluesky:
    capabilities: ClassVar[Capabilities] = Capabilities(
        "Bluesky", "none", "a handle like name.bsky.social, a DID or a profile URL", likes_outlive_posts=True
    )
    public_url: ClassVar[str] = "https://public.api.bsky.app"
    token_parameter: ClassVar[str | None] = None
    posts_per_page: ClassVar[int] = _PAGE_SIZE
    likes_per_page: ClassVar[int] = _PAGE_SIZE
    comments_per_page: ClassVar[int | None] = None

    def __init__(self, client: HttpClient, base_url: str) -> None:
        self._client = client
        self._base_url = base_url

    @staticmethod
    def parse_account(text: str) -> str:
        # Bluesky's app wraps handles in invisible direction marks, and they come along when copied.
        name = "".join(c for c in text if unicodedata.category(c) != "Cf").strip()
        if in_address := _IN_ADDRESS.fullmatch(name):
            name = unquote(in_address[1])
        name = name.removeprefix("@")
        if name.lower().startswith("did:plc:") or _HANDLE.fullmatch(name.lower()):
            name = name.lower()
        if _DID.fullmatch(name) or _HANDLE.fullmatch(name):
            return name
        raise InputError(f"{text[:100]!r} is not {Bluesky.capabilities.account_forms}")

    async def profile(self, account: str) -> Profile:
        return await self._call("app.bsky.actor.getProfile", from_json(views.profile), actor=account)

    async def feed(
        self, account_id: str, cursor: str | None, with_replies: bool, known: Container[int] = ()
    ) -> Page[Post]:
        return await self._call(
            "app.bsky.feed.getAuthorFeed",
            lambda reply: posts.feed(reply.json_text(), account_id, with_replies, known),
            actor=account_id,
            filter="posts_with_replies" if with_replies else "posts_no_replies",
            limit=_PAGE_SIZE,
            cursor=cursor,
        )

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        return await self._call(
            "app.bsky.feed.getLikes", from_json(views.likes), uri=subject_id, limit=_PAGE_SIZE, cursor=cursor
        )

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        return await self._call(
            "app.bsky.feed.getPostThread",
            from_json(views.thread),
            uri=subject_id,
            depth=_THREAD_DEPTH,
            parentHeight=0,
        )

    async def whole_posts(self, post_ids: list[str]) -> list[Post]:
        return await self._call(
            "app.bsky.feed.getPosts",
            lambda reply: posts.shown_posts(reply.json_text()).page.items,
            uris=post_ids,
        )

    async def _call(self, method: str, parse: Callable[[Reply], T], **params: object) -> T:
        given = {name: value for name, value in params.items() if value is not None}
        url = f"{self._base_url}/xrpc/{method}"
        return await self._client.get(url, given, lambda reply: read_reply(reply, method, parse))
