"""Sina Weibo, through its commercial API. Accounts and posts are keyed by their numbers.

Errors come as codes in the body, whatever the HTTP status. They hint at who removed a post.
"""

import re
from collections.abc import Callable, Container
from contextlib import suppress
from datetime import datetime
from typing import TypeVar
from urllib.parse import unquote

from crowdtrace.core.errors import InputError, StopCollectingError
from crowdtrace.net.client import Reply
from crowdtrace.net.errors import FetchError, QuotaError, TokenError, TransientError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.json_api import Json, as_typed, ask, split_cursor
from crowdtrace.platforms.lookup import (
    Absence,
    AccountStatus,
    DeletionLookup,
    Evidence,
    LookupResult,
)
from crowdtrace.platforms.protocol import Connector, RefusedError, UnavailableError
from crowdtrace.platforms.records import Comment, Like, Page, Post, Profile
from crowdtrace.platforms.weibo import views

T = TypeVar("T")

_NO_SUCH_USER = 20003
_ABSENCES: dict[int, Absence] = {20101: "does not exist", 20112: "permission denied"}
_BUSY = {10001, 10002, 10003, 10009, 10010, 10011, 21331}
_RATE_LIMITS = {10022, 10023, 10024}
_BAD_TOKEN = {10006, 10013, 21301, 21314, 21315, 21316, 21317, 21319, 21327, 21332}
# These say "permission denied" too, but of the app and not of a post.
_APP_NOT_ALLOWED = {10005, 10014, 21321, 21337}

_SITE = r"(?:https?://)?(?:\w+\.)?weibo\.(?:com|cn)/"
_IN_ADDRESS = re.compile(
    rf"{_SITE}(?:(?:u/|profile/|p/\d{{6}})?(\d{{5,12}})|n/([^/?#]+))(?:[/?#]\S*)?", re.IGNORECASE
)
# The pages of topics, places and articles have numbers like users'. Those of fans are about other people.
_NO_ACCOUNT = re.compile(r"/p/(?:100808|100101|100160|230418)|/(?:fans|follow)(?:[/?#]|$)", re.IGNORECASE)
_NAME = re.compile(r"[\w·-]{2,30}")


class AbsentError(UnavailableError):
    def __init__(self, absence: Absence) -> None:
        super().__init__(f'Weibo answers "{absence}"')
        self.absence: Absence = absence


class NotApprovedError(RefusedError):
    """The app may not make a call that Weibo approves apart from the rest, and that a run can do without."""


def _error(method: str, code: int, message: str, optional: bool) -> Exception:
    said = f"error {code}, {message!r}"
    if code in _ABSENCES:
        return AbsentError(_ABSENCES[code])
    if code == _NO_SUCH_USER:
        return UnavailableError(views.NO_SUCH_ACCOUNT)
    if code in _BAD_TOKEN:
        return TokenError(f"Weibo says that the token is expired or invalid ({said})")
    if code in _APP_NOT_ALLOWED and optional:
        return NotApprovedError(f"Weibo has not approved the token's app for {method}")
    if code in _APP_NOT_ALLOWED:
        return TokenError(
            f"the token's app may not call {method} ({said}). It needs access to Weibo's commercial API"
        )
    if code in _RATE_LIMITS:
        return QuotaError(f"Weibo says that the allowance of requests is spent ({said})")
    return (TransientError if code in _BUSY else RefusedError)(f"Weibo answered with {said}")


class Weibo(Connector):
    capabilities = Capabilities(
        "Sina Weibo",
        "required",
        "a user's number, a screen name or an address like weibo.com/u/1234567890",
        unobservable={
            "quote_count": "Weibo counts a repost with words among the reposts",
            "comment_likes": "Weibo's API neither counts nor lists them",
            "replies": "Weibo keeps comments apart from posts",
            "reposters": "Weibo's list of a post's reposts is not read",
            "quoters": "Weibo's list of a post's reposts is not read",
            "language": "Weibo's API gives none",
            "alt_text": "Weibo's API gives none",
            "opt_out": "Weibo has no such setting",
        },
        limits={
            "likers": "only for posts, and if Weibo has approved the app for it",
            "links": "found in the text, where Weibo shortens each link to t.cn",
            "mentions": "by name, without an id",
            "deletion_cause": "presumed from the wording of Weibo's answer, and never proven",
            "account_state": "a banned account and a closed one look alike",
        },
        counts_nested_comments=True,
        counts_reposts=True,
        cuts_long_texts=True,
    )
    public_url = "https://c.api.weibo.com"
    token_parameter = "access_token"
    posts_per_page = views.POSTS_PER_PAGE
    likes_per_page = 200
    comments_per_page = 100
    # Weibo approves these calls apart from the rest. Once refused, they are not tried again.
    _likes_refused: str | None = None
    _lookups_refused = False

    @staticmethod
    def parse_account(text: str) -> str:
        name = as_typed(text)
        if in_address := _IN_ADDRESS.fullmatch(name):
            if in_address[1] and _NO_ACCOUNT.search(name):
                raise InputError(f"{text[:100]!r} is not {Weibo.capabilities.account_forms}")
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
        return await self.call(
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
        page = await self.call(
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
            # Keep the page, which is paid for. Whatever stops this request will stop the next one too.
            with suppress(FetchError, StopCollectingError):
                for whole in await self.whole_posts(list(cut)):
                    if post := cut.get(whole.post_id):
                        post.text, post.parts, post.text_cut = whole.text, whole.parts, False
        return page

    async def whole_posts(self, post_ids: list[str]) -> list[Post]:
        try:
            if not self._lookups_refused:
                return await self.call(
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
                return await self.call(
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
        return await self.call(
            "comments/show/all",
            lambda body, _: views.comments(body, subject_id, cursor),
            id=subject_id,
            count=self.comments_per_page,
            max_id=split_cursor(cursor)[1],
        )

    async def call(
        self,
        method: str,
        parse: Callable[[Json, datetime], T],
        evidence: Evidence | None = None,
        *,
        optional: bool = False,
        **params: object,
    ) -> T:
        def read(reply: Reply) -> T:
            body = reply.json()
            if "error_code" in body:
                raise _error(method, int(body["error_code"]), str(body.get("error"))[:200], optional)
            if reply.status != 200:
                raise RefusedError(f"the server refused with HTTP {reply.status}")
            return parse(body, reply.received_at)

        url = f"{self.base_url.removesuffix('/2')}/2/{method}.json"
        return await ask(self.client, url, params, read, evidence)


class WeiboLookup(DeletionLookup):
    posts_per_lookup = 50
    _connector: Weibo

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        """Weibo leaves out the posts that it refuses, and answers with an error if that is all of them."""
        try:
            return await self._connector.call(
                "statuses/show_batch/biz", views.shown_posts, evidence, ids=",".join(post_ids)
            )
        except AbsentError as error:
            return LookupResult(set(), Page[Post](), dict.fromkeys(post_ids, error.absence))
        except UnavailableError:
            return LookupResult(set(), Page[Post]())

    async def account_status(self, account_id: str, evidence: Evidence, last: str = "") -> AccountStatus:
        try:
            profile = await self._connector.profile(account_id, evidence)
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

    async def newest(self, account_id: str, evidence: Evidence | None = None) -> Page[Post]:
        replies = Evidence() if evidence is None else evidence
        return await self._connector.feed(account_id, None, False, count=5, evidence=replies)


CONNECTOR, LOOKUP = Weibo, WeiboLookup
