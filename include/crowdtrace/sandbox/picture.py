"""A simulated image: a PNG of one colour, which its name decides."""

import hashlib
import struct
import zlib

_WIDTH, _HEIGHT = 160, 90


def picture(name: str) -> bytes:
    row = b"\0" + hashlib.sha256(name.encode()).digest()[:3] * _WIDTH
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(row * _HEIGHT),
        b"IEND",
    )
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
