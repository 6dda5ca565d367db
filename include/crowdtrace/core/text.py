"""Wording that messages share."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def to_the_minute(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def first_few(items: Sequence[str], separator: str = "; ", most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + more


_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# An escaped backslash or a whole pair, which stay; or else a half.
_ESCAPE = re.compile(r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")


def without_half_characters(json: str) -> str:
    return _ESCAPE.sub(lambda found: found[1] or "\ufffd", json) if _SURROGATE.search(json) else json
