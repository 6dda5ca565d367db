"""The folder or S3 bucket through which machines hand each other files.

On one machine it is the home's `staging` folder. Names begin with an underscore, so none passes for a batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self
from uuid import uuid4

from pyarrow import ArrowException, fs

from crowdtrace.core.deployment import STAGING
from crowdtrace.core.errors import InputError, StoreError

_CHUNK_BYTES = 8 * 2**20


class StagingArea:
    def __init__(self, system: fs.FileSystem, root: str) -> None:
        self._system, self._root = system, root.rstrip("/")
        self._is_folder = system.type_name == "local"

    @classmethod
    def at(cls, location: str) -> Self:
        if not location.startswith(("s3://", "/")):
            raise InputError(f"{STAGING} must be an absolute path, or look like s3://bucket/folder.")
        if location.startswith("/"):
            return cls(fs.LocalFileSystem(), location)
        try:
            with _as_store_error():
                return cls(*fs.FileSystem.from_uri(location))
        except ArrowException:
            # The error quotes the address, with any key that is in it.
            raise InputError(f"{STAGING} is not a valid S3 address.") from None

    def read(self, name: str) -> bytes | None:
        with (
            _as_store_error(),
            suppress(FileNotFoundError),
            self._system.open_input_file(self._path(name)) as file,
        ):
            return bytes(file.read())
        return None

    def write(self, name: str, content: bytes) -> None:
        """Readers find the old content or the new, never a part."""
        # S3 shows an object only once it is whole.
        draft = str(PurePosixPath(name).with_name(f".{uuid4().hex}.draft")) if self._is_folder else name
        with _as_store_error():
            with self._create(draft) as file:
                file.write(content)
            if draft != name:
                self._system.move(self._path(draft), self._path(name))

    def upload(self, source: BinaryIO, size: int, name: str) -> int:
        """Copy up to `size` bytes from where `source` stands, and return how many there were."""
        left = size
        with _as_store_error(), self._create(name) as file:
            while chunk := source.read(min(left, _CHUNK_BYTES)):
                left -= file.write(chunk)
        return size - left

    def download(self, name: str) -> Iterator[bytes]:
        with _as_store_error(), self._system.open_input_file(self._path(name)) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def names(self, folder: str) -> list[str]:
        return sorted(entry.base_name for entry in self._entries(folder, recursive=False))

    def written_at(self, folder: str) -> dict[str, datetime]:
        """Every file below the folder, by its name in the staging area."""
        return {
            str(Path(entry.path).relative_to(self._root)): entry.mtime.astimezone(UTC)
            for entry in self._entries(folder, recursive=True)
            if entry.is_file
        }

    def remove_file(self, name: str) -> None:
        with _as_store_error(), suppress(FileNotFoundError):
            self._system.delete_file(self._path(name))

    def remove_folder(self, name: str) -> None:
        with _as_store_error():
            if self._system.get_file_info(self._path(name)).type == fs.FileType.Directory:
                with suppress(FileNotFoundError):
                    self._system.delete_dir(self._path(name))

    def _entries(self, folder: str, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=recursive)
        with _as_store_error():
            return list(self._system.get_file_info(selector))

    def _create(self, name: str) -> BinaryIO:
        # S3 needs no folders.
        if self._is_folder:
            Path(self._path(name)).parent.mkdir(parents=True, exist_ok=True)
        file: BinaryIO = self._system.open_output_stream(self._path(name), compression=None)
        return file

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot use the staging area: {error}") from error
