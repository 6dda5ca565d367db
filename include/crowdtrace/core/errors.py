"""Failures whose message is written for the user, and is shown without a traceback."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import format_exception
from typing import Any

from pydantic import ValidationError

_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
_LEAST_FREE_BYTES = 2**20


class CrowdtraceError(Exception):
    """The root of every expected failure."""


class InputError(CrowdtraceError):
    """A setting, option or file cannot be used as given."""


class StoreError(CrowdtraceError):
    """The store cannot be opened or written."""


class BatchHeldError(CrowdtraceError):
    """A batch failed a blocking check, and is kept unpublished."""


class DamagedBatchError(CrowdtraceError):
    """A batch's files cannot be read, so it is set aside."""


class StopCollectingError(CrowdtraceError):
    """No more requests may be sent for now. Collecting ends cleanly, and keeps what it has."""


def describe_invalid(error: ValidationError, titles: Mapping[Any, str] | None = None) -> str:
    """Say which fields are wrong, and how, on one line."""
    problems = []
    for problem in error.errors():
        place = ".".join(
            str(part + 1 if isinstance(part, int) else (titles or {}).get(part, part))
            for part in problem["loc"]
        )
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "there is no such setting"
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)


@contextmanager
def naming_a_full_disk(home: Path) -> Iterator[None]:
    """Each library reports a full disk in its own way, or not at all."""
    try:
        yield
    except Exception as error:
        # What was being written is removed by now, so the disk may have some room again.
        if not (_FULL_DISK.search("".join(format_exception(error))) or _is_full(home)):
            raise
        raise StoreError(
            f"The disk is full. Make room and run again: nothing stored or staged is lost. The cause: {error}"
        ) from error


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < _LEAST_FREE_BYTES
    return False
