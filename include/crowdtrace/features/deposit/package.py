"""Writing a deposit, as a Frictionless data package in a zip file. See https://specs.frictionlessdata.io."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, cast
from zipfile import ZIP_DEFLATED, ZipFile

from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.exports.content import Rows, spool
from crowdtrace.exports.description import describe
from crowdtrace.exports.sharing import WITHHELD, SharedTables, load_tables, shared_description
from crowdtrace.exports.table_formats import write_csv
from crowdtrace.features.deposit import attributes, collection_settings
from crowdtrace.features.deposit.attributes import Attributes
from crowdtrace.features.deposit.codebook import Deposited, codebook, readme
from crowdtrace.features.deposit.methods import methods_paragraph, simulation_notice
from crowdtrace.features.deposit.options import DepositOptions
from crowdtrace.features.deposit.selection import choose_source, select_rows
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms
from crowdtrace.store.connection import reading
from crowdtrace.store.schema import column_types
from crowdtrace.store.sql import Connection, identifier, scalar, scratch
from crowdtrace.store.tables import Table, public_tables

# Readers guess whatever a package leaves unsaid.
_DIALECT = {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "skipInitialSpace": False}
_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json", "md": "text/markdown"}


@dataclass(frozen=True)
class Written:
    simulated: bool
    remarks: list[str]
    # They quote attributes, and so are no part of the file.
    warnings: list[str]


def write_deposit(
    home: Home, options: DepositOptions, file: IO[bytes], key_file: Path | None = None
) -> Written:
    """The store is open only while rows are copied out of it."""
    key = Pseudonyms.of(home, key_file)
    with reading(home) as con:
        source = choose_source(con, options.source)
        chosen = Attributes.read(con).only(options.attributes)
        selection = select_rows(con, source)
        shared = SharedTables(home, con, selection.parts.values(), key, more_text=bool(chosen.values))
        own = {
            collection_settings.TABLE: collection_settings.read_settings(
                con, selection.parts["batches"].query, key
            )
        }
        asked = {"whole_store": source is None}
        description = shared_description(describe(con, "deposit", asked, selection.scope), key)
    warnings = chosen.warnings()
    if chosen.values:
        assert shared.scrubber
        own[attributes.TABLE], replaced = chosen.shared(key, shared.scrubber)
        warnings += replaced
    tables = [*(public_tables()[name] for name in selection.parts), *own]
    with scratch(home) as con, ZipFile(file, "w", ZIP_DEFLATED) as archive:
        load_tables(con, shared.rows() | {table.name: rows for table, rows in own.items()})
        _add_empty_tables(con, selection.empty)
        notice, methods = simulation_notice(con), methods_paragraph(con, description)
        package, deposited = _Package(archive), []
        for table in tables:
            # The store's order would tell the alphabetical order of the names, or that of a user's list.
            rows = spool(home, con, f"FROM {table.name} ORDER BY ALL")
            omitted, changes = shared.omitted.get(table.name, []), dict(shared.changes.get(table.name, ()))
            deposited.append(Deposited(table, rows.schema, rows.count, _key_of(con, table), omitted, changes))
            package.add_table(deposited[-1], rows)
        made_at = description["exported_at"]
        package.add_text("README.md", readme(notice, made_at.date()))
        package.add_text("METHODS.md", f"# Methods\n\n{methods}\n")
        package.add_text("CODEBOOK.md", codebook(notice, deposited, selection.empty))
        package.add_text("description.json", _json(description))
        package.finish(
            title="A dataset from Crowdtrace" + (" (with simulated data)" if notice else ""),
            description=methods,
            created=made_at.isoformat(timespec="seconds"),
        )
    size = f"It has {counted(len(tables), 'table')}, with {counted(sum(d.rows for d in deposited), 'row')}."
    advice = "It is pseudonymous, and not anonymous. Read it, and add a licence, before you hand it in."
    return Written(bool(notice), [size, *filter(None, [notice]), advice], warnings)


def _add_empty_tables(con: Connection, names: list[str]) -> None:
    """So that the methods paragraph may ask any table."""
    for name in names:
        types = {**column_types()[name], WITHHELD: "VARCHAR"}
        con.execute(
            f"CREATE TABLE {name} ({', '.join(f'{identifier(c)} {kind}' for c, kind in types.items())})"
        )


def _key_of(con: Connection, table: Table) -> tuple[str, ...]:
    """Withholding makes nulls in some keys, and scrubbing makes two values alike."""
    if not table.key or not set(table.key) <= set(con.table(table.name).columns):
        return ()
    names = list(map(identifier, table.key))
    lacking = " OR ".join(f"coalesce({name}::VARCHAR, '') = ''" for name in names)
    repeated = f"SELECT 1 FROM {table.name} GROUP BY {', '.join(names)} HAVING count(*) > 1 OR {lacking}"
    return () if scalar(con, f"SELECT EXISTS ({repeated})") else table.key


class _Package:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._resources: list[dict[str, Any]] = []

    def add_table(self, deposited: Deposited, rows: Rows) -> None:
        self._add(
            f"data/{deposited.table.name}.csv",
            partial(write_csv, rows=rows, mark=False),
            profile="tabular-data-resource",
            description=deposited.description,
            dialect=_DIALECT,
            schema=deposited.table_schema(),
        )

    def add_text(self, path: str, text: str) -> None:
        self._add(path, lambda file: file.write(text.encode()))

    def finish(self, **about: str) -> None:
        described = {"profile": "data-package", "name": "crowdtrace-deposit", **about}
        self._archive.writestr("datapackage.json", _json({**described, "resources": self._resources}))

    def _add(self, path: str, write: Callable[[IO[bytes]], object], **about: object) -> None:
        with self._archive.open(path, "w", force_zip64=True) as member:
            hashing = _Hashing(member)
            write(cast(IO[bytes], hashing))
        name, _, ending = path.rpartition("/")[2].partition(".")
        self._resources.append(
            {
                "name": name.lower(),
                "path": path,
                "format": ending,
                "mediatype": _MEDIA_TYPES[ending],
                "encoding": "utf-8",
                "bytes": self._archive.getinfo(path).file_size,
                "hash": f"sha256:{hashing.digest.hexdigest()}",
                **about,
            }
        )


class _Hashing:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.digest = file, hashlib.sha256()

    def write(self, content: bytes) -> int:
        self.digest.update(content)
        return self._file.write(content)


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)
