"""A link graph as a sparse matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

Scores = NDArray[np.float64]
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class LinkMatrix:
    # In order, so that no result depends on the order of a table's rows.
    names: pl.Series
    # A row for each source and a column for each target. An undirected link is there in both directions.
    weights: sparse.csr_array
    directed: bool = True

    @classmethod
    def of(cls, nodes: pl.Series, links: pl.DataFrame, directed: bool = True, weighted: bool = False) -> Self:
        """`links` has a `source`, a `target` and a `weight`, once for each pair of different nodes.

        `nodes` need only have those with no links.
        """
        names, numbers = _number(pl.concat([links["source"], links["target"], nodes], rechunk=True))
        values = links["weight"].to_numpy() if weighted else np.ones(len(links))
        places = tuple(numbers.to_numpy()[: 2 * len(links)].reshape(2, -1))
        weights = sparse.csr_array((values, places), shape=(len(names), len(names)))
        return cls(names, weights if directed else weights + weights.T, directed)

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def out_degree(self) -> Numbers:
        return np.asarray(np.diff(self.weights.indptr), np.int64)

    @cached_property
    def in_degree(self) -> Numbers:
        return np.bincount(self.weights.indices, minlength=self.size)

    @property
    def degree(self) -> Numbers:
        return self.in_degree + self.out_degree if self.directed else self.out_degree

    @property
    def undirected(self) -> sparse.csr_array:
        """Two nodes that link to each other are tied twice as strongly."""
        return self.weights + self.weights.T if self.directed else self.weights


def _number(texts: pl.Series, seed: int = 0) -> tuple[pl.Series, pl.Series]:
    """The distinct texts in order, and each text's place among them. Hashes match far faster than texts."""
    hashes = texts.hash(seed)
    names = texts.gather(hashes.arg_unique()).sort()
    places = pl.DataFrame({"hash": names.hash(seed), "place": np.arange(len(names), dtype=np.int32)})
    numbers = hashes.to_frame("hash").join(places, "hash", "left", maintain_order="left")["place"]
    if names.gather(numbers).equals(texts):
        return names, numbers
    # Two texts have one hash.
    return _number(texts, seed + 1)
