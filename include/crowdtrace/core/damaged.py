"""The home's `damaged` folder, where a file that cannot be read is kept so that it stops nothing else."""

import logging
import secrets
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from crowdtrace.core.files import flush, write_atomically
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now

log = logging.getLogger(__name__)

DAMAGED = "damaged"
_WHY = "why.txt"


def set_aside(home: Home, paths: list[Path], problem: str, outcome: str, *, copy: bool = False) -> str:
    """Move files or folders to a new folder in `damaged`. Log and return what the user needs to know.

    `copy` leaves them in place, for a caller that goes on with their sound part.
    """
    folder = home.folder(DAMAGED, f"{utc_now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}-{paths[0].name}")
    with write_atomically(folder / _WHY) as draft:
        draft.write_text(f"{problem}. {outcome}\n", encoding="utf-8")
    for path in paths:
        with suppress(FileNotFoundError):
            flush(Path((shutil.copy2 if copy else shutil.move)(path, folder / path.name)))
    flush(folder, paths[0].parent)
    said = f"{problem}, and is set aside in {folder}. {outcome}"
    log.warning("%s", said)
    return said


def list_damaged(home: Home) -> dict[Path, str]:
    """Each folder in `damaged`, and why it is there."""
    reasons = {}
    for folder in sorted(home.path.glob(f"{DAMAGED}/*/")):
        reasons[folder] = ""
        with suppress(OSError):
            reasons[folder] = (folder / _WHY).read_text("utf-8", "replace").strip("\0\n")
    return reasons


def remove_damaged(home: Home, written_before: datetime | None = None) -> int:
    """Nothing can be cut out of a damaged file, so a folder goes whole once its oldest file is that old."""
    removed = 0
    for folder in list_damaged(home):
        oldest = min(path.lstat().st_mtime for path in (folder, *folder.rglob("*")))
        if written_before is None or oldest < written_before.timestamp():
            shutil.rmtree(folder)
            flush(folder.parent)
            removed += 1
    return removed
