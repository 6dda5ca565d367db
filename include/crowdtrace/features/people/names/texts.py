"""Reading the JSON Lines file that the `persons` command labels."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from crowdtrace.core.errors import InputError
from crowdtrace.core.unpacking import unpacked_blocks

_EXPECTED = 'Each line must be a JSON object such as {"text": "Ann Lee spoke."}'


class Text(NamedTuple):
    document: str | int  # Its "doc" as JSON, or else its line number, which it shares with no other.
    text: str


def read_texts(path: Path) -> list[Text]:
    # Not `splitlines`, as JSON may hold U+2028 and its kin unescaped.
    lines = re.split(r"\r\n?|\n", _decode(path))
    return [_parse(path, number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            is_packed = path.suffix.lower() == ".gz"
            data = (
                b"".join(unpacked_blocks(path, gzip.GzipFile(fileobj=file), file))
                if is_packed
                else file.read()
            )
        return data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error


def _parse(path: Path, number: int, line: str) -> Text:
    try:
        row = json.loads(line.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {number}: this is not valid JSON. {_EXPECTED}") from error
    if not isinstance(row, dict) or not isinstance(row.get("text"), str):
        raise InputError(f'{path}, line {number}: "text" is missing, or is not a string. {_EXPECTED}')
    return Text(number if row.get("doc") is None else json.dumps(row["doc"]), row["text"])
