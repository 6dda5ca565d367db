"""Making Airflow's backfills work on SQLite. Its processes load this for `sql_alchemy_connect_args`.

Airflow creates each run of a backfill in a savepoint that reads and then writes. SQLite fails such a
transaction at once, without waiting, if the scheduler has written in between. Taking the write lock first
makes it wait its turn instead.
"""

from sqlite3 import Connection, Cursor
from typing import Any, Self


class _Cursor(Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        if sql.startswith("SAVEPOINT") and not self.connection.in_transaction:
            super().execute("BEGIN IMMEDIATE")
        return super().execute(sql, parameters)


class _Connection(Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


# Creating a long backfill holds the lock for many seconds.
WAIT_SECONDS = 120
CONNECT_ARGS = {"factory": _Connection, "timeout": WAIT_SECONDS}
ASYNC_CONNECT_ARGS = {"timeout": WAIT_SECONDS}
