"""Sina Weibo, through its commercial API. Accounts and posts are keyed by their numbers."""

import re
from collections.abc import Container
from contextlib import suppress
from typing import ClassVar
from urllib.parse import unquote

from crowdtrace.core.errors import InputError, StopCollectingError
from crowdtrace.net.client import HttpClient
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.json_api import as_typed, split_cursor
from crowdtrace.platforms.lookup import Evidence
from crowdtrace.platforms.protocol import UnavailableError
from crowdtrace.platforms.records import Comment, Like, Page, Post, Profile
from crowdtrace.platforms.weibo import views
from crowdtrace.platforms.weibo.api import NotApprovedError, WeiboApi

_SITE = r"(?:https?://)?(?:\w+\.)?weibo\.(?:com|cn)/"
_IN_ADDRESS = re.compile(
    rf"{_SITE}(?:(?:u/|profile/|p/\d{{6}})?(\d{{5,12}})|n/([^/?#]+))(?:[/?#]\S*)?", re.IGNORECASE
)
_NAME = re.compile(r"[\w·-]{2,30}")


class Weibo:
    capabilities: ClassVar[Capabilities] = Capabilities(
        "Sina Weibo",
        "required",
        "a user's number, a screen name or an address like weibo.com/u/1234567890",
        unobservable={
            "quote_count": "Weibo counts a repost with words among the reposts",
            "comment_likes": "Weibo's API neither counts nor lists them",
            "replies": "Weibo keeps comments apart from posts",
            "alt_text": "Weibo's API gives none",
            "opt_out": "Weibo has no such setting",
        },
        limits={
            "likers": "only for posts, and if Weibo has approved the app for it",
            "deletion_cause": "presumed from the wording of Weibo's answer, and never proven",
            "account_state": "a banned account and a closed one look alike",
        },
        counts_nested_comments=True,
        counts_reposts=True,
    )
    public_url: ClassVar[str] = "https://c.api.weibo.com"
    token_parameter: ClassVar[str | None] = "access_token"
    posts_per_page: ClassVar[int] = views.POSTS_PER_PAGE
    likes_per_page: ClassVar[int] = 200
    comments_per_page: ClassVar[int | None] = 100

    def __init__(self, client: HttpClient, base_url: str) -> None:
        self._api = WeiboApi(client, base_url)
        self._likes_refused: str | None = None
        self._lookups_refused = False

    @staticmethod
    def parse_account(text: str) -> str:
        name = as_typed(text)
        if in_address := _IN_ADDRESS.fullmatch(name):
            name = in_address[1] or unquote(in_address[2])
        elif re.match(_SITE, name, re.IGNORECASE):
            raise InputError(
                f"{text[:100]!r} holds neither a user's number nor a screen name. Give the name that the "
                "profile shows, or an address like weibo.com/u/1234567890"
            )
        if _NAME.fullmatch(name := name.removeprefix("@").lower()):
            return name
        raise InputError(f"{text[:100]!r} is not {Weibo.capabilities.account_forms}")

    async def profile(self, account: str, evidence: Evidence | None = None) -> Profile:
        key = "uids" if account.isascii() and account.isdigit() else "screen_name"
        return await self._api.call(
            "users/show_batch/other", views.profile, evidence, optional=False, **{key: account}
        )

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
        """A page with a cut text takes a second request. If that fails, the text stays marked as cut."""
        page = await self._api.call(
            "statuses/user_timeline/other",
            lambda body, now: views.feed(body, now, account_id, cursor, known),
            evidence,
            uid=account_id,
            count=count,
            max_id=split_cursor(cursor)[1],
            isGetLongText=1,
        )
        cut = {post.post_id: post for post in page.items if post.text_cut}
        # A read for evidence only asks whether the feed answers.
        if cut and evidence is None:
            # The page is paid for. Whatever stops this request will stop the next one too.
            with suppress(FetchError, StopCollectingError):
                for whole in await self.whole_posts(list(cut)):
                    if post := cut.get(whole.post_id):
                        post.text, post.text_cut = whole.text, False
        return page

    async def whole_posts(self, post_ids: list[str]) -> list[Post]:
        try:
            if not self._lookups_refused:
                return await self._api.call(
                    "statuses/show_batch/biz",
                    views.whole_posts,
                    optional=True,
                    ids=",".join(post_ids),
                    isGetLongText=1,
                )
        except NotApprovedError:
            self._lookups_refused = True
        except UnavailableError:
            pass
        return []

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        try:
            if not self._likes_refused:
                return await self._api.call(
                    "attitudes/show/biz",
                    lambda body, _: views.likes(body, cursor),
                    optional=True,
                    id=subject_id,
                    count=self.likes_per_page,
                    max_id=split_cursor(cursor)[1],
                )
        except NotApprovedError as error:
            # The comments can still be had, and asking for each post's likes would only waste the quota.
            self._likes_refused = str(error)
        return Page[Like](cut_short=self._likes_refused)

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        return await self._api.call(
            "comments/show/all",
            lambda body, _: views.comments(body, subject_id, cursor),
            id=subject_id,
            count=self.comments_per_page,
            max_id=split_cursor(cursor)[1],
        )
