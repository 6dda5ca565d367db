"""From a status's HTML to its text and its links."""

from collections.abc import Mapping
from html.parser import HTMLParser

_BLOCKS = {"p", "blockquote", "pre", "ul", "ol"}


class Content(HTMLParser):
    def __init__(self, html: str, mentioned: Mapping[str, str]) -> None:
        """`mentioned` has accounts by their addresses. A mention is written in full, as @user@server."""
        super().__init__()
        self.links: list[str] = []
        self._pieces: list[str] = []
        self._mentioned = mentioned
        self._in_mention = False
        # The open link's address, and where its words begin.
        self._link: tuple[str, int] | None = None
        # The element in which the server, and not the author, links to a quoted post.
        self._quote_tag: str | None = None
        self.feed(html)
        self.close()
        self._end_link()
        self.text = "".join(self._pieces).strip()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        address, classes = given.get("href") or "", given.get("class") or ""
        if "quote-inline" in classes:
            self._quote_tag = tag
        if tag == "a" and address in self._mentioned and "mention" in classes:
            self._pieces.append(f"@{self._mentioned[address]}")
            self._in_mention = True
        elif tag == "a":
            self._end_link()
            self._link = (address, len(self._pieces)) if address and not self._quote_tag else None
        elif tag == "br":
            self._pieces.append("\n")
        elif tag in _BLOCKS and self._pieces and self._pieces[-1] != "\n\n":
            self._pieces.append("\n\n")
        elif tag == "li" and self._pieces and not self._pieces[-1].endswith("\n"):
            self._pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._in_mention = False
            self._end_link()
        if tag == self._quote_tag:
            self._quote_tag = None

    def handle_data(self, data: str) -> None:
        if not self._in_mention:
            self._pieces.append(data)

    def _end_link(self) -> None:
        """Servers mark hashtags and mentions in many ways, so they are told by their first sign."""
        if self._link and not "".join(self._pieces[self._link[1] :]).startswith(("#", "＃", "@")):
            self.links.append(self._link[0])
        self._link = None
