"""A page's visible text, a paragraph to a line, in time that is linear in the page's size."""

import re

from resiliparse.extract.html2text import extract_plain_text

# Raise it when the same page would give another text, so that old and new results cannot mix.
TEXT_VERSION = 2

# An HTML5 parser takes quadratic time on deep nesting and on long lists of attributes.
_MOST_TAGS = 4000
_MOST_CHARACTERS = 2**21
_CROWDED_TAG = re.compile(r"<[a-zA-Z](?=[^>]{4000})(?:[^\s<>]*+\s){1000}")
# It also copies each unclosed formatting tag into every later paragraph.
_ATTRIBUTES = r"""(?:[^>=]++|=\s*+"[^"]*+"?|=\s*+'[^']*+'?|=)*+"""
_FORMATTING = re.compile(
    r"<(?=[abcefinstuABCEFINSTU])"
    rf"(?i:a(?=[^>]{{1000}})|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/]{_ATTRIBUTES}"
)
_ELEMENT_BYTES = 200
_MOST_COPIED_BYTES = 2**26

# Every branch matches once it has begun, so nothing is scanned twice.
_MARKUP = re.compile(
    rf"""<(?: !--.*?(?:-->|\Z)
        | (script|style|noscript|template|textarea|select|title|svg(?![^>]*/>))(?=[\s>]).*?(?:</\1[^>]*+>?|\Z)
        | /?([a-z][^\s/>]*+){_ATTRIBUTES}>?
        | [!?][^>]*+>?
        | )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_INLINE = re.compile(
    "a|abbr|acronym|b|bdi|big|cite|code|em|font|i|img|mark|nobr|q|s|small|span|strong|sub|sup|time|tt|u|wbr",
    re.IGNORECASE,
)


def is_garbled(text: str) -> bool:
    # ISO-2022 that no HTTP header names has passed for UTF-8, and kept its escapes.
    return "\ufffd" in text or "\x1b$" in text


def visible_text(html: str) -> str:
    if not _is_safe_to_parse(html):
        html = _MARKUP.sub(_flatten, html)
    # Tabs part the cells of a table, whose names are in no one sentence.
    return extract_plain_text(html, list_bullets=False, alt_texts=False).replace("\t\t", "\n")


def _is_safe_to_parse(html: str) -> bool:
    tags = html.count("<")
    if len(html) > _MOST_CHARACTERS or tags > _MOST_TAGS or _CROWDED_TAG.search(html):
        return False
    return tags * sum(len(tag) + _ELEMENT_BYTES for tag in _FORMATTING.findall(html)) <= _MOST_COPIED_BYTES


def _flatten(markup: re.Match[str]) -> str:
    if markup[0] == "<":
        return "&lt;"
    return "<br>" if markup[2] and not _INLINE.fullmatch(markup[2]) else ""
