"""A folder's copy in the staging area, which machines pull and push.

A copied file is a list of pieces that never change, so that a growing journal is sent only once. One index
names them all and is replaced last, so the copy is always the folder as it was at some push.
"""

import logging
import os
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel, TypeAdapter

from crowdtrace.core.deployment import ConfirmLock, Mirror
from crowdtrace.core.errors import StoreError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.staging_area import StagingArea
from crowdtrace.core.time import utc_now

log = logging.getLogger(__name__)

# A folder has this file while the staging area has a copy of it.
MIRRORED_FILE = ".mirrored"
# Losing a machine loses at most this many seconds of what it fetched.
PUSH_EVERY_SECONDS = 5.0
_TAIL_BYTES = 4096


class _Copy(BaseModel):
    pieces: list[str]
    size: int


class _Index(BaseModel):
    format: int = 1
    files: dict[str, _Copy]
    pushed_at: AwareDatetime


class _Matched(BaseModel):
    """A local file, as it was when it equalled a copy."""

    last_piece: str
    size: int
    inode: int
    modified_ns: int
    tail: int


_STATE = TypeAdapter(dict[str, _Matched])


class StagedMirror(Mirror):
    def __init__(self, staging: StagingArea, name: str, folder: Path, private: str = ".*") -> None:
        self._staging, self._name, self._folder, self._private = staging, name, folder, private

    def files(self) -> list[str]:
        return list(index.files) if (index := self._index()) else []

    def pushed_at(self) -> datetime | None:
        return index.pushed_at if (index := self._index()) else None

    def pull(self) -> bool:
        if (index := self._index()) is None:
            return False
        state = self._state()
        # JSON files mark steps as done, so they are downloaded last.
        for name in sorted(index.files, key=lambda name: name.endswith(".json")):
            copy, file = index.files[name], self._inside(name)
            if name not in state or state[name].last_piece != copy.pieces[-1]:
                self._download(copy, file)
                with file.open("rb") as opened:
                    state[name] = _matched(opened, os.fstat(opened.fileno()), copy)
        for name in state.keys() - index.files.keys():
            self._inside(name).unlink(missing_ok=True)
            del state[name]
        self._keep(state)
        return True

    def push(self, confirm_lock: ConfirmLock, only: Sequence[str] = ()) -> None:
        before = index.files if (index := self._index()) else {}
        state = {name: matched for name, matched in self._state().items() if name in before}
        after = dict(before) if only else {}
        for pattern in only or ["**/*"]:
            for file in sorted(self._folder.glob(pattern)):
                if file.is_file() and not any(map(file.match, (self._private, MIRRORED_FILE, ".*.draft"))):
                    name = file.relative_to(self._folder).as_posix()
                    with suppress(FileNotFoundError), file.open("rb") as opened:
                        after[name], state[name] = self._upload(opened, before.get(name), state.get(name))
        if after == before:
            return
        confirm_lock()
        index = _Index(files=after, pushed_at=utc_now())
        self._staging.write(f"{self._name}/index.json", index.model_dump_json().encode())
        self._keep({name: matched for name, matched in state.items() if name in after})
        # Remove replaced pieces, and those of pushes that were cut off.
        if not only:
            wanted = {piece for copy in after.values() for piece in copy.pieces}
            for piece in set(self._staging.names(f"{self._name}/pieces")) - wanted:
                self._staging.remove_file(self._piece(piece))

    @contextmanager
    def pushing(self, confirm_lock: ConfirmLock, growing: Sequence[str]) -> Iterator[None]:
        done = threading.Event()

        def keep_pushing() -> None:
            while not done.wait(PUSH_EVERY_SECONDS):
                try:
                    self.push(confirm_lock, growing)
                except StoreError as error:
                    log.warning("Progress could not be saved, and is tried again. %s", error)

        pusher = threading.Thread(target=keep_pushing, daemon=True)
        pusher.start()
        try:
            yield
        finally:
            done.set()
            pusher.join()

    def remove(self) -> None:
        self._staging.remove_file(f"{self._name}/index.json")
        self._staging.remove_folder(self._name)
        (self._folder / MIRRORED_FILE).unlink(missing_ok=True)

    def _upload(self, file: BinaryIO, copy: _Copy | None, matched: _Matched | None) -> tuple[_Copy, _Matched]:
        now, kept = os.fstat(file.fileno()), _Copy(pieces=[], size=0)
        if copy and matched and (matched.last_piece, matched.inode) == (copy.pieces[-1], now.st_ino):
            if (now.st_size, now.st_mtime_ns) == (matched.size, matched.modified_ns):
                return copy, matched
            if now.st_size > matched.size and _tail(file, matched.size) == matched.tail:
                kept = copy
        piece = uuid4().hex
        file.seek(kept.size)
        sent = self._staging.upload(file, now.st_size - kept.size, self._piece(piece))
        copy = _Copy(pieces=[*kept.pieces, piece], size=kept.size + sent)
        return copy, _matched(file, now, copy)

    def _download(self, copy: _Copy, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(file) as draft, draft.open("wb") as target:
            for piece in copy.pieces:
                target.writelines(self._staging.download(self._piece(piece)))
            if target.tell() != copy.size:
                raise StoreError(f"The staging area's copy of {self._name}/{file.name} is not whole.")

    def _index(self) -> _Index | None:
        content = self._staging.read(f"{self._name}/index.json")
        return None if content is None else _Index.model_validate_json(content)

    def _piece(self, piece: str) -> str:
        return f"{self._name}/pieces/{piece}"

    def _inside(self, name: str) -> Path:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise StoreError(f"The staging area's copy of {self._name} names a file outside it: {name!r}.")
        return self._folder / name

    def _state(self) -> dict[str, _Matched]:
        file = self._folder / MIRRORED_FILE
        return _STATE.validate_json(file.read_bytes()) if file.exists() else {}

    def _keep(self, state: dict[str, _Matched]) -> None:
        with write_atomically(self._folder / MIRRORED_FILE) as draft:
            draft.write_bytes(_STATE.dump_json(state))


def _matched(file: BinaryIO, seen: os.stat_result, copy: _Copy) -> _Matched:
    return _Matched(
        last_piece=copy.pieces[-1],
        size=copy.size,
        inode=seen.st_ino,
        modified_ns=seen.st_mtime_ns,
        tail=_tail(file, copy.size),
    )


def _tail(file: BinaryIO, size: int) -> int:
    """A checksum of the bytes just before `size`. If a longer file still has them, it has only grown."""
    file.seek(max(size - _TAIL_BYTES, 0))
    return zlib.crc32(file.read(min(size, _TAIL_BYTES)))
