"""Reading any table as text. The format follows the file's ending."""

from collections.abc import Sequence
from pathlib import Path

from crowdtrace._errors import InputError
from crowdtrace.imports._delimited import read_delimited
from crowdtrace.imports._json_lines import read_json_lines
from crowdtrace.imports._parquet import read_parquet
from crowdtrace.imports._table import Reading, TextTable
from crowdtrace.imports._unpack import format_of, unpacked
from crowdtrace.imports._workbook import read_workbook
from crowdtrace.imports._xml_rows import read_xml_rows

_READERS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
}
_ARCHIVES = (".zip", ".gz", ".7z", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".rar")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".xml")


def is_delimited(file: Path) -> bool:
    return format_of(file) not in (*_READERS, *_ARCHIVES, *_OTHER_FORMATS)


def read_table(reading: Reading, temporary: Path, xml_attributes: Sequence[str] = ()) -> TextTable:
    """XML has no header, so it is read only for an importer that names the attributes it wants."""
    file, kind = reading.file, format_of(reading.file)
    if kind in _ARCHIVES:
        raise InputError(f"{file} is an archive. Unpack it, and import what it holds.")
    with unpacked(file, temporary) as plain:
        if kind == ".xml" and xml_attributes:
            return read_xml_rows(reading, plain, xml_attributes)
        if kind in _OTHER_FORMATS:
            raise InputError(f"{file}: save it as CSV, TSV, XLSX, JSON Lines or Parquet, and import that.")
        return _READERS.get(kind, read_delimited)(reading, plain)
