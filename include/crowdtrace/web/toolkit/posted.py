"""Reading a posted form within a limit.

FastAPI's own `Form` and `File` take in a whole body, of any size, before the visitor is admitted.
"""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

MOST_FILES = 100
# What a form may have beside its files.
_FIELD_BYTES = 2 * 2**20


def posted(most_file_bytes: int = 0) -> Any:
    """A dependency that gives the form. Its files may have so many bytes together."""
    most = most_file_bytes + _FIELD_BYTES
    limit = f"{(most_file_bytes or most) // 2**20:,} MB"
    too_large = f"That is more than the {limit} that this form takes, so nothing was changed."

    async def read(request: Request) -> AsyncIterator[FormData]:
        received = 0

        async def receive() -> Message:
            nonlocal received
            message = await request.receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise HTTPException(413, too_large)
            return message

        if int(request.headers.get("content-length", 0)) > most:
            raise HTTPException(413, too_large)
        limited = Request(request.scope, receive)
        async with limited.form(max_files=MOST_FILES + 1, max_part_size=_FIELD_BYTES) as form:
            if sum(file.size or 0 for name in form for file in files_in(form, name)) > most_file_bytes:
                raise HTTPException(413, too_large if most_file_bytes else "This form takes no files.")
            yield form

    return Depends(read)


def posted_as(model: type[BaseModel]) -> Any:
    """A dependency that gives a form without files as this model."""

    def validate(form: Annotated[FormData, posted()]) -> BaseModel:
        try:
            return model.model_validate(dict(form))
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error

    return Depends(validate)


def text_in(form: FormData, name: str) -> str:
    """Without empty lines, and without spaces around any line."""
    value = form.get(name)
    lines = value.splitlines() if isinstance(value, str) else []
    return "\n".join(filter(None, map(str.strip, lines)))


def files_in(form: FormData, name: str) -> list[UploadFile]:
    """A file field that was left empty is sent as a file without a name."""
    return [file for file in form.getlist(name) if isinstance(file, UploadFile) and file.filename]
