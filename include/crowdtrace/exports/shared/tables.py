"""Sharing a table or a query.

A query runs on a database that holds nothing but the shared tables. So no renaming, joining or
concatenating can get anything else out.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import duckdb
import polars as pl
import pyarrow as pa

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export, Rows
from crowdtrace.exports.description import describe
from crowdtrace.exports.scope import tables_named
from crowdtrace.exports.shared.description import shared_description
from crowdtrace.exports.spool import spool
from crowdtrace.exports.tables import Listing
from crowdtrace.privacy.opted_out import unnamed
from crowdtrace.privacy.sharing.names import KNOWN_NAMES
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms, each
from crowdtrace.privacy.sharing.rules import RULES, Rule
from crowdtrace.privacy.sharing.text import Scrubber
from crowdtrace.privacy.visibility import find_withdrawn, replaced_texts, with_reasons, withdrawn_texts
from crowdtrace.store.schema import column_types
from crowdtrace.store.sql import Connection, identifier, scratch

_WITHHELD = "withheld"
_NO_MATCH = (
    "No row matched. A shared query sees pseudonyms, so write account_id = pseudonym('ID') to choose one."
)


@dataclass(frozen=True)
class _Unshared:
    rows: Rows
    rules: Mapping[str, Rule]
    omitted: list[str]


def share_listing(home: Home, con: Connection, listing: Listing, key: Pseudonyms) -> Callable[[], Export]:
    """Returns the rest of the work, which needs no store."""
    find_withdrawn(con)
    parts = [listing] if listing.tables else _read_by(con, listing.query)
    taken = {part.name: _take(home, con, part) for part in parts}
    has_text = any("text" in table.rules.values() for table in taken.values())
    known = [
        spool(home, con, query) for query in (KNOWN_NAMES, withdrawn_texts(), replaced_texts()) if has_text
    ]
    description = describe(con, listing.name, listing.asked, listing.scope(con))

    def finish() -> Export:
        scrubber = Scrubber(key, *map(_frames, known)) if known else None
        changes = Counter[str]()
        shared = {name: _shared(table, key, scrubber, changes) for name, table in taken.items()}
        rows = _select(
            home, shared, f"FROM {identifier(listing.name)}" if listing.tables else listing.query, key
        )
        omitted = {name: table.omitted for name, table in taken.items() if table.omitted}
        remarks = [*listing.remarks, *(f"{what}: {count:,}." for what, count in sorted(changes.items()))]
        if any(omitted.values()):
            columns = sorted({column for columns in omitted.values() for column in columns})
            remarks.append(f"These columns are not shared: {', '.join(columns)}.")
        if has_text:
            remarks.append("Verbatim text can still identify its author.")
        if not rows.count and not listing.tables:
            remarks.append(_NO_MATCH)
        return Export(listing.name, rows, shared_description(description, key), remarks=tuple(remarks))

    return finish


def _read_by(con: Connection, query: str) -> list[Listing]:
    named = sorted(tables_named(con, query) & column_types().keys())
    if private := [name for name in named if name not in RULES]:
        raise InputError(f"{', '.join(private)} cannot be shared. Use the tables that docs/tables.md lists.")
    return [Listing(name, f"FROM {name}", tables=(name,)) for name in named]


def _take(home: Home, con: Connection, listing: Listing) -> _Unshared:
    known = {column: rule for table in listing.tables for column, rule in RULES.get(table, {}).items()}
    columns = [row[0] for row in con.execute(f"DESCRIBE {listing.query}", listing.parameters).fetchall()]
    rules = {column: known[column] for column in columns if known.get(column, "omit") != "omit"}
    if not rules:
        raise InputError(f"{listing.name} cannot be shared.")
    kept = ", ".join(unnamed(column, columns) for column in rules)
    query = f"SELECT {kept} FROM ({listing.query}) t"
    if "post_id" in columns and "text" in rules.values():
        numbered = f"(SELECT *, row_number() OVER () AS listed_as FROM ({listing.query}))"
        query = f"SELECT {kept}, {_WITHHELD} FROM {with_reasons(numbered, set(columns))} t ORDER BY listed_as"
    omitted = [column for column in columns if column not in rules]
    return _Unshared(spool(home, con, query, listing.parameters), rules, omitted)


def _shared(table: _Unshared, key: Pseudonyms, scrubber: Scrubber | None, changes: Counter[str]) -> Rows:
    makers = {"name": key.name, "handle": key.handle, "post": key.post, "link": key.link}

    def share(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        withheld = pl.Series(columns.get(_WITHHELD, pa.nulls(batch.num_rows, pa.string())))
        changes.update(
            {f"Texts withheld, as {why}": n for why, n in withheld.drop_nulls().value_counts().rows()}
        )
        for name, rule in table.rules.items():
            if rule == "text":
                assert scrubber
                texts = pl.Series(columns[name], dtype=pl.String).set(withheld.is_not_null(), None)
                columns[name] = scrubber.scrub(texts, changes).to_arrow()
            elif rule != "keep":
                columns[name] = each(pl.Series(columns[name]), makers[rule]).to_arrow()
        return pa.record_batch(columns)

    return table.rows.mapped(share)


def _select(home: Home, tables: Mapping[str, Rows], query: str, key: Pseudonyms) -> Rows:
    with scratch(home) as con:
        for name, rows in tables.items():
            con.register("arriving", rows.reader())
            con.execute(f"CREATE TABLE {identifier(name)} AS FROM arriving")
            con.unregister("arriving")
        con.create_function("pseudonym", partial(Pseudonyms.name, key), ["VARCHAR"], "VARCHAR")
        con.execute("SET enable_external_access = false")
        try:
            return spool(home, con, query)
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException) as error:
            raise InputError(
                f"A shared query sees only the columns that docs/ethics.md allows. {error}"
            ) from error


def _frames(rows: Rows) -> Iterator[pl.DataFrame]:
    return map(pl.DataFrame, rows.batches())
