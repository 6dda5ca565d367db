"""Exporting through the command, and reading the files back with other people's readers."""

import csv
import json
from zipfile import ZipFile, is_zipfile

import duckdb
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from openpyxl import load_workbook

from crowdtrace.cli.main import crowdtrace
from crowdtrace.core.errors import CrowdtraceError

TABLE_FORMATS = ("csv", "jsonl", "parquet", "xlsx")


def command(home, *arguments):
    """What the command says."""
    given = ["--home", *map(str, (home.path, *arguments))]
    done = CliRunner().invoke(crowdtrace, given, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def export(home, what, file, *options):
    command(home, "export", what, "--to", file, *options)
    return file


def refusal(home, what, file, *options):
    with pytest.raises((CrowdtraceError, duckdb.Error)) as refused:
        export(home, what, file, *options)
    assert list(file.parent.glob(f"*{file.name}*")) == []
    return str(refused.value)


def description(file):
    return json.loads(file.with_name(f"{file.name}.description.json").read_text(encoding="utf-8"))


def read(file):
    if file.suffix == ".parquet":
        return pq.read_table(file).to_pylist()
    if file.suffix == ".xlsx":
        header, *rows = load_workbook(file).worksheets[0].values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines) if file.suffix == ".csv" else map(json.loads, lines))


def all_text(file):
    """Of the file, what is packed in it, and its description."""
    parts = [file.read_bytes(), json.dumps(description(file), ensure_ascii=False).encode()]
    if file.suffix == ".parquet":
        parts.append(repr((read(file), pq.read_metadata(file).metadata)).encode())
    elif is_zipfile(file):
        with ZipFile(file) as archive:
            parts += map(archive.read, archive.namelist())
    return b"\n".join(parts).decode(errors="replace")
