"""Every column has one declaration, and the declarations are complete in themselves."""

import pytest

from crowdtrace.core.features import offered
from crowdtrace.store.schema import migrate
from crowdtrace.store.sql import connect
from crowdtrace.store.tables import Erase, Retain, Share, declared_tables

_COLUMNS = """SELECT schema_name, table_name, column_name,
    schema_name = 'main' OR table_oid IN (SELECT table_oid FROM duckdb_tables())
FROM duckdb_columns() WHERE NOT internal"""


def test_the_store_and_the_declarations_have_the_same_columns():
    with connect() as con:
        migrate(con)
        stored = con.execute(_COLUMNS).fetchall()
    tables = declared_tables()
    # An internal view needs no declaration, but one that it has must be right.
    expected = [
        (schema, table, column) for schema, table, column, needed in stored if needed or table in tables
    ]
    declared = [
        (table.schema, name, column.name) for name, table in tables.items() for column in table.columns
    ]
    assert sorted(declared) == sorted(expected)


def test_no_table_is_declared_twice():
    names = [table.name for table in offered("TABLES")]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("table", declared_tables().values(), ids=lambda table: table.name)
def test_a_declaration_is_consistent(table):
    names = {column.name for column in table.columns}
    assert table.description
    assert bool(table.key) == bool(table.newest)
    assert {*table.key, *table.optional_key, *(table.cut or ()), table.actor} - {None} <= names
    for column in table.columns:
        assert column.description
        assert column.erase != Erase.UNDECLARED
        assert (column.id_column in names) == (column.erase == Erase.HANDLE)
        # Or a plain export would have the words of someone who has opted out.
        assert column.is_content or column.share != Share.TEXT or "post_id" not in names
    if table.newest:
        assert bool(table.expiry) == any(column.retain != Retain.KEEP for column in table.columns)
