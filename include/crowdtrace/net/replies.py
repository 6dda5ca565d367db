"""Reading a reply: its body within a size limit, and what its headers say about when to ask again.

httpx would inflate a gzip bomb before we could measure it. An unreadable header counts as absent.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from crowdtrace.core.time import to_instant
from crowdtrace.net.bodies import unpack
from crowdtrace.net.errors import FetchError, TooLargeError, TransientError

ACCEPTED_ENCODING = "gzip"

# A number this large is a Unix time; a smaller one is seconds from now.
_UNIX_TIME_FROM = 1e9
_REDIRECT_BODY_SECONDS = 1


async def save_body(response: httpx.Response, max_bytes: int, path: Path) -> AsyncIterator[None]:
    """Write the body as it was sent, and yield after each megabyte."""
    with path.open("wb") as file:
        async for chunk in response.aiter_raw(2**20):
            if file.tell() + len(chunk) > max_bytes:
                raise TooLargeError(f"the reply is larger than {max_bytes:,} bytes")
            file.write(chunk)
            yield


async def read_body(response: httpx.Response, max_bytes: int, raw: bool) -> bytes:
    sent = bytearray()
    async for chunk in response.aiter_raw():
        sent += chunk
        if len(sent) > max_bytes:
            raise TooLargeError(f"the reply is larger than {max_bytes:,} bytes")
    if raw:
        return bytes(sent)
    body, ended = unpack(bytes(sent), response.headers.get("content-encoding", ""), max_bytes)
    if not ended:
        raise TransientError("the reply was cut short")
    return body


async def read_redirect_body(response: httpx.Response, max_bytes: int, raw: bool) -> bytes:
    """Empty if it cannot be read at once. A redirect holds whatever its body is."""
    with suppress(FetchError, httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(_REDIRECT_BODY_SECONDS):
            return await read_body(response, max_bytes, raw)
    return b""


def read_quota(headers: Mapping[str, str], now: float) -> tuple[int, float] | None:
    """The requests that the host will still serve, and when that count starts again."""
    for prefix in ("ratelimit", "x-ratelimit"):
        resets_at = read_time(headers.get(f"{prefix}-reset"), now)
        with suppress(KeyError, ValueError, OverflowError):
            remaining = int(float(headers[f"{prefix}-remaining"]))
            if resets_at is not None:
                return min(max(remaining, 0), 2**31), resets_at
    return None


def read_time(text: str | None, now: float) -> float | None:
    """The Unix time that a header such as Retry-After names."""
    if not text:
        return None
    with suppress(ValueError):
        number = float(text)
        if not math.isfinite(number):
            return None
        return number if number >= _UNIX_TIME_FROM else now + number
    with suppress(ValueError, OverflowError):
        return to_instant(parsedate_to_datetime(text)).timestamp()
    with suppress(ValueError):
        return to_instant(text).timestamp()
    return None
