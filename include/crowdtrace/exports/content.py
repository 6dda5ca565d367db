"""What an export holds. Once spooled, its rows need no open store, so no slow writer holds the lock."""

import json
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Any, Self

import duckdb
import polars as pl
import pyarrow as pa

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.store.sql import Connection, Parameters, limit_memory, use_low_memory

BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Rows:
    """A table of any size, which can be read again and again, a batch at a time."""

    schema: pa.Schema
    count: int
    batches: Callable[[], Iterator[pa.RecordBatch]]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        table = frame.to_arrow()
        return cls(table.schema, table.num_rows, lambda: iter(table.to_batches(BATCH_ROWS)))

    def mapped(self, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> "Rows":
        """With other columns or values. `change` must keep every row."""
        schema = change(pa.RecordBatch.from_pylist([], self.schema)).schema
        return Rows(schema, self.count, lambda: map(change, self.batches()))

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches())


@dataclass(frozen=True)
class Graph:
    """Two kinds of nested column are for GEXF alone.

    A struct is a node's place in a drawing: `x`, `y` and `size`. A list holds the spells of a node or an
    edge: `start`, `end` and `weight`.
    """

    # `id` and `label`, then the attributes.
    nodes: Rows
    # `source`, `target` and `weight`, then the attributes.
    edges: Rows
    directed: bool
    # Whether the names of the nodes' attributes are ours, and so get capitals in a table, as the edges' do.
    capitalised: bool = True
    # Further tables that belong to it, by name.
    others: Mapping[str, Rows] = field(default_factory=dict)
    # The nodes' attributes that a user's file gave. Even a number among them may identify someone.
    given: frozenset[str] = frozenset()
    # An edge's attributes that are of its source and of its target, and so change places when those do.
    of_each_end: tuple[str, str] | None = None


@dataclass(frozen=True)
class Export:
    # For a file's name.
    name: str
    content: Rows | Graph
    # All that is known of where it came from. `description.py` makes it.
    description: dict[str, Any]
    # The short form that a graph's files carry inside. The same inputs give the same origin, and so the same
    # bytes, which a description with its batches and times would not.
    origin: dict[str, Any] | None = None
    # What the user should be told.
    remarks: tuple[str, ...] = ()

    @property
    def simulated(self) -> bool:
        return bool(self.description["simulated"])

    def provenance(self) -> str:
        return json.dumps(self.origin or self.description, indent=2, default=str)


def spool(home: Home, con: Connection, query: str, parameters: Parameters = None) -> Rows:
    """The rows wait in a nameless file in the home, which goes when nothing refers to them."""
    try:
        use_low_memory(con, home)
        return _drain(home, con, query, parameters)
    except (duckdb.OutOfMemoryException, OSError) as error:
        # Arrow passes on what goes wrong after the first batch as an OSError.
        if "Out of Memory" not in str(error):
            raise
    finally:
        limit_memory(con, home)
        con.execute("RESET threads")
    return _drain(home, con, query, parameters)


def _drain(home: Home, con: Connection, query: str, parameters: Parameters) -> Rows:
    result = con.sql(query, params=parameters)
    for name, uses in Counter(map(str.casefold, result.columns)).items():
        if uses > 1:
            raise InputError(f"Two columns are called {name!r}. Rename one with AS.")
    file, count = TemporaryFile(dir=home.folder("tmp")), 0  # noqa: SIM115

    def batches() -> Iterator[pa.RecordBatch]:
        stored = pa.ipc.open_file(file)
        return map(stored.get_batch, range(stored.num_record_batches))

    weakref.finalize(batches, file.close)
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    # A reader that stays open keeps the store's file locked.
    reader: pa.RecordBatchReader = result.to_arrow_reader(BATCH_ROWS)
    with reader:
        schema = reader.schema
        with pa.ipc.new_file(file, schema, options=options) as writer:
            for batch in reader:
                writer.write_batch(batch)
                count += batch.num_rows
    return Rows(schema, count, batches)
