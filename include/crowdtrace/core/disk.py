"""Telling that a failure is a full disk, which each library reports in its own way, or not at all."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import format_exception

from crowdtrace.core.errors import StoreError

_SYMPTOM = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
_LEAST_FREE_BYTES = 2**20


@contextmanager
def naming_a_full_disk(home: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # What was being written is removed by now, so the disk may have some room again.
        if not (_SYMPTOM.search("".join(format_exception(error))) or _is_full(home)):
            raise
        raise StoreError(
            f"The disk is full. Make room and run again: nothing stored or staged is lost. The cause: {error}"
        ) from error


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < _LEAST_FREE_BYTES
    return False
