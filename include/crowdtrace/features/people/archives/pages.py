"""Telling which records are captures of pages, and reading their visible text."""

import base64
import hashlib
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from io import BytesIO

import brotlicffi
from resiliparse.extract.html2text import extract_plain_text
from warcio.bufferedreaders import ChunkedDataReader

from crowdtrace.core.time import to_instant
from crowdtrace.features.people.archives.records import MAX_RECORD_BYTES, Headers, Record, parse_headers
from crowdtrace.features.people.archives.stream import GZIP_MAGIC, DamagedError
from crowdtrace.net.charset import decode

NOT_TEXT = "neither HTML nor plain text"
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_UNKNOWN_TYPES = ("", "unk", "no-type", "application/octet-stream", "application/http", "warc/revisit")
_LOOKS_LIKE_HTML = re.compile(rb"<(?:!doctype html|html|head|body|title|p)[\s>]", re.IGNORECASE)
_CAPTURE_TYPES = ("response", "resource", "conversion", "revisit")
_OTHER_TYPES = ("warcinfo", "request", "metadata", "continuation")
_CRAWLERS_OWN = ("dns:", "whois:", "ntp:", "metadata:", "urn:")

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_GZIP_OR_ZLIB, _BARE_DEFLATE = 47, -15
_MOST_MEMBERS = 100

# Raise it when the same page would give another text, so that old and new results cannot mix.
TEXT_VERSION = 2

# An HTML5 parser takes quadratic time on deep nesting and on long lists of attributes.
_MOST_TAGS = 4000
_MOST_CHARACTERS = 2**21
_CROWDED_TAG = re.compile(r"<[a-zA-Z](?=[^>]{4000})(?:[^\s<>]*+\s){1000}")
# The parser also copies each unclosed formatting tag into every later paragraph.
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


class UnusedError(Exception):
    """A sound record that holds no page. Its message is the reason that it is counted under."""


class PageTooLargeError(Exception):
    pass


@dataclass(frozen=True)
class Capture:
    url: str
    captured_at: datetime
    # The WARC headers, and the HTTP reply that they wrap.
    warc: Headers
    status: str
    http: Headers
    payload: bytes
    too_large: bool = False

    @property
    def is_revisit(self) -> bool:
        return self.warc.get("warc-type") == "revisit"

    @property
    def record_id(self) -> str:
        return self.warc.get("warc-record-id") or moment_name(self.url, self.captured_at)

    @property
    def modified_at(self) -> datetime | None:
        return http_date(self.http.get("last-modified", ""))

    def digest(self) -> str:
        """In the form that archives use. A revisit may have none."""
        if stated := self.warc.get("warc-payload-digest", "").rpartition(":")[2].upper():
            return stated
        return "" if self.is_revisit else sha1_digest(self.payload)

    def known_as(self) -> list[str]:
        """The names by which a revisit refers to a page."""
        if not self.is_revisit:
            return list(
                dict.fromkeys([self.digest(), self.record_id, moment_name(self.url, self.captured_at)])
            )
        names = [self.digest(), self.warc.get("warc-refers-to", "")]
        with suppress(ValueError):
            original = tidy_url(self.warc.get("warc-refers-to-target-uri", self.url))
            names.append(moment_name(original, to_instant(self.warc.get("warc-refers-to-date", ""))))
        return [name for name in names if name]


def moment_name(url: str, moment: datetime) -> str:
    return f"{moment:%Y%m%d%H%M%S}/{url}"


def http_date(text: str) -> datetime | None:
    try:
        return to_instant(parsedate_to_datetime(text))
    except (ValueError, OverflowError):
        return None


def may_be_text(content_type: str) -> bool:
    return _media_type(content_type) in (*_HTML_TYPES, "text/plain", *_UNKNOWN_TYPES)


def open_record(record: Record) -> Capture:
    warc, payload = record.headers, record.block
    kind, url = warc.get("warc-type", "").lower(), tidy_url(warc.get("warc-target-uri", ""))
    if kind not in _CAPTURE_TYPES:
        if not kind:
            raise DamagedError("it has no type")
        raise UnusedError(f"{kind} record" if kind in _OTHER_TYPES else "record of an unknown type")
    if not url:
        raise DamagedError("it has no URL")
    if url.startswith(_CRAWLERS_OWN):
        raise UnusedError("the crawler's own look-up or log")
    status, http = "200", {"content-type": warc.get("content-type", "")}
    if kind in ("response", "revisit") and payload[:5].upper() == b"HTTP/":
        line, http, length = parse_headers(payload)
        status, payload = line[:3], payload[length:]
    return Capture(url, _capture_time(warc, http), warc, status, http, payload, record.too_large)


def check_is_page(capture: Capture) -> None:
    if capture.status != "200" and not (capture.is_revisit and capture.status == "304"):
        raise UnusedError(status_reason(capture.status))
    if not may_be_text(capture.http.get("content-type", "")):
        raise UnusedError(NOT_TEXT)


def status_reason(status: str) -> str:
    return f"HTTP status {status}" if re.fullmatch(r"[1-5]\d\d", status) else "no valid HTTP status"


def read_text(capture: Capture) -> tuple[str, bool]:
    """Return the page's text, and whether the crawler got all of it."""
    content, ended = unpack(capture.payload, capture.http)
    content_type = capture.http.get("content-type", "")
    media_type = _media_type(content_type)
    if not content:
        raise UnusedError("empty page")
    if media_type in _UNKNOWN_TYPES and not _LOOKS_LIKE_HTML.search(content, 0, 1024):
        raise UnusedError(NOT_TEXT)
    if capture.too_large or len(content) > MAX_RECORD_BYTES:
        raise PageTooLargeError
    text = decode(content, content_type)
    whole = ended and "warc-truncated" not in capture.warc and "warc-segment-number" not in capture.warc
    return text if media_type == "text/plain" else visible_text(text), whole


def _capture_time(warc: Headers, http: Headers) -> datetime:
    try:
        return to_instant(warc.get("warc-date", ""))
    except ValueError:
        # ClueWeb09's dates are malformed. The server's clock tells the same moment.
        if served_at := http_date(http.get("date", "")):
            return served_at
        raise DamagedError("it has no valid date") from None


def _media_type(content_type: str) -> str:
    return re.split(r"[;,\s]", content_type.strip().lower(), maxsplit=1)[0]


def tidy_url(text: str) -> str:
    # wget writes angle brackets around the URL.
    return text.strip().removeprefix("<").removesuffix(">").replace(" ", "%20")


def sha1_digest(payload: bytes) -> str:
    return base64.b32encode(hashlib.sha1(payload, usedforsecurity=False).digest()).decode()


def unpack(payload: bytes, http: Headers) -> tuple[bytes, bool]:
    """The content, and whether its compression ended. Unlike warcio, this stops at the size limit."""
    if "chunked" in http.get("transfer-encoding", "").lower():
        payload = ChunkedDataReader(BytesIO(payload)).read()
    coding = "gzip" if payload.startswith(GZIP_MAGIC) else http.get("content-encoding", "").lower()
    # Many crawlers store the content unpacked and keep the header.
    looks_unpacked = not _BINARY.search(payload, 0, 1024)
    if coding in ("", "identity"):
        return payload, True
    try:
        content, ended = _decompress(payload, coding)
    except (zlib.error, brotlicffi.error):
        if looks_unpacked:
            return payload, True
        raise DamagedError("its page's compression is corrupt or unknown") from None
    return (payload, True) if looks_unpacked and not ended else (content, ended)


def _decompress(payload: bytes, coding: str) -> tuple[bytes, bool]:
    if coding == "br":
        brotli = brotlicffi.Decompressor()
        return brotli.decompress(payload, MAX_RECORD_BYTES + 1), brotli.is_finished()
    # Servers disagree on whether deflate has zlib's header, which is a multiple of 31.
    bare = coding == "deflate" and not (
        int.from_bytes(payload[:2]) % 31 == 0 and int.from_bytes(payload[:1]) & 15 == 8
    )
    content = b""
    # Gzip may come in several members, and zlib stops after each.
    for _ in range(_MOST_MEMBERS):
        inflater = zlib.decompressobj(_BARE_DEFLATE if bare else _GZIP_OR_ZLIB)
        content += inflater.decompress(payload, MAX_RECORD_BYTES + 1 - len(content))
        payload = inflater.unused_data
        if len(content) > MAX_RECORD_BYTES or not payload.startswith(GZIP_MAGIC):
            return content, inflater.eof
    return content, False


def is_garbled(text: str) -> bool:
    # ISO-2022 that no HTTP header names has passed for UTF-8, and kept its escapes.
    return "\ufffd" in text or "\x1b$" in text


def visible_text(html: str) -> str:
    """A paragraph to a line, in time that is linear in the page's size."""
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
