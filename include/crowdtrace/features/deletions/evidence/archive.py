"""The zip file around the evidence, and its checksums. It may come from anyone, so nothing is unpacked."""

import re
import stat
import struct
import zlib
from collections.abc import Mapping
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec

from crowdtrace.core.errors import CrowdtraceError, InputError

# `verify` draws the page anew and compares it. So any change to the page, or to the words of a statement,
# needs a new format, beside which files of the old one must still verify.
FORMAT = 1
MANIFEST, PAGE, RECORD, OBSERVATIONS = "manifest.json", "index.html", "record.json", "observations.json"
MOST_BYTES = 100 * 2**20
MOST_JSON_BYTES = 4 * 2**20
# By folder: how many files it may have, and their endings.
FOLDERS = {
    "proofs": (100, "car"),
    "labels": (200, "json"),
    "identities": (20, "json"),
    "histories": (10, "json"),
    "replies": (1000, "txt|bin"),
    "images": (50, "jpeg|png|webp|gif|avif"),
}
_MOST_FILES = 1400
_NAME = re.compile(
    "|".join(
        [
            *map(re.escape, (MANIFEST, PAGE, RECORD, OBSERVATIONS)),
            *(rf"{folder}/[1-9][0-9]{{0,3}}\.(?:{endings})" for folder, (_, endings) in FOLDERS.items()),
        ]
    )
)
# The extra field by which some programs unpack a file under another name.
_UNICODE_PATH = 0x7075
_LONGEST_DATA_DESCRIPTOR = 24

Files = dict[str, bytes]


class MismatchError(CrowdtraceError):
    """The file contradicts itself or a signature."""


def to_json(value: object) -> bytes:
    """The one spelling of a value, so that no byte of a signed file can change unnoticed."""
    compact = msgspec.json.encode(value, order="sorted")
    # Indenting multiplies the size of a deeply nested value.
    return (msgspec.json.format(compact) if len(compact) <= 2**16 else compact) + b"\n"


def from_json(files: Mapping[str, bytes], name: str) -> Any:
    if len(files[name]) > MOST_JSON_BYTES:
        raise MismatchError(f"{name} is larger than {MOST_JSON_BYTES // 2**20} MB")
    try:
        return msgspec.json.decode(files[name])
    except (ValueError, RecursionError) as error:
        raise MismatchError(f"{name} is no readable JSON") from error


def in_folder(files: Mapping[str, bytes], folder: str) -> list[str]:
    return sorted((name for name in files if name.startswith(f"{folder}/")), key=lambda n: (len(n), n))


def checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: sha256(files[name]).hexdigest() for name in sorted(files, key=lambda n: (n.count("/"), n))}


def pack(files: Files) -> bytes:
    manifest = {"crowdtrace_evidence": FORMAT, "sha256": checksums(files)}
    with ZipFile(packed := BytesIO(), "w") as archive:
        for name, content in {**files, MANIFEST: to_json(manifest)}.items():
            member = ZipInfo(name)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, content, ZIP_DEFLATED)
    return packed.getvalue()


def read_file(file: Path) -> bytes:
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the zip file as it was sent, before it was unpacked.")
    with file.open("rb") as source:
        return source.read(MOST_BYTES + 1)


def unpack(packed: bytes) -> Files:
    """The files but the manifest, once they agree with it."""
    files = _read_zip(packed)
    manifest = from_json(files, MANIFEST)
    if not isinstance(manifest, dict) or not isinstance(listed := manifest.get("sha256"), dict):
        raise MismatchError(f"{MANIFEST} lists no checksums")
    if (version := manifest.get("crowdtrace_evidence")) != FORMAT:
        raise InputError(
            f"The file has format {str(version)[:20]}, and this Crowdtrace reads {FORMAT}. Upgrade "
            "Crowdtrace."
        )
    if manifest.keys() != {"crowdtrace_evidence", "sha256"}:
        raise MismatchError(f"{MANIFEST} has more than checksums")
    del files[MANIFEST]
    for name in (PAGE, RECORD, OBSERVATIONS, *listed):
        if name not in files:
            raise MismatchError(f"{name[:100]!r} is missing")
    for name, checksum in checksums(files).items():
        if checksum != listed.get(name):
            raise MismatchError(f"{name} does not have the checksum that {MANIFEST} lists")
    return files


def _read_zip(packed: bytes) -> Files:
    if len(packed) > MOST_BYTES:
        raise InputError(f"This is no evidence file: it is larger than {MOST_BYTES // 2**20} MB.")
    # ZipFile would first read the whole directory, however long.
    if packed.count(b"PK\x01\x02") > _MOST_FILES:
        raise InputError(f"This is no evidence file: it holds more than {_MOST_FILES:,} files.")
    try:
        with ZipFile(BytesIO(packed)) as archive:
            members = [member for member in archive.infolist() if not _is_own_folder(member)]
            _check_members(members)
            _check_layout(packed, archive)
            files = {}
            for member in members:
                with archive.open(member) as content:
                    files[member.filename] = content.read(member.file_size + 1)
            return files
    except (
        BadZipFile,
        EOFError,
        NotImplementedError,
        OverflowError,
        ValueError,
        struct.error,
        zlib.error,
    ) as e:
        raise InputError(f"This is no zip file, or it is damaged or cut short: {str(e)[:200]}") from e


def _is_own_folder(member: ZipInfo) -> bool:
    return not member.file_size and member.orig_filename in [f"{folder}/" for folder in FOLDERS]


def _check_members(members: list[ZipInfo]) -> None:
    names = [member.orig_filename for member in members]
    if MANIFEST not in names:
        raise InputError(
            f"This is no evidence file: it has no {MANIFEST} at its top. If it was unpacked and packed "
            "again, use the file as it was sent."
        )
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise InputError(f"This is no evidence file: unpacked, it is larger than {MOST_BYTES // 2**20} MB.")
    for member, name in zip(members, names, strict=True):
        if not _NAME.fullmatch(name) or stat.S_ISLNK(member.external_attr >> 16):
            raise MismatchError(f"{name[:100]!r} has no place in an evidence file")
        if names.count(name) > 1:
            raise MismatchError(f"{name} is there twice")
        # ZipFile unpacks the other methods without a bound.
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InputError(
                f"{name} is encrypted, or not compressed in the usual way. Use the file as sent."
            )
    for folder, (most, _) in FOLDERS.items():
        if sum(name.startswith(f"{folder}/") for name in names) > most:
            raise InputError(f"This is no evidence file: it has more than {most:,} {folder}.")


def _check_layout(packed: bytes, archive: ZipFile) -> None:
    """Another program must not find another page in the file than the one that is checked here."""
    members, end = sorted(archive.infolist(), key=lambda member: member.header_offset), 0
    for member in members:
        if not 0 <= member.header_offset - end <= _LONGEST_DATA_DESCRIPTOR:
            raise MismatchError("the zip file has contents that its directory does not list")
        name_length, extra_length = struct.unpack_from("<HH", packed, member.header_offset + 26)
        data = member.header_offset + 30 + name_length + extra_length
        if _renames(member.extra) or _renames(packed[data - extra_length : data]):
            raise MismatchError(f"{member.orig_filename} has a second name")
        end = data + member.compress_size
    if not 0 <= archive.start_dir - end <= _LONGEST_DATA_DESCRIPTOR:
        raise MismatchError("the zip file has contents that its directory does not list")


def _renames(extra: bytes) -> bool:
    start = 0
    while start + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, start)
        if kind == _UNICODE_PATH:
            return True
        start += 4 + length
    return False
