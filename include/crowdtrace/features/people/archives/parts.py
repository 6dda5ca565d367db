"""What a file is, and where in it the records are: in all of it, or in the members of a WACZ."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from crowdtrace.core.errors import InputError
from crowdtrace.core.files import write_atomically
from crowdtrace.features.people.archives.frames import HEADER_BYTES, dictionary_bytes, load_dictionary
from crowdtrace.features.people.archives.records import starts_a_record
from crowdtrace.features.people.archives.stream import MOST_EXPANSION, Stream, ZstdStream
from crowdtrace.net.bodies import GZIP_MAGIC, ZSTD_START
from crowdtrace.tabular.unpack import open_member, unpacked_blocks

_HEAD_BYTES = 2**13
_ARCHIVE_NAME = re.compile(r"\.(warc|arc|wet|wacz)(\.gz|\.zstd?)?(\.open)?$", re.IGNORECASE)
_ZIP_MAGIC = b"PK\x03\x04"
_OTHER_PACKING = {b"BZh": "bzip2", b"\xfd7zXZ": "xz"}


@dataclass(frozen=True)
class Part:
    location: str
    file: Path
    base: int
    size: int

    @contextmanager
    def open(self) -> Iterator[Stream]:
        with self.file.open("rb") as file:
            file.seek(self.base)
            head = file.read(_HEAD_BYTES)
            # The name decides only where the beginning is damaged.
            named = "" if head.startswith(GZIP_MAGIC) or starts_a_record(head.lstrip()) else self.location
            if ZSTD_START.match(head) or named.endswith((".zst", ".zstd")):
                file.seek(self.base + HEADER_BYTES)
                length = dictionary_bytes(head)
                dictionary = load_dictionary(file.read(length), length) if length else None
                yield ZstdStream(file, self.size, dictionary, self.base)
            else:
                packed = head.startswith(GZIP_MAGIC) or named.endswith(".gz")
                yield Stream(file, self.size, packed=packed, base=self.base)


def why_no_archive(file: Path, name: str) -> str | None:
    """A file that is named like an archive is taken for one, so that damage at its beginning is reported."""
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    if not head:
        return "it is empty"
    for magic, packing in _OTHER_PACKING.items():
        if head.startswith(magic):
            return f"it is packed with {packing}; unpack it first"
    if _ARCHIVE_NAME.search(name) or (head.startswith(_ZIP_MAGIC) and _holds_archives(file)):
        return None
    try:
        with Part("", file, 0, file.stat().st_size).open() as stream:
            inside = stream.peek(_HEAD_BYTES)
    except InputError as error:
        return str(error)
    return None if starts_a_record(inside.lstrip()) else "it is not a WARC, ARC, WET or WACZ file"


def find_parts(file: Path, location: str, workspace: Path) -> list[Part]:
    parts = _parts_of(file, location, workspace)
    for part in parts:
        # A dictionary that cannot be used is refused now, and not in each process.
        with part.open():
            pass
    return parts


def _parts_of(file: Path, location: str, workspace: Path) -> list[Part]:
    if problem := why_no_archive(file, location):
        raise InputError(problem)
    with file.open("rb") as opened:
        if opened.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            return [Part(location, file, 0, file.stat().st_size)]
    try:
        with file.open("rb") as packed, zipfile.ZipFile(packed) as wacz:
            members = [
                member for member in wacz.infolist() if _is_archive(member) or _is_listed(wacz, member)
            ]
            if not members:
                raise InputError("it is a ZIP file with no WARC or ARC file in it")
            if sum(member.file_size for member in members) > MOST_EXPANSION * file.stat().st_size:
                raise InputError(f"its members would unpack to more than {MOST_EXPANSION} times its size")
            return [
                _member_part(
                    wacz, packed, member, f"{location}#{member.filename}", workspace / f"{number}.member"
                )
                for number, member in enumerate(members)
            ]
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError) as error:
        raise InputError(f"it is a ZIP file that is cut short, damaged or encrypted ({error})") from error


def _member_part(
    wacz: zipfile.ZipFile, packed: BinaryIO, member: zipfile.ZipInfo, location: str, copy: Path
) -> Part:
    if member.filename.lower().endswith(".wacz"):
        raise InputError("it holds other WACZ files; unpack it first")
    if member.file_size > MOST_EXPANSION * member.compress_size:
        raise InputError(f"a member would unpack to more than {MOST_EXPANSION} times its size")
    with open_member(wacz, member) as content:
        if member.compress_type != zipfile.ZIP_STORED:
            with write_atomically(copy) as draft, draft.open("wb") as unpacked:
                unpacked.writelines(unpacked_blocks("a member", content, packed, MOST_EXPANSION))
            return Part(location, copy, 0, member.file_size)
    # The format asks that members be stored as they are, so they can be read in place.
    packed.seek(member.header_offset + 26)
    name_bytes, extra_bytes = struct.unpack("<HH", packed.read(4))
    return Part(location, Path(packed.name), packed.tell() + name_bytes + extra_bytes, member.file_size)


def _holds_archives(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as wacz:
            return any(map(_is_archive, wacz.infolist()))
    except zipfile.BadZipFile:
        return False


def _is_archive(member: zipfile.ZipInfo) -> bool:
    return bool(_ARCHIVE_NAME.search(member.filename)) and not member.filename.startswith("__MACOSX/")


def _is_listed(wacz: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """All that a WACZ keeps in this folder is an archive, whatever its name, and must not pass unreported."""
    in_folder = re.fullmatch(r"archive/(?:.*/)?[^./][^/]*", member.filename)
    return bool(in_folder) and "datapackage.json" in wacz.NameToInfo
