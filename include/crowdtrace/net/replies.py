"""Reading a reply: its body within a size limit, and what its headers say about when to ask again.

httpx would inflate a gzip bomb before we could measure it. An unreadable header counts as absent.
"""

import gzip
import io
import math
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from crowdtrace.core.time import to_instant
from crowdtrace.net.errors import FetchError, TooLargeError, TransientError

ACCEPTED_ENCODING = "gzip"

# A number this large is a Unix time; a smaller one is seconds from now.
_UNIX_TIME_FROM = 1e9


async def save_body(response: httpx.Response, max_bytes: int, path: Path) -> AsyncIterator[None]:
    """Write the body as it was sent, and yield after each megabyte."""
    with path.open("wb") as file:
        async for chunk in response.aiter_raw(2**20):
            if file.tell() + len(chunk) > max_bytes:
                raise TooLargeError(f"the reply is larger than {max_bytes:,} bytes")
            file.write(chunk)
            yield


async def read_body(response: httpx.Response, max_bytes: int, raw: bool) -> bytes:
    too_large = TooLargeError(f"the reply is larger than {max_bytes:,} bytes")
    sent = bytearray()
    async for chunk in response.aiter_raw():
        sent += chunk
        if len(sent) > max_bytes:
            raise too_large
    encoding = response.headers.get("content-encoding", "").strip().lower()
    # Servers that mistake this header for another say "none", or name a character set.
    if raw or encoding in ("", "identity", "none", "utf-8", "utf8") or not sent:
        return bytes(sent)
    if encoding != ACCEPTED_ENCODING:
        raise FetchError("the reply is in an encoding that we did not ask for")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(sent)) as inflated:
            body = inflated.read(max_bytes + 1)
    except EOFError as error:
        raise TransientError("the reply was cut short") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TransientError("the reply's compression is damaged") from error
    if len(body) > max_bytes:
        raise too_large
    return body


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
