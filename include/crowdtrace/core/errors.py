"""Failures whose message is written for the user, and is shown without a traceback."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError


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
