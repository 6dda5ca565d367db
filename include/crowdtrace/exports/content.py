"""What an export holds. Nothing here needs the store to be open."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl
import pyarrow as pa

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


@dataclass(frozen=True)
class Export:
    # For a file's name.
    name: str
    content: Rows | Graph
    # All that is known of where it came from. `_description.py` makes it.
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
