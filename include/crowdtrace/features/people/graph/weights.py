"""Static and dynamic graphs from entries, after section 2.3 of the SocGraph paper."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.graph.query import GraphQuery

PAIR = ("source", "target")
_MOST_WINDOWS = 4000
# Sums of floats differ in their last digits with the order of adding, which threads do not keep.
_DIGITS = 9


@dataclass(frozen=True)
class Weights:
    """A graph for each `window`. Rows have a `weight`, a `normalised` weight and a number of `entries`."""

    # By `name`.
    nodes: pl.DataFrame
    # By `source` and `target`.
    edges: pl.DataFrame

    def at_least(self, min_edge: float) -> "Weights":
        """Without the lighter edges, and the nodes that only they held. Weights stay as they were."""
        if not min_edge:
            return self
        return self.keeping(self.edges.filter(pl.col("normalised") >= min_edge))

    def keeping(self, edges: pl.DataFrame) -> "Weights":
        return Weights(self.nodes.join(_ends(edges, "window"), ["window", "name"], "semi"), edges)

    def heaviest_first(self) -> "Weights":
        order = ("window", -pl.col("weight"))
        return Weights(self.nodes.sort(*order, "name"), self.edges.sort(*order, *PAIR))


@dataclass(frozen=True)
class PersonGraph:
    # The whole span, as window 0.
    static: Weights
    dynamic: Weights
    # The first and the last day of each window, from the first with an entry to the last.
    windows: list[tuple[date, date]]

    def in_any_window(self, min_edge: float) -> Weights:
        """The whole span's weights of the edges that are heavy enough in some window."""
        return self.static.keeping(
            self.static.edges.join(self.dynamic.at_least(min_edge).edges, PAIR, "semi")
        )


def build_graph(entries: pl.DataFrame, query: GraphQuery) -> PersonGraph:
    """Before the filter on edge weight, which `Weights.at_least` applies."""
    windows = _windows(entries["day"], query)
    start = windows[0][0] if windows else date.min
    number = (pl.col("day") - start).dt.total_days() // query.days
    return PersonGraph(
        _weigh(entries.with_columns(window=0)), _weigh(entries.with_columns(window=number)), windows
    )


def _weigh(entries: pl.DataFrame) -> Weights:
    # Equation 2: W_N is the sum of w over the entries that hold the node.
    nodes = _summed(_ends(entries, "window", "weight"), pl.col("weight"), "name")
    # Equation 3: W_E is the sum of w_k + w_l. Both have the 1/n of their one sentence (equation 1).
    return Weights(nodes, _summed(entries, 2 * pl.col("weight"), *PAIR))


def _ends(pairs: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return pl.concat(pairs.select(*columns, name=end) for end in PAIR)


def _summed(rows: pl.DataFrame, weight: pl.Expr, *key: str) -> pl.DataFrame:
    sums = rows.group_by("window", *key).agg(weight=weight.sum(), entries=pl.len())
    share = pl.col("weight") / pl.max("weight").over("window")
    return sums.with_columns(pl.col("weight").round(_DIGITS), normalised=share.round(_DIGITS))


def _windows(days: pl.Series, query: GraphQuery) -> list[tuple[date, date]]:
    first, last = days.min(), days.max()
    if not isinstance(first, date) or not isinstance(last, date):
        return []
    start = first.toordinal() - (first - (query.since or first)).days % query.days
    starts = range(start, last.toordinal() + 1, query.days)
    if len(starts) > _MOST_WINDOWS:
        raise InputError(
            f"The entries from {first} to {last} would make {len(starts):,} windows, and the most is "
            f"{_MOST_WINDOWS:,}. Choose longer windows or a shorter time span."
        )
    end = (query.until or date.max).toordinal()
    return [(date.fromordinal(day), date.fromordinal(min(day + query.days, end) - 1)) for day in starts]
