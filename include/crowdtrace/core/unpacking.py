"""Unpacking a user's gzip or zip file, and stopping early at one that expands like no real data."""

import zipfile
from collections.abc import Iterator
from typing import IO, BinaryIO, Protocol

from crowdtrace.core.errors import InputError

# Real tables expand 3 to 30 times.
MOST_EXPANSION = 250
# The expansion is measured over each stretch of this size, so smaller files may expand without bound.
STRETCH_BYTES = 50 * 10**6


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def unpacked_blocks(
    name: object, content: _Readable, packed: BinaryIO, most_expansion: int = MOST_EXPANSION
) -> Iterator[bytes]:
    """Read `content`, which unpacks the open file `packed`."""
    start, size = packed.tell(), 0
    while block := content.read(2**20):
        size += len(block)
        if size > STRETCH_BYTES:
            if size > most_expansion * (packed.tell() - start):
                raise InputError(
                    f"{name} unpacks to over {most_expansion} times the compressed size, in a stretch of "
                    f"{STRETCH_BYTES // 10**6} MB. If you trust it, unpack it yourself."
                )
            start, size = packed.tell(), 0
        yield block


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Raises RuntimeError for a member that cannot be read, as zipfile does."""
    # zipfile puts no bound on what one read of bzip2 or LZMA unpacks to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise RuntimeError(f"{member.filename!r} is packed with another method than deflate")
    return archive.open(member)
