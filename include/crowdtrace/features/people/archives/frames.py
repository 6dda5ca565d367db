"""The frames of a `.warc.zst`, and the dictionary that it may begin with.

See "Zstandard Compression for WARC Files 1.0", in the IIPC's warc-specifications.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from backports import zstd

from crowdtrace.core.errors import InputError
from crowdtrace.net.bodies import ZSTD_MAGIC, ZSTD_START, unpack
from crowdtrace.net.errors import CompressionError, TooLargeError

# A skippable frame begins with its magic number and its length.
HEADER_BYTES = 8
_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"
_MOST_DICTIONARY_BYTES = 16 * 2**20
_TOO_LARGE = f"its Zstandard dictionary is larger than {_MOST_DICTIONARY_BYTES // 2**20} MB"
_DAMAGED = "its Zstandard dictionary is cut short or damaged"
_READ_BYTES = 2**15
_CHUNK_BYTES = 2**18
# Enough to go back over the largest record that is read.
_KEPT_CHUNKS = 128
_MOST_BYTES_UNPACKED_AGAIN = 2**32

# It is given an offset and a count.
Read = Callable[[int, int], bytes]


class FrameError(Exception):
    """Its message says how the record there is damaged."""


class Chunk(NamedTuple):
    content: bytes
    # How far the file has been read with this chunk.
    read_to: int
    is_last: bool


def dictionary_bytes(header: bytes) -> int:
    """The length of the dictionary after a file's first bytes, or 0 if it has none."""
    length = int.from_bytes(header[4:HEADER_BYTES], "little") if header.startswith(_DICTIONARY_MAGIC) else 0
    if length > _MOST_DICTIONARY_BYTES:
        raise InputError(_TOO_LARGE)
    return length


def load_dictionary(stored: bytes, length: int) -> zstd.ZstdDict:
    try:
        content, ended = unpack(stored, "", _MOST_DICTIONARY_BYTES)
        dictionary = zstd.ZstdDict(content, is_raw=True)
        # Its tables are checked only at its first use.
        zstd.ZstdDecompressor(dictionary)
    except TooLargeError:
        raise InputError(_TOO_LARGE) from None
    except (CompressionError, zstd.ZstdError, ValueError):
        raise InputError(_DAMAGED) from None
    if not ended or len(stored) < length:
        raise InputError(_DAMAGED)
    return dictionary


def needs_dictionary(frame: bytes) -> bool:
    try:
        return frame.startswith(ZSTD_MAGIC) and bool(zstd.get_frame_info(frame).dictionary_id)
    except zstd.ZstdError:
        return False


def past_skippable(read: Read, offset: int, size: int) -> int:
    while ZSTD_START.match(header := read(offset, HEADER_BYTES)) and not header.startswith(ZSTD_MAGIC):
        end = offset + HEADER_BYTES + int.from_bytes(header[4:], "little")
        if end > size:
            break
        offset = end
    return offset


class Frame:
    """A decompressor cannot be copied, so going back takes kept chunks, or else begins the frame anew."""

    def __init__(self, read: Read, offset: int, dictionary: zstd.ZstdDict | None) -> None:
        self._read, self._offset, self._dictionary = read, offset, dictionary
        self._unpacked_again = 0
        self._begin()

    def chunk(self, number: int) -> Chunk:
        if number < self._count - len(self._kept):
            self._unpacked_again += number * _CHUNK_BYTES
            if self._unpacked_again > _MOST_BYTES_UNPACKED_AGAIN:
                raise FrameError("its Zstandard frame has too much damage")
            self._begin()
        while number >= self._count:
            self._kept.append(self._next())
            self._count += 1
        return self._kept[number - self._count]

    def _begin(self) -> None:
        self._decompressor = zstd.ZstdDecompressor(self._dictionary)
        self._kept: deque[Chunk] = deque(maxlen=_KEPT_CHUNKS)
        self._count, self._read_to, self._is_corrupt = 0, self._offset, False

    def _next(self) -> Chunk:
        decompressor, packed = self._decompressor, b""
        if not self._is_corrupt:
            if decompressor.needs_input and not (packed := self._read(self._read_to, _READ_BYTES)):
                raise FrameError("it is cut short")
            try:
                content = decompressor.decompress(packed, _CHUNK_BYTES)
            except zstd.ZstdError:
                self._is_corrupt = True
            else:
                self._read_to += len(packed) - len(decompressor.unused_data)
                return Chunk(content, self._read_to, decompressor.eof)
        raise FrameError("its Zstandard data is corrupt, or lacks its dictionary")


@dataclass
class Cursor:
    """A place in a frame. Unlike the frame, it can be copied."""

    frame: Frame
    number: int = 0
