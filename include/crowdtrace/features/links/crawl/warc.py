"""A crawl's WARC files. They hold every reply, and a note for each address that gave none."""

import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from http.client import responses
from io import BytesIO
from pathlib import Path
from typing import Any
from uuid import uuid4

from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter
from zlib_ng import gzip_ng

from crowdtrace.core.damaged import set_aside
from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.version import VERSION
from crowdtrace.features.links.crawl.capture import Capture, Entry, Failure
from crowdtrace.features.links.settings import WebCrawl

_FILE_BYTES = 10**9
_PLACE = "Crowdtrace-Frontier"
# The body is stored decoded, so these no longer describe it. Common Crawl renames them the same way.
_RENAMED = ("content-length", "content-encoding", "transfer-encoding")


@dataclass(frozen=True)
class Saved:
    file: str
    record_id: str
    # The file's length with this record in it.
    length: int


class Recorder:
    """Each run writes files of its own, so that what another program has read never changes."""

    def __init__(self, folder: Path, crawl: WebCrawl) -> None:
        self._folder, self._crawl = folder, crawl
        self._file: Path | None = None
        self._length = 0

    def save(self, capture: Capture, in_frontier: bool = True) -> Saved:
        """A capture that is not `in_frontier`, such as a robots.txt, is saved but never replayed."""
        entry = capture.entry
        own = {
            "WARC-Record-ID": f"<urn:uuid:{uuid4()}>",
            "WARC-Date": f"{capture.fetched_at:%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if in_frontier:
            own[_PLACE] = json.dumps([entry.depth, entry.is_blogroll_file, entry.hops])
        if capture.failure:
            note = json.dumps({"status": capture.status, **asdict(capture.failure)}).encode()
            record = _pack(entry.url, "metadata", note, own, warc_content_type="application/json")
        else:
            if not capture.body and capture.header("content-length") not in ("", "0"):
                own["WARC-Truncated"] = "unspecified"
            record = _pack(entry.url, "response", capture.body, own, http_headers=_http_headers(capture))
        if not self._file or self._length > _FILE_BYTES:
            number = max((int(file.name[:5]) for file in warc_files(self._folder)), default=0) + 1
            self._file, self._length = self._folder / f"{number:05}.warc.gz", 0
            info = f"software: Crowdtrace {VERSION}\r\nsettings: {self._crawl.model_dump_json()}\r\n"
            record = _pack("", "warcinfo", info.encode(), {"WARC-Filename": self._file.name}) + record
        with self._file.open("ab") as file:
            self._length += file.write(record)
        return Saved(self._file.name, own["WARC-Record-ID"], self._length)


def warc_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 5 + ".warc.gz"))


def last_warc_name(folder: Path) -> str:
    """Empty if there is none. Each run begins a new file, whose name sorts after this."""
    return max((file.name for file in warc_files(folder)), default="")


def is_whole_up_to(file: Path, length: int) -> bool:
    """Whether sound records fill the file's first `length` bytes."""
    try:
        return any(end == length for _, end in _members(file, 0, may_be_torn=False, home=None))
    except (FileNotFoundError, InputError):
        return False


def replay(file: Path, offset: int, may_be_torn: bool, home: Home | None) -> Iterator[tuple[Capture, Saved]]:
    """The captures from `offset` on. A kill may tear the record being written, which is then cut off.

    So is other damage, once the file has been copied to `home`'s damaged files. Without a home, it raises.
    """
    for content, length in _members(file, offset, may_be_torn, home):
        record = next(ArchiveIterator(BytesIO(content)))
        own, http = record.rec_headers, record.http_headers
        if not own[_PLACE]:
            continue
        entry = Entry(own["WARC-Target-URI"], *json.loads(own[_PLACE]))
        at, body = datetime.fromisoformat(own["WARC-Date"]), record.raw_stream.read()
        if http:
            capture = Capture(entry, at, int(http.get_statuscode()), http.headers, body)
        else:
            note = json.loads(body)
            capture = Capture(entry, at, note.pop("status"), failure=Failure(**note))
        yield capture, Saved(file.name, own["WARC-Record-ID"], length)


def _members(file: Path, offset: int, may_be_torn: bool, home: Home | None) -> Iterator[tuple[bytes, int]]:
    """warcio would pass over a record that is cut short, so each is unpacked and checked first."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        while offset < size:
            stream.seek(offset)
            member, parts = zlib.decompressobj(31), []
            is_damaged = not may_be_torn
            try:
                while not member.eof and (chunk := stream.read(2**15)):
                    parts.append(member.decompress(chunk))
            except zlib.error:
                # A power cut may leave zeros in place of the last writes. No whole record ends in eight.
                stream.seek(max(stream.tell() - 8, offset))
                rest = iter(partial(stream.read, 2**20), b"")
                is_damaged = is_damaged or bool(home) or any(part.strip(b"\0") for part in rest)
            if not member.eof:
                if is_damaged:
                    problem = f"{file} is damaged at offset {offset:,}"
                    if not home:
                        raise InputError(f"{problem}. Put back a whole copy, or crawl anew with --again.")
                    set_aside(home, [file], problem, "The pages from there on are fetched again.", copy=True)
                return os.truncate(file, offset) if offset else file.unlink()
            offset = stream.tell() - len(member.unused_data)
            yield b"".join(parts), offset


def _http_headers(capture: Capture) -> StatusAndHeaders:
    kept = [
        (f"X-Crawler-{name}" if name.lower() in _RENAMED else name, value) for name, value in capture.headers
    ]
    status = f"{capture.status} {responses.get(capture.status or 0, 'Unknown')}"
    return StatusAndHeaders(status, [*kept, ("Content-Length", str(len(capture.body)))], "HTTP/1.1")


def _pack(url: str, kind: str, body: bytes, headers: dict[str, str], **more: Any) -> bytes:
    # warcio's own compression is fixed at the slowest level.
    plain = BytesIO()
    writer = WARCWriter(plain, gzip=False, warc_version="1.1")
    writer.write_record(
        writer.create_warc_record(url, kind, BytesIO(body), len(body), warc_headers_dict=headers, **more)
    )
    return bytes(gzip_ng.compress(plain.getvalue(), compresslevel=2))  # type: ignore[no-untyped-call]
