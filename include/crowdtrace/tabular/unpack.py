"""From a user's file to bytes or text. Unpacking stops early at a file that expands like no real data."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, BinaryIO, Protocol, TextIO

from backports import zstd

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.encoding import marked_encoding

MOST_BYTES = 50 * 10**9
LONGEST_LINE_CHARACTERS = 4_000_000

_BLOCK_CHARACTERS = 1_000_000
_COMPRESSED = {".gz": "gzip", ".zip": "zip", ".zst": "Zstandard"}
# Reddit's dumps are packed with a window of 2 GB, which Zstandard refuses by default.
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}

# Real tables expand 3 to 30 times.
MOST_EXPANSION = 250
# The expansion is measured over each stretch of this size, so smaller files may expand without bound.
STRETCH_BYTES = 50 * 10**6


def ending(file: Path) -> str:
    """The ending that tells the format, so `.csv` for `Posts.CSV.gz`."""
    return Path(file.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


def stem(file: Path) -> str:
    return Path(file.stem if file.suffix.lower() in _COMPRESSED else file.name).stem


def check_size(file: Path, unpacked_bytes: int) -> None:
    most = min(MOST_BYTES, max(STRETCH_BYTES, MOST_EXPANSION * file.stat().st_size))
    if unpacked_bytes > most:
        raise InputError(
            f"{file} holds more than {most:,} bytes. The limit is {MOST_BYTES // 10**9} GB, and "
            f"{MOST_EXPANSION} times the compressed size. Split it, or save it as plain CSV."
        )


def format_of(file: Path) -> str:
    """The ending of the table that the file is, or holds."""
    if file.suffix.lower() != ".zip":
        return ending(file)
    with _refusing_damage(file), zipfile.ZipFile(file) as archive:
        return Path(_only_member(file, archive).lower()).suffix


@contextmanager
def unpacked(file: Path, folder: Path) -> Iterator[Path]:
    """Yield the file, or an uncompressed copy in `folder`. Damage thus shows before any row is read."""
    check_size(file, file.stat().st_size)
    if file.suffix.lower() not in _COMPRESSED:
        yield file
        return
    with TemporaryDirectory(dir=folder) as temporary:
        plain = Path(temporary, "plain")
        with (
            _refusing_damage(file),
            file.open("rb") as packed,
            _open_compressed(file, packed) as content,
            plain.open("wb") as copy,
        ):
            for block in unpacked_blocks(file, content, packed):
                copy.write(block)
                check_size(file, copy.tell())
        yield plain


def _open_compressed(file: Path, packed: BinaryIO) -> gzip.GzipFile | zstd.ZstdFile | IO[bytes]:
    if file.suffix.lower() == ".gz":
        return gzip.GzipFile(fileobj=packed)
    if file.suffix.lower() == ".zst":
        return zstd.ZstdFile(packed, options=_ZSTD_OPTIONS)
    # An open member outlives its archive.
    with zipfile.ZipFile(packed) as archive:
        try:
            member = archive.getinfo(_only_member(file, archive))
            check_size(file, member.file_size)
            return open_member(archive, member)
        except RuntimeError as error:
            raise InputError(f"{file}: {error}. Unpack it, and import what it holds.") from error


def _only_member(file: Path, archive: zipfile.ZipFile) -> str:
    # macOS adds hidden files of its own.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    if len(names) != 1:
        raise InputError(f"{file} holds {len(names):,} files. Unpack it, and import one table at a time.")
    return names[0]


@contextmanager
def _refusing_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, zstd.ZstdError) as error:
        raise InputError(
            f"{file} is cut short, damaged or not {_COMPRESSED[file.suffix.lower()]} ({error}). "
            "Unpack it yourself, or download it again."
        ) from error


class Text:
    """Whole lines of text, each ending in \\n. Bytes that the encoding lacks arrive as lone surrogates."""

    def __init__(self, file: Path, stream: TextIO) -> None:
        self._file = file
        self._stream = stream
        self.lines_read = 0

    def line(self) -> str:
        return self._finish("")

    def characters(self, most: int) -> str:
        """For a format that does not go by lines."""
        piece = self._stream.read(most)
        self.lines_read += piece.count("\n")
        return piece

    def block(self) -> str:
        block = self._stream.read(_BLOCK_CHARACTERS)
        self.lines_read += block.count("\n")
        return self._finish(block)

    def _finish(self, start: str) -> str:
        begun = len(start) - start.rfind("\n") - 1
        rest = self._stream.readline(LONGEST_LINE_CHARACTERS + 1)
        if not (begun or rest):
            return start
        self.lines_read += 1
        rest = rest.removesuffix("\n")
        if begun + len(rest) > LONGEST_LINE_CHARACTERS:
            raise InputError(
                f"{self._file}, line {self.lines_read}: the line is longer than the limit of "
                f"{LONGEST_LINE_CHARACTERS:,} characters. Save the file with one record per line."
            )
        return f"{start}{rest}\n"


@contextmanager
def open_text(file: Path, plain: Path, encoding: str | None) -> Iterator[Text]:
    with plain.open("rb") as start:
        marked = marked_encoding(start.read(4))
    chosen = encoding if encoding and marked == "utf-8" else marked
    try:
        with plain.open(encoding=chosen, errors="surrogateescape") as stream:
            yield Text(file, stream)
    except UnicodeError as error:
        raise InputError(f"{file} is cut short or not {chosen} text. Name its --encoding.") from error


def readable(text: str) -> str:
    """The text with U+FFFD for each byte that could not be decoded."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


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
