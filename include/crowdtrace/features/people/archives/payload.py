"""Undoing a reply's chunking and compression within a size limit, which warcio does not keep to."""

import re
import zlib
from io import BytesIO

import brotlicffi
from warcio.bufferedreaders import ChunkedDataReader

from crowdtrace.features.people.archives.records import MAX_RECORD_BYTES, Headers
from crowdtrace.features.people.archives.stream import GZIP_MAGIC, DamagedError

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_GZIP_OR_ZLIB, _BARE_DEFLATE = 47, -15
_MOST_MEMBERS = 100


def unpack(payload: bytes, http: Headers) -> tuple[bytes, bool]:
    """Return the content, which stops soon after the size limit, and whether its compression ended."""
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
