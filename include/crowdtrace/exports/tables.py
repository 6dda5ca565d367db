"""A table, a part of one that a page shows, or the result of a user's query."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.exports.content import Export
from crowdtrace.exports.description import describe
from crowdtrace.exports.scope import Scope, qualified_tables, tables_behind, tables_named
from crowdtrace.exports.spool import spool
from crowdtrace.privacy.opted_out import (
    WITH_PERSONAL_DATA,
    count_opted_out,
    remark_on_opted_out,
    without_opted_out,
)
from crowdtrace.store.read_only import require_select
from crowdtrace.store.sql import Connection, Parameters, identifier


@dataclass(frozen=True)
class Listing:
    """Rows that are yet to be read."""

    name: str
    query: str
    parameters: Parameters = None
    # The tables whose columns it has, under their own names. A user's query has none.
    tables: tuple[str, ...] = ()
    # What the user asked for, for the description.
    asked: Mapping[str, object] = field(default_factory=dict)
    # SQL for the `platform` and `account_id` of the accounts that it is about, if not all.
    accounts: str | None = None
    remarks: tuple[str, ...] = ()
    origin: dict[str, Any] | None = None

    def scope(self, con: Connection) -> Scope:
        read = [f"FROM {table}" for table in self.tables] or [self.query]
        return Scope(tables_behind(con, read), accounts=self.accounts)


def table_listing(con: Connection, name: str) -> Listing:
    listed = "SELECT DISTINCT table_name FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal"
    tables = [table for (table,) in con.execute(listed).fetchall()]
    table = name.strip('"').lower().removeprefix("main.")
    if table not in tables:
        close = "".join(f" Did you mean {meant}?" for meant in get_close_matches(table, tables, 1))
        raise InputError(
            f"There is no table {name!r}.{close} Give a table, a query in quotes, people:COLLECTION, "
            "links:GRAPH or network:ACCOUNT. `crowdtrace sql 'SHOW TABLES'` lists the tables."
        )
    return Listing(table, f"FROM {identifier(table)}", tables=(table,), asked={"table": table})


def query_listing(con: Connection, query: str) -> Listing:
    require_select(con, query)
    return Listing("query", query, asked={"query": query})


def read_listing(home: Home, con: Connection, listing: Listing) -> Export:
    remarks = listing.remarks
    personal = tables_named(con, listing.query) & WITH_PERSONAL_DATA
    if opted_out := count_opted_out(con):
        if personal & qualified_tables(con, listing.query):
            raise InputError(
                "Someone in the store has opted out, and this query would get past the withholding of their "
                "text. Use the tables that docs/tables.md lists, with no database or schema before the name."
            )
        remarks += (remark_on_opted_out(opted_out),) if personal else ()
    with without_opted_out(con) if opted_out else nullcontext():
        rows = spool(home, con, listing.query, listing.parameters)
    description = describe(con, listing.name, listing.asked, listing.scope(con), rows)
    return Export(listing.name, rows, description, listing.origin, remarks)
