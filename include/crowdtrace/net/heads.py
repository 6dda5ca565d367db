"""Mending a reply's head as browsers do. httpx's parser refuses a whole reply over one malformed line."""

import re
from typing import Any

# The parser's own limit.
_MOST_HEAD_BYTES = 100 * 1024
_END = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"(?i)HTTP/(1\.0)?\S*[ \t]+(\d{3})(?!\d)")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_NAME = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
_LENGTH = re.compile(rb"\d+(\s*,\s*\d+)*")
_AS_SPACES = bytes.maketrans(b"\0\r\v\f", b"    ")


async def mend_heads(event: str, facts: dict[str, Any]) -> None:
    """For httpcore's `trace` extension, which alone hands out each new connection, through a proxy too."""
    if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        stream = facts["return_value"]
        mender = _Mender(stream)
        stream.read, stream.write = mender.read, mender.write


class _Mender:
    def __init__(self, stream: Any) -> None:
        self._read, self._write = stream.read, stream.write
        self._head_is_next = False
        self._held = b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:  # noqa: ASYNC109
        self._head_is_next = True
        await self._write(buffer, timeout)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:  # noqa: ASYNC109
        data, self._held = self._held or await self._read(max_bytes, timeout), b""
        if not self._head_is_next:
            return data
        self._head_is_next, searched = False, 0
        while not (end := _END.search(data := data.lstrip(b"\r\n"), searched)):
            may_be_head = b"HTTP/".startswith(data[:5].upper()) and len(data) <= _MOST_HEAD_BYTES
            if not (may_be_head and (more := await self._read(max_bytes, timeout))):
                return data
            data, searched = data + more, max(len(data) - 2, 0)
        if not (status := _STATUS.match(data)):
            return data
        head = b"HTTP/%s %s\r\n%s\r\n" % (status[1] or b"1.1", status[2], _sound_lines(data[: end.start()]))
        if status[2].startswith(b"1"):
            self._head_is_next, self._held = True, data[end.end() :]
            return head
        return head + data[end.end() :]


def _sound_lines(head: bytes) -> bytes:
    lines, is_chunked = [], False
    for line in _FOLD.sub(b" ", head).split(b"\n")[1:]:
        name, colon, value = (part.strip() for part in line.translate(_AS_SPACES).partition(b":"))
        if name.lower() == b"transfer-encoding":
            is_chunked |= b"chunked" in value.lower()
        elif (
            colon
            and _NAME.fullmatch(name)
            and (name.lower() != b"content-length" or _LENGTH.fullmatch(value))
        ):
            lines.append(b"%s: %s\r\n" % (name, value))
    return b"".join(lines) + b"Transfer-Encoding: chunked\r\n" * is_chunked
