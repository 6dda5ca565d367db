"""Reading a list that a user has saved, in whatever encoding."""

from pathlib import Path

import charset_normalizer

from crowdtrace.core.errors import InputError


def read_text(file: Path, *, called: str = "", holding: str = "it") -> str:
    """`called` and `holding` name the file and its content in the messages."""
    try:
        decoded = charset_normalizer.from_path(file).best()
    except OSError as error:
        name = f"{called} {file}" if called else file
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{file} is not text. Save {holding} as a text or CSV file.")
    return str(decoded)
