"""What a page's export form sends, and the file that answers it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Annotated, Any, get_args
from urllib.parse import quote

from fastapi import Depends, HTTPException, Response
from fastapi.responses import StreamingResponse

from crowdtrace.core.errors import InputError
from crowdtrace.exports.formats import FileType, write
from crowdtrace.exports.sharing import Audience, Contents
from crowdtrace.exports.tables import Choose
from crowdtrace.web.toolkit.context import CurrentHome

_MEDIA_TYPES = {
    "csv": "text/csv",
    "gexf": "application/xml",
    "graphml": "application/xml",
    "html": "text/html",
    "json": "application/json",
    "png": "image/png",
    "svg": "image/svg+xml",
}
_CHUNK_BYTES = 2**20
# What a graph's pages call its origin, on its own.
PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class Download:
    audience: Audience
    # How the file's name ends, such as xlsx, csv.zip or nodes.csv.
    ending: str

    def of(self, choose: Choose) -> Response:
        """The whole file is written first, so a failure is a message and never a file that is cut short."""
        export = self.audience.read(choose)
        marks = {
            "simulated": export.simulated,
            self.audience.contents: self.audience.contents != "everything",
        }
        stem = "-".join([export.name, *(mark for mark, applies in marks.items() if applies)])
        file_name = f"{stem.replace('/', '-')}.{self.ending}"
        if self.ending == PROVENANCE:
            return attachment(file_name, export.provenance().encode())
        file = TemporaryFile(dir=self.audience.home.folder("tmp"))  # noqa: SIM115
        # A form cannot know beforehand what Excel will not hold.
        write(self.audience.home, export, file, file_name, continued=True)
        return file_attachment(file_name, file)


def _download(home: CurrentHome, format: str = "csv", contents: Contents = "everything") -> Download:  # noqa: A002
    if format != PROVENANCE:
        try:
            FileType.of(
                f"a.{format}" if re.fullmatch(r"((edges|nodes|pages|dynamic)\.)?\w+(\.zip)?", format) else ""
            )
        except InputError:
            raise HTTPException(400, "format: give csv, jsonl, parquet, xlsx, gexf or graphml") from None
    return Download(Audience(home, contents), format)


AskedDownload = Annotated[Download, Depends(_download)]


def asked_table(tables: Any) -> Any:
    """The dependency for one of a Literal's tables. FastAPI takes no parameter beside a model of filters."""

    def given(table: tables | None = None) -> Any:
        return table or get_args(tables)[0]

    return Depends(given)


def attachment(name: str, content: bytes) -> Response:
    return Response(content, headers=_headers(name), media_type=_media_type(name))


def file_attachment(name: str, file: IO[bytes]) -> Response:
    """The file is closed once it is sent."""
    headers = {"Content-Length": str(file.seek(0, 2)), **_headers(name)}
    return StreamingResponse(_chunks(file), headers=headers, media_type=_media_type(name))


def _headers(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}


def _media_type(name: str) -> str:
    return _MEDIA_TYPES.get(name.rpartition(".")[2], "application/octet-stream")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")
