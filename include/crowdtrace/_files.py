"""Writing a file so that a kill leaves the old content or the new, never a part."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def write_atomically(file: Path) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `file` if the block succeeds."""
    draft = file.with_name(f".{uuid4().hex}.draft")
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
