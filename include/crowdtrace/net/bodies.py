"""Unpacking a reply's body, live or archived, within a size limit.

The bytes count for more than the header: servers pack twice, and crawlers unpack and keep the header.
"""

import codecs
import re
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import brotlicffi
from backports import zstd
from zlib_ng import zlib_ng

from crowdtrace.net.errors import CompressionError, TooLargeError

GZIP_MAGIC = b"\x1f\x8b\x08"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# A frame of data, or one that readers skip.
ZSTD_START = re.compile(re.escape(ZSTD_MAGIC) + rb"|[\x50-\x5f]\x2a\x4d\x18")

_MOST_LAYERS = 4
_MOST_MEMBERS = 100
_MOST_BYTES_AFTER_BROTLI = 2**16
_SAME_AS = {"x-gzip": "gzip", "deflate": "gzip", "x-deflate": "gzip", "brotli": "br"}
# Servers that mistake this header for another say "none", or name a character set.
_NO_CODING = ("identity", "none", "utf-8", "utf8", "binary", "7bit", "8bit")
_GZIP_START = re.compile(GZIP_MAGIC)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_GZIP_OR_ZLIB, _BARE_DEFLATE = 47, -15


class Body(NamedTuple):
    content: bytes
    # Whether its compression came to its end.
    ended: bool


class _Layer(NamedTuple):
    content: bytes
    ended: bool
    has_bytes_after: bool


def unpack(sent: bytes, content_encoding: str, max_bytes: int) -> Body:
    """Raises TooLargeError if any layer is past the limit, and CompressionError."""
    names = re.findall(r"[\w-]+", content_encoding[:200].lower())
    named = [_SAME_AS.get(name, name) for name in names if name not in _NO_CODING]
    content, ended, layers = sent, True, 0
    while content and ((shown := _shown_coding(content)) or named):
        coding = shown or named[-1]
        if named[-1:] == [coding]:
            named.pop()
        if layer := _unpack_layer(content, coding, max_bytes + 1, is_certain=bool(shown)):
            content, ended, layers = layer.content, ended and layer.ended, layers + 1
        if len(content) > max_bytes:
            raise TooLargeError(f"the reply is larger than {max_bytes:,} bytes")
        if layers > _MOST_LAYERS:
            raise CompressionError(f"the reply is compressed more than {_MOST_LAYERS} times over")
    return Body(content, ended)


def _shown_coding(content: bytes) -> str | None:
    return "gzip" if content.startswith(GZIP_MAGIC) else "zstd" if ZSTD_START.match(content) else None


def _unpack_layer(content: bytes, coding: str, room: int, is_certain: bool) -> _Layer | None:
    """None if the content is text that only its header calls packed."""
    is_text = not is_certain and (
        not _BINARY.search(content, 0, 1024) or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    )
    try:
        layer = _UNPACKERS[coding](content, room) if coding in _UNPACKERS else None
    except (zlib_ng.error, brotlicffi.error, zstd.ZstdError):  # type: ignore[misc]
        layer = None
    if is_text:
        # Deflate and brotli have no signature, and the first bytes of a text can pass for either.
        return layer if layer and layer.ended and not layer.has_bytes_after else None
    if not layer:
        raise CompressionError("the reply's compression is damaged or unknown")
    return layer


def _inflate(packed: bytes, room: int) -> _Layer:
    # Servers disagree on whether deflate has zlib's header, which is a multiple of 31.
    has_header = packed.startswith(GZIP_MAGIC) or (
        int.from_bytes(packed[:2]) % 31 == 0 and packed[0] & 15 == 8
    )
    begin = partial(zlib_ng.decompressobj, _GZIP_OR_ZLIB if has_header else _BARE_DEFLATE)
    return _members(begin, _GZIP_START, packed, room)


def _members(begin: Callable[[], Any], start: re.Pattern[bytes], packed: bytes, room: int) -> _Layer:
    """Gzip and Zstandard may come in several members, and their libraries stop after each."""
    content = b""
    for _ in range(_MOST_MEMBERS):
        member = begin()
        content += member.decompress(packed, room - len(content))
        packed = member.unused_data
        if len(content) >= room or not start.match(packed):
            return _Layer(content, member.eof, bool(packed))
    return _Layer(content, False, True)


def _unbrotli(packed: bytes, room: int) -> _Layer:
    def up_to(end: int) -> _Layer:
        brotli = brotlicffi.Decompressor()
        return _Layer(brotli.decompress(packed[:end], room), brotli.is_finished(), end < len(packed))

    def is_refused(end: int) -> bool:
        try:
            up_to(end)
        except brotlicffi.error:
            return True
        return False

    try:
        return up_to(len(packed))
    except brotlicffi.error as error:
        if "trailing" not in str(error):
            raise
    # The library refuses bytes after the end, and does not say where that is.
    earliest = max(len(packed) - _MOST_BYTES_AFTER_BROTLI, 1)
    return up_to(bisect_left(range(len(packed)), True, earliest, key=is_refused) - 1)


_UNPACKERS: dict[str, Callable[[bytes, int], _Layer]] = {
    "gzip": _inflate,
    "br": _unbrotli,
    "zstd": partial(_members, zstd.ZstdDecompressor, ZSTD_START),
}
