"""Telling whether a batch's Parquet files are as they were written. DuckDB writes no checksums in them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from zlib import crc32

import duckdb

from crowdtrace.store.sql import connect, read_parquet


def checksum(file: Path) -> int:
    value = 0
    with file.open("rb") as content:
        while block := content.read(2**20):
            value = crc32(block, value)
    return value


def checksums_in(folder: Path) -> dict[str, int]:
    return {file.name: checksum(file) for file in sorted(folder.glob("*.parquet"))}


def find_damaged_file(
    folder: Path, checksums: Mapping[str, int], expected: Iterable[str] = ()
) -> Path | None:
    """A file that is missing or has changed. One without a checksum counts as sound if it can be read."""
    for name in sorted({*checksums, *expected, *(file.name for file in folder.glob("*.parquet"))}):
        file = folder / name
        try:
            if not (checksum(file) == checksums[name] if name in checksums else _is_readable(file)):
                return file
        except FileNotFoundError:
            return file
    return None


def _is_readable(file: Path) -> bool:
    # A fault of this machine, such as too many open files, must raise here and not pass for damage.
    with file.open("rb"), connect() as con:
        try:
            con.execute(f"SELECT max(hash(COLUMNS(*))) FROM {read_parquet(file)}").fetchall()
        except (duckdb.OutOfMemoryException, duckdb.InterruptException):
            raise
        except (duckdb.Error, UnicodeDecodeError):
            return False
    return True
