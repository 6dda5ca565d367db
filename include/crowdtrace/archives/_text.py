"""A page's visible text, a paragraph to a line, in time that is linear in the page's size."""

import re

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

# Raise it when the same page would give another text, so that old and new results cannot mix.
TEXT_VERSION = 1

# An HTML5 parser takes quadratic time on deep nesting and on long lists of attributes.
_MOST_TAGS = 4000
_MOST_CHARACTERS = 2**20
_CROWDED_TAG = re.compile(r"<[a-zA-Z](?:[^ \n<>]*+[ \n]){1000}")

# Every branch matches once it has begun, so nothing is scanned twice.
_MARKUP = re.compile(
    r"""<(?: !--.*?(?:-->|\Z)
        | (script|style|noscript|template|textarea|select|title|svg)(?=[\s>]).*?(?:</\1[^>]*+>?|\Z)
        | /?([a-z][^\s/>]*+)(?:[^>=]++|=\s*+"[^"]*+"?|=\s*+'[^']*+'?|=)*+>?
        | [!?][^>]*+>?
        | )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_INLINE = re.compile(
    "a|abbr|acronym|b|bdi|big|cite|code|em|font|i|img|mark|nobr|q|s|small|span|strong|sub|sup|time|tt|u|wbr",
    re.IGNORECASE,
)
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)


def decode(content: bytes, content_type: str) -> str:
    """UTF-8 comes first whatever the label says, since other encodings are hardly ever valid UTF-8."""
    labelled = [map_encoding_to_html5(label, False) for label in _CHARSET.findall(content_type)[:1]]
    others = filter(None, [*labelled, detect_encoding(content, from_html_meta=True)])
    return bytes_to_str(content, "utf-8", errors="replace", fallback_encodings=others)


def visible_text(html: str) -> str:
    if len(html) > _MOST_CHARACTERS or html.count("<") > _MOST_TAGS or _CROWDED_TAG.search(html):
        html = _MARKUP.sub(_flatten, html)
    # Tabs part the cells of a table, whose names are in no one sentence.
    return extract_plain_text(html, list_bullets=False, alt_texts=False).replace("\t\t", "\n")


def _flatten(markup: re.Match[str]) -> str:
    if markup[0] == "<":
        return "&lt;"
    return "<br>" if markup[2] and not _INLINE.fullmatch(markup[2]) else ""
