"""Writing a file so that a kill or a power cut leaves the old content or the new, never a part."""

import errno
import os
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
        replace_durably(draft, file)
    finally:
        draft.unlink(missing_ok=True)


def replace_durably(source: Path, target: Path) -> None:
    """A disk may store a rename before the content, which leaves zeros under the new name."""
    flush(source)
    source.replace(target)
    flush(target.parent)


def flush(*paths: Path) -> None:
    """Put files on the disk. For a folder, that is the names in it: new, renamed and removed ones."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network and virtual file systems cannot flush a folder.
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


def make_folder(path: Path) -> None:
    """Make a folder and its parents, for their owner alone, so that they outlast a power cut."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        flush(path.parent)
