"""Reading a reply's body within a size limit. httpx would inflate a gzip bomb before we could measure it."""

import gzip
import io
import zlib
from collections.abc import AsyncIterator
from pathlib import Path

import httpx

from crowdtrace.net.errors import FetchError, TooLargeError, TransientError

ACCEPTED_ENCODING = "gzip"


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
