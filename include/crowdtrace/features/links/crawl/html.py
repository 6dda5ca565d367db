"""Parsing a page within limits, and picking from it with the user's CSS selectors."""

import re
from collections.abc import Mapping
from functools import lru_cache

from cssselect import SelectorError
from lxml import etree
from lxml.cssselect import CSSSelector

from crowdtrace.core.errors import InputError

Element = etree._Element

_MOST_ATTRIBUTES = 1000
_DEEPEST = 2000
# A smaller page parses quickly whatever it holds.
_PROBED_FROM_BYTES = 200_000
_MOST_FIELD_CHARACTERS = 1_000_000
_PARSER = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, collect_ids=False)
_TEXT = etree.XPath("descendant-or-self::text()[not(parent::script or parent::style)]", smart_strings=False)
_ALL_TEXT = etree.XPath("string()", smart_strings=False)


class TooTangledError(Exception):
    pass


class _Probe:
    """The tree takes time by the square of a tag's attributes, so a large page is first read without one."""

    depth = 0

    def start(self, _: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        if len(attributes) > _MOST_ATTRIBUTES:
            raise TooTangledError(f"a tag has more than {_MOST_ATTRIBUTES:,} attributes")
        if self.depth > _DEEPEST:
            raise TooTangledError(f"tags nest more than {_DEEPEST:,} deep")

    def end(self, _: str) -> None:
        self.depth -= 1

    def close(self) -> None:
        pass


def parse(text: str) -> Element:
    # Browsers read on after these tags, and the parser would not.
    content = re.sub(r"</(?:html|body|HTML|BODY)\s*>", "", text).encode(errors="replace")
    if len(content) > _PROBED_FROM_BYTES:
        etree.fromstring(content, etree.HTMLParser(encoding="utf-8", huge_tree=True, target=_Probe()))  # type: ignore[call-overload]
    root = etree.fromstring(content, _PARSER) if content.strip() else None
    if root is not None and any(
        e.type_name == "ERR_RESOURCE_LIMIT" for e in _PARSER.error_log.filter_from_fatals()
    ):
        raise TooTangledError(f"tags nest more than {_DEEPEST:,} deep")
    return etree.Element("html") if root is None else root


def text_of(element: Element) -> str:
    code = element.tag in ("script", "style")
    return " ".join((_ALL_TEXT(element) if code else "".join(_TEXT(element))).split())


@lru_cache
def selector(css: str) -> CSSSelector:
    try:
        compiled = CSSSelector(css, translator="html")
        compiled(etree.Element("html"))
    except (SelectorError, etree.XPathError, RecursionError) as error:
        raise InputError(f"{css!r} is not a CSS selector that can be used: {error}.") from None
    return compiled


def split_field(field: str) -> tuple[CSSSelector, str | None]:
    """A field's selector, and the attribute that it keeps instead of the text."""
    parts = re.fullmatch(r"(?s)(.+?)(?:\s*@([\w:-]+))?\s*", field)
    css, attribute = parts.groups() if parts else ("", None)
    return selector(css), attribute and attribute.lower()


def pick(root: Element, field: str) -> tuple[list[str], int]:
    """A field's values, and how many matches were past the limit."""
    select, attribute = split_field(field)
    matches = select(root)
    values: list[str] = []
    room = _MOST_FIELD_CHARACTERS
    for position, element in enumerate(matches):
        value = element.get(attribute) if attribute else text_of(element)
        room -= len(value or "") + 10
        if room < 0:
            return values, len(matches) - position
        if value is not None:
            values.append(value)
    return values, 0
