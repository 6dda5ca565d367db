"""A connection to the Postgres database that the machines share."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from crowdtrace.core.deployment import LEDGER
from crowdtrace.core.errors import InputError, StoreError

try:
    import psycopg
except ImportError:
    raise InputError(f"{LEDGER} needs the `cluster` extra: pip install 'crowdtrace[cluster]'.") from None

# Each side notices within two minutes that the other's machine has vanished, and its locks are then free.
_CLIENT: dict[str, Any] = {
    "connect_timeout": 20,
    "keepalives_idle": 60,
    "keepalives_interval": 10,
    "keepalives_count": 6,
    "tcp_user_timeout": 120_000,
}
_SESSION = """SET search_path = crowdtrace; SET synchronous_commit = off;
SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6"""


class Postgres:
    """It takes SQLite's numbered parameters, so that one statement serves both."""

    def __init__(self, url: str) -> None:
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # The error quotes the password.
            raise InputError(f"{LEDGER} must look like postgresql://user:password@host/database.") from None
        with _as_store_error():
            self._connection = psycopg.connect(
                url, autocommit=True, cursor_factory=psycopg.RawCursor, **_CLIENT
            )
        self.execute(_SESSION)

    def execute(self, statement: str, values: Sequence[object] = (), /) -> psycopg.Cursor[Any]:
        with _as_store_error():
            return self._connection.execute(statement.replace("?", "$"), values)

    def compact(self) -> None:
        self.execute("VACUUM FULL claims")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Transactions run one at a time, as SQLite's do."""
        with _as_store_error(), self._connection.transaction():
            self.execute("SELECT pg_advisory_xact_lock(?1)", [_key("ledger")])
            yield

    def lock(self, name: str, wait: bool) -> bool:
        """Take a lock that lasts as long as this connection, and say whether it was free."""
        function = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
        return self.execute(f"SELECT {function}(?1)", [_key(name)]).fetchone() != (False,)

    def unlock(self, name: str) -> None:
        self.execute("SELECT pg_advisory_unlock(?1)", [_key(name)])


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"crowdtrace {name}".encode()).digest()[:8], signed=True)


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise StoreError(f"Cannot use the Postgres database of {LEDGER}: {cause}") from None
