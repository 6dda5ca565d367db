"""A status's HTML as the text that its author typed."""

from collections.abc import Mapping
from html.parser import HTMLParser

_BLOCKS = {"p", "blockquote", "pre", "ul", "ol"}


def text_of(html: str, mentioned: Mapping[str, str]) -> str:
    """`mentioned` has accounts by their addresses. A mention is written in full, as @user@server."""
    parser = _Text(mentioned)
    parser.feed(html)
    parser.close()
    return "".join(parser.parts).strip()


class _Text(HTMLParser):
    def __init__(self, mentioned: Mapping[str, str]) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._mentioned = mentioned
        self._in_mention = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        account = self._mentioned.get(given.get("href") or "")
        if tag == "a" and account and "mention" in (given.get("class") or ""):
            self.parts.append(f"@{account}")
            self._in_mention = True
        elif tag == "br":
            self.parts.append("\n")
        elif tag in _BLOCKS and self.parts and self.parts[-1] != "\n\n":
            self.parts.append("\n\n")
        elif tag == "li" and self.parts and not self.parts[-1].endswith("\n"):
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._in_mention = False

    def handle_data(self, data: str) -> None:
        if not self._in_mention:
            self.parts.append(data)
