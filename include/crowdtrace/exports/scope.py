"""The part of the store that an export is about, which its quality results and gaps are limited to."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from crowdtrace.store.schema import column_types
from crowdtrace.store.sql import Connection, literal, scalar
from crowdtrace.store.tables import declared_tables


@dataclass(frozen=True)
class Scope:
    # The tables that were read. `tables_behind` finds those of a view or a query.
    tables: frozenset[str]
    # The value that a column has, in every table that has the column.
    values: Mapping[str, str] = field(default_factory=dict)
    # SQL for the `platform` and `account_id` of the accounts, if not of all.
    accounts: str | None = None

    def tables_with(self, column: str) -> list[str]:
        return sorted(table for table in self.tables if column in column_types()[table])

    def rows(self, table: str) -> str:
        """SQL for a table's or a view's rows within the scope."""
        columns = column_types()[table]
        tests = [f"{name} = {literal(value)}" for name, value in self.values.items() if name in columns]
        if self.accounts and "account_id" in columns:
            tests.append(f"(platform, account_id) IN (SELECT (platform, account_id) FROM ({self.accounts}))")
        return f"(FROM {declared_tables()[table].full_name} WHERE {' AND '.join(tests) or 'true'})"


def tables_named(con: Connection, query: str) -> set[str]:
    """The names that a query has in the place of a table."""
    tree = scalar(con, "SELECT json_serialize_sql(?::VARCHAR)", [query])
    # These take the name of a table as text, so they could read any.
    if re.search(r'(?i)"function_name":"query(_table)?"', tree):
        return set(column_types())
    return {name.lower() for name in re.findall(r'"table_name":"(\w+)"', tree)}


def qualified_tables(con: Connection, query: str) -> set[str]:
    """The tables that a query names with a database, or with a schema other than `main`."""
    tree = scalar(con, "SELECT json_serialize_sql(?::VARCHAR)", [query]).lower()
    named = re.findall(r'"schema_name":"([^"]*)","table_name":"(\w+)".*?"catalog_name":"([^"]*)"', tree)
    return {table for schema, table, database in named if database or schema not in ("", "main")}


def tables_behind(con: Connection, queries: Iterable[str]) -> frozenset[str]:
    """The store's tables that these queries read, directly or through views."""
    views = dict(con.execute("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal").fetchall())
    found: set[str] = set()
    waiting = list(queries)
    while waiting:
        for name in tables_named(con, waiting.pop()) - found:
            found.add(name)
            if name in views:
                waiting.append(views[name].partition(" AS ")[2])
    tables = declared_tables()
    return frozenset(tables[name].derived_from or name for name in found - views.keys() if name in tables)
