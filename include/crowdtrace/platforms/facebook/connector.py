"""Facebook Pages, through the Graph API. A Page is keyed by its number, and a post as PAGE_POST.

The API reports errors as codes in the body, and usage in headers. It never says why a post is missing.
"""

import json
import re
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote

from crowdtrace.core.errors import InputError
from crowdtrace.net.client import Reply, RequestOptions
from crowdtrace.net.errors import QuotaError, StatusError, TokenError, TransientError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.facebook import views
from crowdtrace.platforms.json_api import MALFORMED, Json, as_typed, ask, split_cursor
from crowdtrace.platforms.lookup import AccountStatus, DeletionLookup, Evidence, LookupResult
from crowdtrace.platforms.protocol import Connector, RefusedError, UnavailableError
from crowdtrace.platforms.records import Comment, Item, Like, Page, Post, Profile

T = TypeVar("T")

_BUSY = {1, 2}
_THROTTLED = {4, 17, 32, 341, 613, 80001}
_BAD_TOKEN = {102, 104, 190}
_NOT_PERMITTED = {3, 10, *range(200, 300)}
_NO_SUCH_NAME = 803
# Facebook counts refused requests too, so going on past its limit puts off the renewal.
_STOP_AT_PERCENT = 95
_COMMENTS_PER_PAGE = 100
# It comes with HTTP 500 and code 1, as passing faults do.
_TOO_MUCH = b"reduce the amount of data"

_SITE = r"(?:https?://)?(?:[\w-]+\.)?(?:facebook\.com|fb\.com|fb\.me)/"
_IN_ADDRESS = re.compile(
    rf"""{_SITE}(?:
        \w+\.php\?(?:\S*&)?id=(\d+)(?:[&\#]\S*)?
        | (?:(?:pages|people)/(?:[^/?\#]+/)+?(\d{{5,}}) | (?:p/)?[^/?\#]+-(\d{{9,}}) | (?:pg/)?([a-z0-9.]+))
          (?:[/?\#]\S*)?
    )""",
    re.VERBOSE,
)
_NAME = re.compile(r"[a-z0-9][a-z0-9.]{1,99}")
# Parts of the site, and its address alone.
_NO_PAGE = re.compile(
    r"groups|events|share|watch|reel|photo|hashtag|stories|pages|people|.*\.php|(.*\.)?facebook\.com"
)
# Words that a Page could be called, but that in an address lead to something else.
_NO_PAGES_ADDRESS = re.compile(
    rf"""{_SITE}(?:
        ads|business|donate|friends|fundraisers|gaming|help|lists|live|login|marketplace|media|messages|notes
        |photos|places|policies|privacy|public|reels|search|settings|sharer|videos|(?:group|event)\.php
        |[^?\#]+/(?:followers|following|friends)
    )(?:[/?\#]\S*)?
    | (?:https?://)?(?:about|apps|developers)\.facebook\.com\S*""",
    re.VERBOSE,
)


class _TooMuchError(RefusedError):
    """Facebook asks for a smaller page."""


def _error(error: Json, subject: str) -> Exception:
    code, message = int(error["code"]), str(error.get("message"))
    said = f"error {code}, {message[:200]!r}"
    if code in _BAD_TOKEN:
        return TokenError(f"Facebook says that the token is expired or invalid ({said})")
    if code in _THROTTLED:
        return QuotaError(f"Facebook says that the allowance of requests is spent ({said})")
    # A deleted post gets either code, in words that cover a missing permission as well.
    missing = code in (10, 100) and (error.get("error_subcode") == 33 or "does not exist" in message)
    if missing or code == _NO_SUCH_NAME:
        return UnavailableError(f"there is no such {subject}, or the token may not read it")
    if code in _NOT_PERMITTED:
        return RefusedError(
            f"the token may not read this {subject} ({said}). Use the Page's own token, with "
            "pages_read_engagement and pages_read_user_content"
        )
    passing = code in _BUSY or error.get("is_transient")
    return (TransientError if passing else RefusedError)(f"Facebook answered with {said}")


def _used_percent(headers: Mapping[str, str]) -> float:
    """The fullest of the allowances that a reply reports. An unreadable header counts as absent."""
    allowances: list[Any] = []
    with suppress(*MALFORMED):
        allowances.append(json.loads(headers["x-app-usage"]))
    with suppress(*MALFORMED):
        allowances += [
            use for uses in json.loads(headers["x-business-use-case-usage"]).values() for use in uses
        ]
    with suppress(*MALFORMED):
        measures = ("call_count", "total_time", "total_cputime")
        return max(float(allowance.get(name, 0)) for allowance in allowances for name in measures)
    return 0


class Facebook(Connector):
    capabilities = Capabilities(
        "Facebook Pages",
        "required",
        "a Page's username, its number or its address",
        unobservable={
            "quote_count": "Facebook counts a share with words among the shares",
            "post_count": "Facebook gives none",
            "likers": "Facebook gives only the total of reactions",
            "like_times": "Facebook gives only the total of reactions",
            "replies": "Facebook keeps comments apart from posts",
            "reposts": "Facebook lists a share as a post like any other",
            "reposters": "Facebook gives only the total of shares",
            "quoters": "Facebook gives only the total of shares",
            "quoted_posts": "the post that a share is of is not read",
            "language": "Facebook gives none with a post",
            "alt_text": "Facebook gives none with a post",
            "opt_out": "Facebook has no such setting",
            "deletion_cause": "Facebook answers alike, whoever removed a post",
            "account_state": "a Page that is gone looks like one that the token may not read",
        },
        limits={
            "like_count": "reactions of every kind",
            "links": "found in the text, and in a post's link card",
            "mentions": "by id, where the token may see it",
            "commenters": "only with the Page's own token, and not for every comment",
            "deletions": "only by a lookup, as a feed lists about 600 posts a year",
        },
        counts_nested_comments=True,
    )
    public_url = "https://graph.facebook.com/v24.0"
    token_parameter = "access_token"
    # The most is 100, but Facebook fails a request whose counts take it too long to add up.
    posts_per_page = 50
    likes_per_page = 100
    comments_per_page = _COMMENTS_PER_PAGE
    # Of the fullest allowance, by the last reply.
    _used_percent = 0.0

    @staticmethod
    def parse_account(text: str) -> str:
        name = as_typed(text).lower().removeprefix("@")
        if (in_address := _IN_ADDRESS.fullmatch(name)) and not _NO_PAGES_ADDRESS.fullmatch(name):
            name = next(filter(None, in_address.groups()))
        if _NAME.fullmatch(name) and not _NO_PAGE.fullmatch(name):
            return name
        raise InputError(f"{text[:100]!r} is not {Facebook.capabilities.account_forms}")

    async def profile(self, account: str, evidence: Evidence | None = None) -> Profile:
        return await self.call(account, "", views.profile, evidence, fields=views.PROFILE_FIELDS)

    async def feed(
        self,
        account_id: str,
        cursor: str | None,
        with_replies: bool,
        known: Container[int] = (),
        *,
        count: int = posts_per_page,
    ) -> Page[Post]:
        return await self._page(
            account_id,
            "published_posts",
            lambda body, now: views.feed(body, now, cursor, known),
            count,
            fields=views.POST_FIELDS,
            **_place(cursor),
        )

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        raise RefusedError(self.capabilities.unobservable["likers"])

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        return await self._page(
            subject_id,
            "comments",
            lambda body, _: views.comments(body, subject_id, cursor),
            _COMMENTS_PER_PAGE,
            fields=views.COMMENT_FIELDS,
            filter="stream",
            order="chronological",
            summary="total_count",
            **_place(cursor),
        )

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """By Page or post, the size to which its pages had to be lowered in this run."""
        return {}

    async def _page(
        self, node: str, edge: str, parse: Callable[[Json, datetime], Page[Item]], usual: int, **params: Any
    ) -> Page[Item]:
        """Each time that Facebook asks for less, the size is halved, at the cost of a request."""
        while True:
            size = min(self._sizes.get(node, usual), usual)
            try:
                page = await self.call(node, edge, parse, limit=size, **params)
            except _TooMuchError:
                if size == 1:
                    raise
                self._sizes[node] = size // 2
            else:
                page.size = size
                return page

    async def call(
        self,
        node: str,
        edge: str,
        parse: Callable[[Json, datetime], T],
        evidence: Evidence | None = None,
        **params: object,
    ) -> T:
        def read(reply: Reply) -> T:
            self._used_percent = _used_percent(reply.headers)
            if reply.status != 200 and _TOO_MUCH in reply.body and "limit" in params:
                raise _TooMuchError(f"Facebook finds a page of {params['limit']} too much data")
            if reply.status == 500:
                raise StatusError("HTTP 500", 500)
            body = reply.json()
            if "error" in body:
                raise _error(body["error"], "post" if "_" in node else "account")
            if reply.status != 200:
                raise RefusedError(f"the server refused with HTTP {reply.status}")
            return parse(body, reply.received_at)

        if self._used_percent >= _STOP_AT_PERCENT:
            raise QuotaError(
                f"Facebook says that {self._used_percent:.0f}% of the allowance is used. Wait until it is "
                "renewed, and set `requests_per_day` to stay within it"
            )
        url = f"{self.base_url}/{quote(node, safe='')}/{edge}".rstrip("/")
        options = RequestOptions(read_errors=(500,) if "limit" in params else ())
        return await ask(self.client, url, params, read, evidence, options=options)


def _place(cursor: str | None) -> dict[str, Any]:
    return dict(parse_qsl(split_cursor(cursor)[1]))


class FacebookLookup(DeletionLookup):
    # A request for several fails whole if one is missing, and each is charged as a request anyway.
    posts_per_lookup = 1
    _connector: Facebook

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        [post_id] = post_ids
        try:
            return await self._connector.call(
                post_id,
                "",
                lambda body, now: views.shown_post(body, now, post_id),
                evidence,
                fields=views.POST_FIELDS,
            )
        except UnavailableError:
            return LookupResult(set(), Page[Post]())

    async def account_status(self, account_id: str, evidence: Evidence, last: str = "") -> AccountStatus:
        try:
            return AccountStatus.of(await self._connector.profile(account_id, evidence))
        except UnavailableError:
            return AccountStatus("unavailable")

    async def newest(self, account_id: str) -> Page[Post]:
        return await self._connector.feed(account_id, None, False, count=5)


CONNECTOR, LOOKUP = Facebook, FacebookLookup
