"""Files that came through the browser. Each upload is a folder in the home, until it is deleted."""

import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo

from crowdtrace.core.errors import InputError, naming_a_full_disk
from crowdtrace.core.files import make_folder, safe_file_name, write_atomically
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.imports.options import GraphOptions, ImportOptions, UploadKind, UploadOptions
from crowdtrace.features.people import ArchiveOptions, name_for

MOST_UPLOAD_BYTES = 500 * 2**20

_OF_POSTS = ("name", "timezone", "date_order", "observed_at", "encoding", "sheet")
# For each kind: its stage, that stage's options, and those that an upload may set. None of them is a path.
_KINDS: dict[str, tuple[str, type[BaseModel], tuple[str, ...]]] = {
    "posts": ("import", ImportOptions, (*_OF_POSTS, "platform", "server", "by_names")),
    "weiboscope": ("import", ImportOptions, _OF_POSTS),
    "graph": ("graph", GraphOptions, ("name", "directed", "encoding", "sheet")),
    "archives": ("extract", ArchiveOptions, ("name", "since", "until", "url_filter")),
}
_RECORD = "upload.json"

# A file's name as the browser gave it, and its content.
SentFile = tuple[str, BinaryIO]


class Upload(BaseModel):
    folder: Path = Field(Path(), exclude=True)
    kind: UploadKind
    names: list[str]
    nodes_name: str | None = None
    size: int
    by: str
    at: datetime

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def files(self) -> list[Path]:
        return [self.folder / "files" / name for name in self.names]

    @property
    def readable_as(self) -> tuple[str, ...]:
        return ("archives",) if self.kind == "archives" else ("posts", "weiboscope", "graph")

    def stage_for(self, asked: UploadOptions) -> tuple[str, BaseModel]:
        """The name of the stage that reads the upload, and its options."""
        if (kind := asked.read_as or self.kind) not in self.readable_as:
            raise InputError(f"This upload can be read as {' or '.join(self.readable_as)}, not {kind!r}.")
        stage, model, allowed = _KINDS[kind]
        given = {name.strip(): value for name, _, value in (pair.partition("=") for pair in asked.options)}
        if unknown := [name for name in given if name not in allowed]:
            raise InputError(f"There is no option {unknown[0]!r} for {kind}. There are {', '.join(allowed)}.")
        if kind == "archives":
            paths = list(map(str, self.files))
            return stage, model(**{"name": name_for(paths[0]), **given}, paths=paths)
        if kind == "graph":
            nodes_file = self.nodes_name and self.folder / "nodes" / self.nodes_name
            return stage, model(**given, path=self.files[0], columns=asked.columns, nodes_file=nodes_file)
        return stage, model(**given, path=self.files[0], columns=asked.columns, kind=kind)

    def without_folder(self, message: str) -> str:
        """A message names a file by its path, and the user knows it by its name."""
        return re.sub(rf"{re.escape(str(self.folder))}/(files|nodes)/", "", message)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def options_of(kind: str) -> dict[str, FieldInfo]:
    _, model, allowed = _KINDS[kind]
    return {name: model.model_fields[name] for name in allowed}


def keep_upload(
    home: Home, kind: UploadKind, files: Sequence[SentFile], nodes: SentFile | None, by: str
) -> Upload:
    """The upload appears whole, or not at all."""
    names = [safe_file_name(name) for name, _ in files]
    if not names:
        raise InputError("Choose a file.")
    if len(names) > 1 and kind != "archives":
        raise InputError("Upload one file at a time. Only web archives can come together.")
    if len({name.casefold() for name in names}) < len(names):
        raise InputError("Two of these files have the same name. Rename one.")
    if nodes and kind != "graph":
        raise InputError("A table of nodes goes only with a graph.")
    nodes_name = safe_file_name(nodes[0]) if nodes else None
    upload_id = f"{utc_now():%Y%m%d}-{secrets.token_hex(6)}"
    draft = home.folder("tmp", f"upload-{upload_id}")
    try:
        with naming_a_full_disk(home.path):
            size = sum(
                _copy(sent, draft / "files" / name) for name, (_, sent) in zip(names, files, strict=True)
            )
            size += _copy(nodes[1], draft / "nodes" / nodes_name) if nodes and nodes_name else 0
            upload = Upload(kind=kind, names=names, nodes_name=nodes_name, size=size, by=by, at=utc_now())
            with write_atomically(draft / _RECORD) as record:
                record.write_text(upload.model_dump_json(), encoding="utf-8")
        # The nightly maintenance clears old tables, and keeps archives.
        draft.rename(home.folder("uploads", "archives" if kind == "archives" else "tables") / upload_id)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return find_upload(home, upload_id)


def find_upload(home: Home, upload_id: str) -> Upload:
    if re.fullmatch(r"\d{8}-[0-9a-f]{12}", upload_id):
        for upload in _read(home, upload_id):
            return upload
    raise InputError(
        f"There is no upload {upload_id[:40]!r}. It may have been deleted, or be over a week old."
    )


def list_uploads(home: Home) -> list[Upload]:
    """Newest first."""
    return sorted(_read(home, "*"), key=lambda upload: upload.at, reverse=True)


def _read(home: Home, id_pattern: str) -> list[Upload]:
    uploads = []
    for record in home.path.glob(f"uploads/*/{id_pattern}/{_RECORD}"):
        # Someone may delete it at any moment.
        with suppress(FileNotFoundError):
            upload = Upload.model_validate_json(record.read_bytes())
            uploads.append(upload.model_copy(update={"folder": record.parent}))
    return uploads


def _copy(content: BinaryIO, file: Path) -> int:
    make_folder(file.parent)
    with write_atomically(file) as draft, draft.open("wb") as copy:
        shutil.copyfileobj(content, copy)
    if not (size := file.stat().st_size):
        raise InputError(f"{file.name} is empty.")
    return size
