"""What a connector must do. Each call is one request; paging, budgets and retries are not its business."""

from abc import ABC, abstractmethod
from collections.abc import Container
from typing import ClassVar, Protocol, runtime_checkable

from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.records import OPTED_OUT, Comment, Item, Like, Page, Post, Profile

POSTS_PER_LOOKUP = 25

MOST_EMPTY_PAGES_IN_A_ROW = 200


class RefusedError(FetchError):
    """The platform understood the request and turned it down."""


class UnavailableError(RefusedError):
    """The platform does not show this account or post. That alone does not say who removed it, if anyone."""


class OptedOutError(UnavailableError):
    """The author of the post or comment that was asked for has opted out."""

    def __init__(self, user_id: str) -> None:
        super().__init__(OPTED_OUT)
        self.user_id = user_id


class Connector(ABC):
    """Besides the errors above, a call raises TokenError or QuotaError from within `HttpClient.get`."""

    capabilities: ClassVar[Capabilities]
    # Empty where each account's name says which server to ask.
    public_url: ClassVar[str]
    # The query parameter in which the client sends a token. None for an Authorization header.
    token_parameter: ClassVar[str | None] = None
    posts_per_page: ClassVar[int]
    likes_per_page: ClassVar[int]
    # None where one request returns a whole thread.
    comments_per_page: ClassVar[int | None] = None

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None:
        self.client, self.base_url, self.source = client, base_url, source

    @staticmethod
    @abstractmethod
    def parse_account(text: str) -> str:
        """The one spelling of an account as a user typed it. Raises InputError if it names none."""

    @abstractmethod
    async def profile(self, account: str) -> Profile: ...

    @abstractmethod
    async def feed(
        self, account_id: str, cursor: str | None, with_replies: bool, known: Container[int] = ()
    ) -> Page[Post]:
        """The account's own posts, newest first, without its reposts.

        An entry with a `known` fingerprint is just as it was, and need not be read again.
        """

    @abstractmethod
    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        """Who liked a post or a comment, newest first. Never called where that is unobservable."""

    @abstractmethod
    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        """The replies below a post or a comment, at every depth."""


@runtime_checkable
class ShowsPosts(Protocol):
    """For a connector whose lists can mislead: with the likes of a deleted post, or with a cut text."""

    async def whole_posts(self, post_ids: list[str]) -> list[Post]:
        """Of up to POSTS_PER_LOOKUP posts, those that the platform shows with their whole text."""


class PagingError(FetchError):
    pass


class CursorTrail:
    """Notices a list that would never end."""

    def __init__(self) -> None:
        self._followed: set[str | None] = set()
        self._empty_pages = 0

    def check(self, asked: str | None, page: Page[Item]) -> None:
        """Call this after saving a page. It raises if the page's cursor should not be followed."""
        self._followed.add(asked)
        self._empty_pages = 0 if page.counted else self._empty_pages + 1
        if page.cursor is None:
            return
        if page.cursor in self._followed:
            raise PagingError("the server repeated a cursor, so the list may be incomplete")
        if self._empty_pages >= MOST_EMPTY_PAGES_IN_A_ROW:
            raise PagingError(f"the server sent {self._empty_pages} empty pages in a row")
