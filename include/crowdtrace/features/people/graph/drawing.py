"""What to draw of a graph and where. One layout serves every window, so that nodes keep their places."""

import math
from collections.abc import Iterable
from typing import Any

import networkx as nx
import polars as pl

from crowdtrace.features.people.graph.weights import PAIR, PersonGraph

Point = tuple[float, float]


def pairs_to_draw(graph: PersonGraph, most: int) -> pl.DataFrame:
    """The heaviest edges of the whole span and of each window, in turns. A brief link may matter most."""
    edges, dynamic = graph.static.edges, graph.dynamic.edges
    if len(edges) > most:
        whole = edges.with_columns(window=pl.lit(-1, pl.Int64))
        turns = pl.concat([_turns(whole, 1, most), _turns(dynamic, dynamic["window"].n_unique(), most)])
        # Of equal edges, those of heavier people come first, which keeps the picture connected.
        for end in PAIR:
            turns = turns.join(
                graph.static.nodes.select(pl.col("name").alias(end), **{f"{end}_weight": "weight"}), end
            )
        order = (-pl.col("weight"), -pl.col("source_weight") - pl.col("target_weight"), *PAIR)
        turn = pl.int_range(pl.len()).over("window") * pl.col("step")
        queue = (
            turns.sort(*order).sort(turn, maintain_order=True).unique(PAIR, keep="first", maintain_order=True)
        )
        edges = edges.join(queue.head(most), PAIR, "semi")
    return edges.sort(*PAIR)


def _turns(edges: pl.DataFrame, step: int, most: int) -> pl.DataFrame:
    """Leave out the edges that are too light to be chosen, before the costly sort by name."""
    place = pl.col("weight").rank("min", descending=True).over("window") - 1
    return edges.filter(place * step < most).with_columns(step=step)


def communities(edges: pl.DataFrame) -> dict[str, int]:
    """Louvain communities (Blondel et al. 2008), numbered from 1, the heaviest first."""
    names, network = _network(edges.sort(*PAIR).select(*PAIR, "weight").rows())
    groups = nx.community.louvain_communities(network, seed=0) if names else []
    strength = dict(network.degree(weight="weight"))
    groups.sort(key=lambda group: (-round(sum(strength[node] for node in group), 6), min(group)))
    return {names[node]: number for number, group in enumerate(groups, 1) for node in group}


def layout(edges: pl.DataFrame) -> dict[str, Point]:
    """Places from 0 to 1, by Fruchterman and Reingold's forces. The same edges give the same places."""
    pulls = edges.sort(*PAIR).select(*PAIR, 0.4 + 0.4 * pl.col("normalised"))
    names, network = _network(pulls.rows())
    if not names:
        return {}
    # Without this, the many edges of two busy people would pull them on top of each other.
    for source, target, data in network.edges(data=True):
        data["weight"] /= min(network.degree[source], network.degree[target])
    # A weak pull to an unseen centre keeps unconnected groups from pushing each other out of sight.
    centre = len(names)
    network.add_weighted_edges_from((centre, node, 0.12) for node in range(centre))
    places = nx.spring_layout(network, k=1.6 / math.sqrt(centre), iterations=50, seed=0)
    across, down = (_stretched([float(places[node][axis]) for node in range(centre)]) for axis in (0, 1))
    return dict(zip(names, zip(across, down, strict=True), strict=True))


def _stretched(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    return [round((value - low) / (high - low or 1), 4) for value in values]


def _network(edges: Iterable[tuple[Any, ...]]) -> tuple[list[str], nx.Graph]:
    """Nodes are numbers, since a set of names has another order in each process."""
    numbers: dict[str, int] = {}
    network = nx.Graph()
    for *pair, weight in edges:
        source, target = (numbers.setdefault(name, len(numbers)) for name in pair)
        network.add_edge(source, target, weight=weight)
    return list(numbers), network
