"""What a connector must do. Each call is one request; paging, budgets and retries are not its business."""

from collections.abc import Container
from typing import ClassVar, Protocol, runtime_checkable

from crowdtrace.net.client import HttpClient
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.records import OPTED_OUT, Comment, Like, Page, Post, Profile

POSTS_PER_LOOKUP = 25


class RefusedError(FetchError):
    """The platform understood the request and turned it down."""


class UnavailableError(RefusedError):
    """The platform does not show this account or post. That alone does not say who removed it, if anyone."""


class OptedOutError(UnavailableError):
    """The author of the post or comment that was asked for has opted out."""

    def __init__(self, user_id: str) -> None:
        super().__init__(OPTED_OUT)
        self.user_id = user_id


class Connector(Protocol):
    """Besides the errors above, a call raises TokenError or QuotaError from within `HttpClient.get`."""

    capabilities: ClassVar[Capabilities]
    # Empty where each account's name says which server to ask.
    public_url: ClassVar[str]
    # The query parameter in which the client sends a token. None for an Authorization header.
    token_parameter: ClassVar[str | None]
    posts_per_page: ClassVar[int]
    likes_per_page: ClassVar[int]
    # None where one request returns a whole thread.
    comments_per_page: ClassVar[int | None]

    def __init__(self, client: HttpClient, base_url: str) -> None: ...

    @staticmethod
    def parse_account(text: str) -> str:
        """The one spelling of an account as a user typed it. Raises InputError if it names none."""

    async def profile(self, account: str) -> Profile: ...

    async def feed(
        self, account_id: str, cursor: str | None, with_replies: bool, known: Container[int] = ()
    ) -> Page[Post]:
        """The account's own posts, newest first, without its reposts.

        An entry with a `known` fingerprint is just as it was, and need not be read again.
        """

    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        """Who liked a post or a comment, newest first. Never called where that is unobservable."""

    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        """The replies below a post or a comment, at every depth."""


@runtime_checkable
class ShowsPosts(Protocol):
    """For a connector whose lists can mislead: with the likes of a deleted post, or with a cut text."""

    async def whole_posts(self, post_ids: list[str]) -> list[Post]:
        """Those of up to POSTS_PER_LOOKUP posts that the platform shows with all of their text."""
