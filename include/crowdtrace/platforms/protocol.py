"""What a connector must do. Each call is one request; paging, budgets and retries are not its business."""

from abc import ABC, abstractmethod
from collections.abc import Container
from datetime import datetime
from typing import ClassVar, Protocol, runtime_checkable

from crowdtrace.core.settings import Source
from crowdtrace.net.client import HttpClient
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.capabilities import Capabilities
from crowdtrace.platforms.records import OPTED_OUT, Comment, Item, Like, Member, Page, Post, Profile, Server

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

    def __init__(
        self, client: HttpClient, base_url: str, source: Source, servers: dict[str, Server] | None = None
    ) -> None:
        """`servers` has those of a federated platform that are known, by domain. The connector adds to it."""
        self.client, self.base_url, self.source = client, base_url, source
        self.servers = {} if servers is None else servers

    @staticmethod
    @abstractmethod
    def parse_account(text: str) -> str:
        """The one spelling of an account as a user typed it. Raises InputError if it names none."""

    @staticmethod
    def parse_list(text: str) -> str | None:
        """The one spelling, as SCHEME://OWNER/PATH, of a list's address. Only for one that `HasLists`."""
        return None

    @abstractmethod
    async def profile(self, account: str) -> Profile: ...

    @abstractmethod
    async def feed(
        self, account_id: str, cursor: str | None, with_replies: bool, known: Container[int] = ()
    ) -> Page[Post]:
        """The account's own posts, newest first. Its reposts are apart from them, in `reposts`.

        An entry with a `known` fingerprint is just as it was, and need not be read again.
        """

    @abstractmethod
    async def likes(self, subject_id: str, cursor: str | None) -> Page[Like]:
        """Who liked a post or a comment, newest first. Never called where that is unobservable."""

    @abstractmethod
    async def comments(self, subject_id: str, cursor: str | None) -> Page[Comment]:
        """The replies below a post or a comment, at every depth."""

    async def reposters(self, post_id: str, cursor: str | None) -> Page[Like]:
        """Who reposted a post, listed as its likers are. Never called where that is unobservable."""
        raise RefusedError(self.capabilities.unobservable["reposters"])

    async def quotes(self, post_id: str, cursor: str | None) -> Page[Post]:
        """The posts that quote a post. Never called where that is unobservable."""
        raise RefusedError(self.capabilities.unobservable["quoters"])


@runtime_checkable
class ShowsPosts(Protocol):
    """For a connector whose lists can mislead: with the likes of a deleted post, or with a cut text."""

    async def whole_posts(self, post_ids: list[str]) -> list[Post]:
        """Of up to POSTS_PER_LOOKUP posts, those that the platform shows with their whole text."""


@runtime_checkable
class HasLists(Protocol):
    """For a platform on which people keep public lists of accounts."""

    async def find_list(self, address: str) -> str:
        """The id of the list that an address from `parse_list` stands for. It takes up to two requests."""

    async def members(self, list_id: str, cursor: str | None) -> Page[Member]:
        """Those that the platform shows. The page's `total` also counts the others."""

    async def has_entry(self, entry_id: str) -> bool:
        """Whether the records of the list's owner still have the entry."""


@runtime_checkable
class HasHashtags(Protocol):
    """For a platform that lists anyone's posts by hashtag."""

    async def tagged(
        self, tag: str, cursor: str | None, until: datetime
    ) -> tuple[Page[Post], dict[str, Profile]]:
        """A page, newest first, and its authors by id. It may skip ahead to `until`.

        Posts are listed as they arrived, so the page's `reached` is the time of its newest.
        """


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
