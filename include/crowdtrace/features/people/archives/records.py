"""Cutting a stream into WARC and ARC records, and finding the next good one after damage."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from warcio.statusandheaders import StatusAndHeadersParser

from crowdtrace.features.people.archives.stream import MOST_EXPANSION, DamagedError, Place, Stream

MAX_RECORD_BYTES = 16 * 2**20
MAX_HEADER_BYTES = 2**16
# Each false Content-Length causes the same bytes to be read again, up to this many in all.
_MAX_REREAD_BYTES = 2**32
_MOST_BLANK_STRETCHES = 64
# Over so many bytes of records, those that unpack to MOST_EXPANSION times their size are taken for a bomb.
_STRETCH_BYTES = 2**27
_BOMB = f"The rest unpacks to over {MOST_EXPANSION} times its size, and was not read."

_WARC_LINE = rb"WARC/[01]\.\d{1,2}\r{0,2}\n"
# Version 2 of ARC has five more fields before the length.
_ARC_FIELDS = rb" [\w.:-]{1,45} (\d{12,18}) ([^\n]{0,1000}) (\d{1,15})\r?\n"
_WARC_START = re.compile(_WARC_LINE)
_ARC_START = re.compile(rb"([a-zA-Z]{2,10}:[^\n]{0,8000}?)" + _ARC_FIELDS)
_ANY_START = re.compile(_WARC_LINE + rb"|(?:https?|ftp|dns|filedesc):\S{1,2000}+" + _ARC_FIELDS)
_HEADERS = StatusAndHeadersParser([], verify=False)

Headers = dict[str, str]


@dataclass(frozen=True)
class Record:
    place: Place
    # By their lower-case WARC names, for ARC too.
    headers: Headers
    block: bytes
    # If so, `block` is only the beginning.
    too_large: bool = False


@dataclass(frozen=True)
class Damage:
    place: Place
    reason: str
    detail: str


def starts_a_record(head: bytes) -> bool:
    return bool(_WARC_START.match(head) or _ARC_START.match(head))


def parse_headers(block: bytes) -> tuple[str, Headers, int]:
    """Return what follows the protocol on the first line, the headers, and their length in bytes."""
    head = BytesIO(block[:MAX_HEADER_BYTES])
    parsed = _HEADERS.parse(head)
    headers = {name.lower(): value for name, value in reversed(parsed.headers)}
    if "content-encoding" in headers:
        # Each proxy that packs the body again may add a line of its own.
        codings = (value for name, value in parsed.headers if name.lower() == "content-encoding")
        headers["content-encoding"] = ", ".join(codings)
    return parsed.statusline, headers, head.tell()


def guess_start(stream: Stream, start: int, end: int) -> int | None:
    """Where a record seems to begin between two offsets. It may be one that another record quotes."""
    if stream.packed:
        stream.seek_member(start, end)
    else:
        stream.seek(start)
    stream.search(_ANY_START, end)
    place = stream.place
    return place.offset if place.offset < end and not place.inner else None


def read_records(stream: Stream, end: int, size: int) -> Iterator[Record | Damage]:
    """Read on to the first place from the offset `end` on where another reader could take over."""
    reread = blanks = unpacked = 0
    stretch_start = stream.consumed
    while (place := stream.place).inner or place.offset < end:
        if unpacked > _STRETCH_BYTES:
            if unpacked > MOST_EXPANSION * (stream.consumed - stretch_start):
                stream.seek(size)
                yield Damage(place, "its records are packed implausibly well", _BOMB)
                return
            stretch_start, unpacked = stream.consumed, 0
        mark, before = stream.mark(), stream.bytes_read
        try:
            if record := _read_record(stream, place):
                blanks = 0
                unpacked += len(record.block)
                yield record
            elif (blanks := blanks + 1) > _MOST_BLANK_STRETCHES:
                raise DamagedError("it is only blank space")
        except DamagedError as error:
            blanks = 0
            reread += stream.bytes_read - before
            stream.rewind(mark)
            if reread > _MAX_REREAD_BYTES:
                stream.seek(size)
            if not stream.search(_ANY_START, size, skip=1):
                detail = _BOMB
            elif stream.place.offset < size:
                detail = f"Reading went on at {stream.place}."
            else:
                detail = (
                    f"No record could be read in the {size - place.offset:,} bytes from there to the end."
                )
            yield Damage(place, str(error), detail)


def _read_record(stream: Stream, place: Place) -> Record | None:
    line = stream.readline(MAX_HEADER_BYTES)
    if not line.strip():
        stream.skip_newlines()
        return None
    is_warc = bool(_WARC_START.match(line))
    headers = _warc_headers(stream, line) if is_warc else _arc_headers(line)
    if not re.fullmatch(r"[0-9]{1,15}", headers.get("content-length", "")):
        raise DamagedError("it has no valid length")
    length = int(headers["content-length"])
    too_large = length > MAX_RECORD_BYTES
    block = stream.read(MAX_HEADER_BYTES if too_large else length)
    if len(block) + stream.skip(length - len(block)) < length:
        raise DamagedError("it is cut short")
    newlines = stream.skip_newlines()
    member_ended = stream.packed and not stream.place.inner
    if not member_ended and (following := stream.peek(64)) and not _WARC_START.match(following):
        # Damage follows, unless it is an ARC record. Is it this record's, or only the next one's?
        closed = newlines >= (2 if is_warc else 1) and not (stream.packed and not place.inner)
        if not starts_a_record(stream.peek(2**13)) and (not closed or _ANY_START.search(block + b"\n")):
            raise DamagedError("it is not as long as its header says")
    return Record(place, headers, block, too_large)


def _warc_headers(stream: Stream, first_line: bytes) -> Headers:
    head = bytearray(first_line)
    while (line := stream.readline(MAX_HEADER_BYTES - len(head))).strip():
        head += line
    if not line.endswith(b"\n") or _WARC_START.search(head, 1):
        raise DamagedError("its header is cut short, or too long")
    return parse_headers(bytes(head))[1]


def _arc_headers(line: bytes) -> Headers:
    fields = _ARC_START.match(line)
    if not fields:
        raise DamagedError("it does not begin with a WARC or ARC header")
    if _ANY_START.search(line, line.index(b" ")):
        raise DamagedError("its header is cut short, or too long")
    url, stamp, kind, length = map(StatusAndHeadersParser.decode_header, fields.groups())
    return {
        "warc-type": "warcinfo" if url.startswith("filedesc:") else "response",
        "warc-target-uri": url,
        "warc-date": f"{stamp[:8]}T{stamp[8:14]}",
        "content-type": kind.partition(" ")[0],
        "content-length": length,
    }
