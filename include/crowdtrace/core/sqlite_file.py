"""A SQLite file of the home that is replaced, and never in silence, when it is damaged, emptied or gone."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, Self

from filelock import FileLock

from crowdtrace.core.damaged import set_aside
from crowdtrace.core.errors import StoreError
from crowdtrace.core.files import flush
from crowdtrace.core.home import Home

log = logging.getLogger(__name__)


class SqliteFile(sqlite3.Connection):
    name: ClassVar[str]
    schema: ClassVar[str]
    # What the user is told when the file has to be replaced.
    after_loss: ClassVar[str]

    def __init__(self, home: Home, **options: Any) -> None:
        self._home, self._file = home, home.path / self.name
        super().__init__(self._file, timeout=60, **options)
        self._inode = self._file.stat().st_ino

    @classmethod
    def open(cls, home: Home, **options: Any) -> Self:
        try:
            return cls._open(home, **options)
        except SetAsideError:
            return cls._open(home, **options)

    def execute(self, statement: str, values: Sequence[object] = (), /) -> sqlite3.Cursor:  # type: ignore[override]
        try:
            return super().execute(statement, values)
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            raise self._set_aside() from error

    def prepare(self) -> None:
        """Called before the tables are made."""

    def record_of_loss(self) -> str:
        """SQL for the transaction that makes the tables of a replacement."""
        return ""

    def check(self) -> None:
        """Read the whole file."""
        if self.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise self._set_aside()

    @classmethod
    def _open(cls, home: Home, **options: Any) -> Self:
        # This marker tells a lost database from a new home's.
        made_before = home.folder("locks") / f"{cls.name}.made"
        # SQLite does not wait for its turn when it switches a new file to WAL.
        with cls._lock(home), ExitStack() as on_failure:
            database = cls(home, **options)
            on_failure.callback(database.close)
            database.prepare()
            is_empty = not database.execute("SELECT 1 FROM sqlite_schema").fetchall()
            if is_empty and made_before.exists():
                database.executescript(f"BEGIN IMMEDIATE; {cls.schema} {database.record_of_loss()} COMMIT")
                log.warning("%s was lost, and is made anew. %s", database._file, cls.after_loss)
            else:
                database.executescript(cls.schema)
            if not made_before.exists():
                made_before.touch()
                flush(made_before.parent)
            on_failure.pop_all()
        return database

    @classmethod
    def _lock(cls, home: Home) -> FileLock:
        return FileLock(home.folder("locks") / cls.name, is_singleton=True)

    def _set_aside(self) -> StoreError:
        with self._lock(self._home):
            # Another process may have replaced it already.
            if self._file.exists() and self._file.stat().st_ino == self._inode:
                (self._home.folder("locks") / f"{self.name}.made").touch()
                files = [
                    self._file.with_name(self.name + ending) for ending in ("", "-wal", "-shm", "-journal")
                ]
                set_aside(self._home, files, f"{self._file} is damaged", "A new one takes its place.")
        return SetAsideError(f"{self._file} was damaged, and is set aside. Run again.")


class SetAsideError(StoreError):
    """The next connection gets a new file."""
