"""Facebook Pages, through the Graph API. A Page is keyed by its number, and a post as PAGE_POST."""

import re
from collections.abc import Container
from typing import Any, ClassVar
from urllib.parse import parse_qsl

from crowdtrace.core.errors import InputError
from crowdtrace.net.client import HttpClient
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.facebook import views
from crowdtrace.platforms.facebook.api import GraphApi
from crowdtrace.platforms.json_api import as_typed, split_cursor
from crowdtrace.platforms.lookup import Evidence
from crowdtrace.platforms.protocol import RefusedError
from crowdtrace.platforms.records import Comment, Like, Page, Post, Profile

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


class Facebook:
    capabilities: ClassVar[Capabilities] = Capabilities(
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
            "alt_text": "Facebook gives none with a post",
            "opt_out": "Facebook has no such setting",
            "deletion_cause": "Facebook answers alike, whoever removed a post",
            "account_state": "a Page that is gone looks like one that the token may not read",
        },
        limits={
            "like_count": "reactions of every kind",
            "commenters": "only with the Page's own token, and not for every comment",
            "deletions": "only by a lookup, as a feed lists about 600 posts a year",
        },
        counts_nested_comments=True,
    )
    public_url: ClassVar[str] = "https://graph.facebook.com/v24.0"
    token_parameter: ClassVar[str | None] = "access_token"
    # The most is 100, but Facebook fails a request whose counts take it too long to add up.
    posts_per_page: ClassVar[int] = 50
    likes_per_page: ClassVar[int] = 100
    comments_per_page: ClassVar[int | None] = 100

    def __init__(self, client: HttpClient, base_url: str) -> None:
        self.api = GraphApi(client, base_url)

    @staticmethod
    def parse_account(text: str) -> str:
        name = as_typed(text).lower().removeprefix("@")
        if in_address := _IN_ADDRESS.fullmatch(name):
            name = next(filter(None, in_address.groups()))
        if _NAME.fullmatch(name) and not _NO_PAGE.fullmatch(name):
            return name
        raise InputError(f"{text[:100]!r} is not {Facebook.capabilities.account_forms}")

    async def profile(self, account: str, evidence: Evidence | None = None) -> Profile:
        return await self.api.call(account, "", views.profile, evidence, fields=views.PROFILE_FIELDS)

    async def feed(
        self,
        account_id: str,
        cursor: str | None,
        with_replies: bool,
        known: Container[int] = (),
        *,
        count: int = posts_per_page,
        evidence: Evidence | None = None,
    ) -> Page[Post]:
        return await self.api.call(
            account_id,
            "published_posts",
            lambda body, now: views.feed(body, now, cursor, known),
            evidence,
            fields=views.POST_FIELDS,
            limit=count,
            **_place(cursor),
        )

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        raise RefusedError(self.capabilities.unobservable["likers"])

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        return await self.api.call(
            subject_id,
            "comments",
            lambda body, _: views.comments(body, subject_id, cursor),
            fields=views.COMMENT_FIELDS,
            filter="stream",
            order="chronological",
            summary="total_count",
            limit=self.comments_per_page,
            **_place(cursor),
        )


def _place(cursor: str | None) -> dict[str, Any]:
    return dict(parse_qsl(split_cursor(cursor)[1]))
