"""An archive's bytes, inflated if need be, with the place of each and a way back to it.

warcio's own reader passes over truncation, stops at the first damage and refuses whole-file gzip.
"""

import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

from backports import zstd
from zlib_ng import zlib_ng

from crowdtrace.features.people.archives.frames import Cursor, Frame, FrameError, past_skippable
from crowdtrace.net.bodies import GZIP_MAGIC, ZSTD_MAGIC

_READ_BYTES = 2**15
_INFLATE_BYTES = 2**18
_SEARCH_BYTES = 2**13
_MOST_NEWLINE_BYTES = 2**20
# Beyond so many bytes with no record, what unpacks to this many times its size is taken for a bomb.
_PATIENCE_BYTES = 2**25
MOST_EXPANSION = 200
# Gzip cannot pack much better than this. Zstandard can, so a record that is only skipped could take hours.
_MOST_ZSTD_EXPANSION, _ZSTD_PATIENCE_BYTES = 1000, 2**28
_NEWLINES = re.compile(rb"[\r\n]*")


class DamagedError(Exception):
    """Its message says how a record is damaged."""


class Place(NamedTuple):
    offset: int
    # How far into the gzip member or Zstandard frame at `offset`. Reading can start only where this is 0.
    inner: int = 0

    def __str__(self) -> str:
        return f"offset {self.offset}" + (f", and {self.inner} bytes on once unpacked" if self.inner else "")


@dataclass
class _State:
    unread_at: int
    member_at: int = 0
    inflater: "zlib_ng._Decompress | Cursor | None" = None
    buffer: bytes = b""
    used: int = 0
    # What the member gave before this buffer.
    inflated: int = 0


class Stream:
    """Reads the `size` bytes of `file` from `base` on. Places count from `base`."""

    _magic = GZIP_MAGIC

    def __init__(self, file: BinaryIO, size: int, *, packed: bool, base: int = 0) -> None:
        self._file, self._base, self._size = file, base, size
        self.packed = packed
        self.bytes_read = 0
        self._now = _State(0)

    @property
    def place(self) -> Place:
        now = self._now
        left = len(now.buffer) - now.used
        if self.packed and (left or now.inflater):
            return Place(now.member_at, now.inflated + now.used)
        return Place(now.unread_at - left)

    @property
    def consumed(self) -> int:
        """How far the file itself has been read, even within one gzip member."""
        return self._now.unread_at

    def seek(self, offset: int) -> None:
        self._now = _State(offset)

    def seek_member(self, offset: int, stop: int) -> None:
        """Go to the first thing from `offset` on that looks like a member."""
        while offset < stop:
            found = self._raw(offset, _SEARCH_BYTES + len(self._magic)).find(self._magic)
            if found >= 0:
                return self.seek(offset + found)
            offset += _SEARCH_BYTES
        return self.seek(stop)

    def mark(self) -> _State:
        return replace(self._now, inflater=copy(self._now.inflater))

    def rewind(self, mark: _State) -> None:
        self._now = mark

    def read(self, count: int) -> bytes:
        parts = []
        while count > 0 and self._fill():
            parts.append(self._take(count))
            count -= len(parts[-1])
        return b"".join(parts)

    def skip(self, count: int) -> int:
        left = count
        while left > 0 and self._fill():
            left -= len(self._take(left))
        return count - left

    def readline(self, limit: int) -> bytes:
        line = b""
        while len(line) < limit and not line.endswith(b"\n") and self._fill():
            now = self._now
            end = now.buffer.find(b"\n", now.used, now.used + limit)
            line += self._take(min(limit - len(line), end + 1 - now.used if end >= 0 else limit))
        return line

    def skip_newlines(self) -> int:
        """Count the line ends that follow, within this gzip member. At its end, its checksum is verified."""
        count, before = 0, self.bytes_read
        while self.bytes_read - before <= _MOST_NEWLINE_BYTES and self._fill(next_member=False):
            now = self._now
            found = _NEWLINES.match(now.buffer, now.used)
            assert found
            count += self._take(len(found[0])).count(b"\n")
            if now.used < len(now.buffer):
                break
        return count

    def peek(self, count: int) -> bytes:
        """What follows, as far as it can be read."""
        now = self._now
        if now.used + count <= len(now.buffer):
            return now.buffer[now.used : now.used + count]
        mark, seen = self.mark(), b""
        with suppress(DamagedError):
            while len(seen) < count and self._fill():
                seen += self._take(count - len(seen))
        self.rewind(mark)
        return seen

    def search(self, pattern: re.Pattern[bytes], stop: int, skip: int = 0) -> bool:
        """Go to the next match, past any damaged gzip member, or else to `stop`. False for a bomb."""
        began_at, before = self._now.unread_at, self.bytes_read
        while self.place.offset < stop:
            if self.bytes_read - before > max(
                _PATIENCE_BYTES, MOST_EXPANSION * (self._now.unread_at - began_at)
            ):
                self.seek(stop)
                return False
            try:
                self.skip(skip)
                found = pattern.search(self.peek(2 * _SEARCH_BYTES))
                if found and found.start() < _SEARCH_BYTES:
                    self.skip(found.start())
                    self._fill()
                    return True
                skip = _SEARCH_BYTES
            except DamagedError:
                self.seek_member(self._now.member_at + 1, stop)
                skip = 0
        return True

    def _take(self, count: int) -> bytes:
        now = self._now
        taken = now.buffer[now.used : now.used + count]
        now.used += len(taken)
        return taken

    def _fill(self, next_member: bool = True) -> bool:
        now = self._now
        while now.used >= len(now.buffer):
            if not now.inflater and (now.unread_at >= self._size or (self.packed and not next_member)):
                return False
            now.inflated += len(now.buffer)
            now.buffer, now.used = b"", 0
            if self.packed:
                self._inflate()
            else:
                now.buffer = self._raw(now.unread_at, _READ_BYTES)
                now.unread_at += len(now.buffer)
            self.bytes_read += len(now.buffer)
        return True

    def _inflate(self) -> None:
        now = self._now
        raw = self._raw(now.unread_at, _READ_BYTES)
        if not now.inflater:
            now.inflater, now.member_at, now.inflated = zlib_ng.decompressobj(31), now.unread_at, 0
        assert not isinstance(now.inflater, Cursor)
        try:
            now.buffer = now.inflater.decompress(raw, _INFLATE_BYTES)
        except zlib_ng.error:  # type: ignore[misc]
            raise DamagedError("its gzip data is corrupt") from None
        if now.inflater.eof:
            now.unread_at += len(raw) - len(now.inflater.unused_data)
            now.inflater = None
        elif raw or now.buffer:
            now.unread_at += len(raw) - len(now.inflater.unconsumed_tail)
        else:
            raise DamagedError("it is cut short")

    def _raw(self, offset: int, count: int) -> bytes:
        wanted = max(min(count, self._size - offset), 0)
        self._file.seek(self._base + offset)
        raw = self._file.read(wanted)
        if len(raw) < wanted:
            raise OSError("the file became shorter while it was being read")
        return raw


class ZstdStream(Stream):
    """Its members are Zstandard frames."""

    _magic = ZSTD_MAGIC

    def __init__(self, file: BinaryIO, size: int, dictionary: zstd.ZstdDict | None, base: int = 0) -> None:
        super().__init__(file, size, packed=True, base=base)
        self._dictionary = dictionary
        self._packed_bytes_read = 0
        self.seek(0)

    def seek(self, offset: int) -> None:
        super().seek(past_skippable(self._raw, offset, self._size))

    def _inflate(self) -> None:
        now = self._now
        if not isinstance(now.inflater, Cursor):
            now.inflater = Cursor(Frame(self._raw, now.unread_at, self._dictionary))
            now.member_at, now.inflated = now.unread_at, 0
        if self.bytes_read > max(_ZSTD_PATIENCE_BYTES, _MOST_ZSTD_EXPANSION * self._packed_bytes_read):
            raise DamagedError(f"the file unpacks to over {_MOST_ZSTD_EXPANSION:,} times its size")
        try:
            now.buffer, read_to, is_last = now.inflater.frame.chunk(now.inflater.number)
        except FrameError as error:
            raise DamagedError(str(error)) from None
        self._packed_bytes_read += read_to - now.unread_at
        now.inflater.number += 1
        now.unread_at = read_to
        if is_last:
            now.inflater, now.unread_at = None, past_skippable(self._raw, read_to, self._size)
