"""Refusing a user's query that could write. A read-only connection guards the store, but no other file."""

import json
import re
from typing import Any

import duckdb

from crowdtrace.core.errors import InputError
from crowdtrace.store.sql import Connection, scalar

_RULE = "A query is read-only, and is one SELECT, DESCRIBE, SHOW or SUMMARIZE."
_EXPLAIN = re.compile(
    r"""(?:\s|--[^\r\n]*[\r\n])* EXPLAIN \b
    (?: \s+ ANALY[SZ]E \b | \s* \( \s* (?:ANALY[SZ]E|FORMAT) \b (?:[\w\s,]|'\w+')* \) )?""",
    re.IGNORECASE | re.VERBOSE,
)
# DuckDB also takes COPY, INSERT and the like in a WITH clause, and still calls the statement a SELECT.
_READING_NODES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")
# Listed, since others write files or change settings, as enable_logging() does, and DuckDB adds more.
_READING_FUNCTIONS = re.compile(
    r"""(read|parquet|duckdb|pragma)_\w+ | json_(each|tree) | histogram(_values)? | repeat(_row)?
    | range | generate_series | unnest | glob | sniff_csv | summary | query_table
    | pg_timezone_names | icu_calendar_names | test_(all|vector)_types""",
    re.VERBOSE,
)


def require_select(con: Connection, query: str) -> None:
    statements = con.extract_statements(query)
    if len(statements) != 1:
        raise InputError(_RULE)
    # EXPLAIN ANALYZE runs its statement.
    if statements[0].type == duckdb.StatementType.EXPLAIN and (prefix := _EXPLAIN.match(query)):
        query = query[prefix.end() :]
    nodes: list[dict[str, Any]] = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        nodes.append(node)
        return node

    try:
        tree = json.loads(scalar(con, "SELECT json_serialize_sql(?::VARCHAR)", [query]), object_hook=note)
    except RecursionError:
        raise InputError("The query is nested too deeply to be checked as read-only.") from None
    if tree["error"]:
        raise InputError(_RULE)
    for node in reversed(nodes):
        kind = node.get("type")
        if kind == "TABLE_FUNCTION":
            _require_reading(con, node["function"])
        elif isinstance(kind, str) and kind.endswith("_NODE") and kind not in _READING_NODES:
            raise InputError(_RULE)


def _require_reading(con: Connection, call: dict[str, Any]) -> None:
    name = call.get("function_name", "").lower()
    if name == "query":
        match call.get("arguments"):
            case [{"expression": {"literal": {"kind": "STRING", "text": str(inner)}}}]:
                require_select(con, inner)
            case _:
                raise InputError("A query is read-only, so query() takes only a plain string.")
    elif not _READING_FUNCTIONS.fullmatch(name) and not _is_users_macro(con, name):
        raise InputError(f"A query is read-only, and {name}() is no table function that only reads.")


def _is_users_macro(con: Connection, name: str) -> bool:
    query = "SELECT bool_and(NOT internal) FROM duckdb_functions() WHERE lower(function_name) = ?"
    return bool(scalar(con, query, [name]))
