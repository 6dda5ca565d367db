"""What a reply's headers say about when to ask again. Unreadable values count as absent."""

import math
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from crowdtrace.core.time import to_instant

# A number this large is a Unix time; a smaller one is seconds from now.
_UNIX_TIME_FROM = 1e9


def retry_at(headers: Mapping[str, str], now: float) -> float | None:
    return _moment(headers.get("retry-after"), now)


def quota(headers: Mapping[str, str], now: float) -> tuple[int, float] | None:
    """The requests that the host will still serve, and when that count starts again."""
    for prefix in ("ratelimit", "x-ratelimit"):
        resets_at = _moment(headers.get(f"{prefix}-reset"), now)
        with suppress(KeyError, ValueError, OverflowError):
            remaining = int(float(headers[f"{prefix}-remaining"]))
            if resets_at is not None:
                return min(max(remaining, 0), 2**31), resets_at
    return None


def _moment(text: str | None, now: float) -> float | None:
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
