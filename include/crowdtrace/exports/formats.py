"""Choosing a format by a file's ending, and writing an export in it with its description."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self
from zipfile import ZIP_DEFLATED, ZipFile

from crowdtrace.core.errors import InputError
from crowdtrace.core.files import follow_users_umask, write_atomically
from crowdtrace.core.home import Home
from crowdtrace.exports.columns import describe_columns
from crowdtrace.exports.content import Export, Graph, Rows
from crowdtrace.exports.csv import write_csv
from crowdtrace.exports.gexf import write_gexf
from crowdtrace.exports.graph_tables import graph_of, tables_of
from crowdtrace.exports.graphml import write_graphml
from crowdtrace.exports.json_lines import write_json_lines
from crowdtrace.exports.parquet import write_parquet
from crowdtrace.exports.remarks import remarks_on
from crowdtrace.exports.xlsx import write_xlsx

_ENDING = re.compile(r"(?i)(nodes|pages|dynamic)?\.(csv|jsonl|parquet|xlsx|gexf|graphml)(\.zip)?\Z")
_DESCRIPTION = ".description.json"


@dataclass(frozen=True)
class Form:
    format: str
    # What the name has before its ending: "nodes" or "pages" for that table of a graph, or "dynamic".
    part: str | None = None
    # The file and its description in one archive.
    zipped: bool = False

    @classmethod
    def of(cls, file_name: str) -> Self:
        if not (found := _ENDING.search(file_name)):
            raise InputError(f"{file_name} must end in .csv, .jsonl, .parquet, .xlsx, .gexf or .graphml.")
        return cls(found[2].lower(), found[1] and found[1].lower(), bool(found[3]))

    @property
    def dynamic(self) -> bool:
        return (self.part, self.format) == ("dynamic", "gexf")


def check_destination(file: Path) -> Form:
    """Before any slow work."""
    form = Form.of(file.name)
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent}.")
    return form


def save(home: Home, export: Export, file: Path) -> list[str]:
    """Write the file and its description, or on a failure neither. Returns what the user should be told."""
    zipped = check_destination(file).zipped
    with write_atomically(file) as draft:
        with draft.open("wb") as out:
            description = write(home, export, out, file.name)
        follow_users_umask(draft)
        if not zipped:
            with write_atomically(file.with_name(file.name + _DESCRIPTION)) as note:
                note.write_text(_json(description), encoding="utf-8")
                follow_users_umask(note)
    return [*description["remarks"]]


def write(home: Home, export: Export, file: IO[bytes], file_name: str) -> dict[str, Any]:
    """Write what a file of this name holds, and return its description."""
    form = Form.of(file_name)
    if not form.zipped:
        return _write_bare(home, export, file, form)
    inner = file_name[: -len(".zip")]
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(inner, "w", force_zip64=True) as member:
            description = _write_bare(home, export, member, form)
        archive.writestr(inner + _DESCRIPTION, _json(description))
    return description


def _write_bare(home: Home, export: Export, file: IO[bytes], form: Form) -> dict[str, Any]:
    content = export.content
    if form.format in ("gexf", "graphml"):
        graph = content if isinstance(content, Graph) else graph_of(home, content)
        description = _described(export, form, {"nodes": graph.nodes, "edges": graph.edges})
        origin = json.dumps(export.origin or description, default=str)
        (write_gexf if form.format == "gexf" else write_graphml)(file, graph, origin)
        return description
    tables = _chosen(content, form)
    description, rows = _described(export, form, tables), next(iter(tables.values()))
    if form.format == "xlsx":
        write_xlsx(file, {name.title(): rows for name, rows in tables.items()}, _json(description))
    elif form.format == "parquet":
        write_parquet(file, rows, _json(description))
    elif form.format == "jsonl":
        write_json_lines(file, rows)
    else:
        write_csv(file, rows, export.origin)
    return description


def _chosen(content: Rows | Graph, form: Form) -> dict[str, Rows]:
    if isinstance(content, Rows):
        return {"rows": content}
    tables = tables_of(content)
    if form.part in tables:
        return {form.part: tables[form.part]}
    return {name: tables[name] for name in (("edges", "nodes") if form.format == "xlsx" else ("edges",))}


def _described(export: Export, form: Form, tables: dict[str, Rows]) -> dict[str, Any]:
    remarks = list(remarks_on(export, tables, form.format))
    return {
        "remarks": remarks,
        **export.description,
        "format": form.format,
        "tables": describe_columns(tables),
    }


def _json(description: dict[str, Any]) -> str:
    return json.dumps(description, indent=2, ensure_ascii=False, default=str)
