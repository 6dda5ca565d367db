"""Describing a person graph for static/people.js, which draws and animates it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from crowdtrace.features.people.graph.drawing import communities, layout, pairs_to_draw
from crowdtrace.features.people.graph.entries import Entries
from crowdtrace.features.people.graph.weights import PAIR, PersonGraph, Weights
from crowdtrace.features.people.pages.view import View
from crowdtrace.web.toolkit.paging import Row

_MOST_LISTED = 12


@dataclass(frozen=True)
class Scene:
    # `people` have their places. `whole` and each of `windows` is a frame, which refers to them by number.
    drawing: dict[str, Any]
    people: int
    edges: int
    heaviest: list[Row]
    patterns: list[Row]
    communities: dict[int, list[str]]


def compose_scene(graph: PersonGraph, entries: Entries, view: View) -> Scene:
    # Chosen before the filter on edge weight, so that moving its slider moves no node.
    pairs = pairs_to_draw(graph, view.draw)
    places, community = layout(pairs), communities(pairs)
    numbers = {name: number for number, name in enumerate(places)}
    static = graph.static.at_least(view.min_edge)
    windows = _frames(graph.dynamic.at_least(view.min_edge), pairs, numbers, len(graph.windows))
    drawing: Row = {
        "people": [
            {"name": name, "x": x, "y": y, "community": community[name], "chosen": name in view.person}
            for name, (x, y) in places.items()
        ],
        "whole": _frames(static, pairs, numbers, 1)[0],
        "windows": [
            {"first": first.isoformat(), "last": last.isoformat(), **frame}
            for (first, last), frame in zip(graph.windows, windows, strict=True)
        ],
    }
    groups: dict[int, list[str]] = {}
    for number, *_ in drawing["whole"]["nodes"]:
        person = drawing["people"][number]
        groups.setdefault(person["community"], []).append(person["name"])
    patterns = entries.rows.group_by(pl.col("pattern").str.to_lowercase()).len("entries")
    return Scene(
        drawing,
        len(static.nodes),
        len(static.edges),
        _top(static.nodes, "weight", "name"),
        _top(patterns, "entries", "pattern"),
        dict(sorted(groups.items())),
    )


def _top(rows: pl.DataFrame, measure: str, name: str) -> list[Row]:
    top = rows.top_k(_MOST_LISTED, by=[measure, name], reverse=[False, True])
    return top.sort(measure, name, descending=[True, False]).to_dicts()


def _frames(weights: Weights, pairs: pl.DataFrame, numbers: dict[str, int], windows: int) -> list[Row]:
    counts = dict(weights.edges.group_by("window").len().rows())
    frames: list[Row] = [{"count": counts.get(n, 0), "nodes": [], "edges": []} for n in range(windows)]
    drawn = weights.keeping(weights.edges.join(pairs, PAIR, "semi")).heaviest_first()
    measures = (pl.col("weight", "normalised").round(4), "entries")
    for window, name, *values in drawn.nodes.select("window", "name", *measures).rows():
        frames[window]["nodes"].append([numbers[name], *values])
    for window, source, target, *values in drawn.edges.select("window", *PAIR, *measures).rows():
        frames[window]["edges"].append([numbers[source], numbers[target], *values])
    return frames
