"""Noticing a list that would never end."""

from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.records import Item, Page

MOST_EMPTY_PAGES_IN_A_ROW = 200


class PagingError(FetchError):
    pass


class CursorTrail:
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
