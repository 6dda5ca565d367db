"""The People page's parameters, and its pictures: the graph for static/people.js, and the charts."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal, Self, TypeVar

import polars as pl
from fastapi import Request
from pydantic import Field, PositiveInt, model_validator

from crowdtrace.features.people.graph.corpus import Corpus, complete, recognise
from crowdtrace.features.people.graph.drawing import communities, layout, pairs_to_draw
from crowdtrace.features.people.graph.entries import Entries, Profile
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.people.graph.weights import PAIR, PersonGraph, Weights
from crowdtrace.web.toolkit.charts import COUNT_AXIS, MOST_SERIES, Chart, chart, label, trace
from crowdtrace.web.toolkit.context import Parameters
from crowdtrace.web.toolkit.paging import Row
from crowdtrace.web.toolkit.render import link


class View(Parameters, GraphQuery):
    """An address holds the whole view, so that a link restores it."""

    collection: str | None = None
    draw: int = Field(100, ge=1, le=500)
    # people.js keeps the rest up to date in the address.
    colour: Literal["weight", "community"] = "weight"
    speed: float = Field(1, ge=0.1, le=60)
    # The first day of the window that is shown. None for the static graph.
    window: date | None = None
    edge: list[str] = Field([], max_length=2)


class EdgeView(View):
    page: PositiveInt = 1

    @model_validator(mode="after")
    def _check_edge(self) -> Self:
        if len(set(self.edge)) != 2:
            raise ValueError("give `edge` twice, with the names of two people")
        return self

    def within_window(self) -> Self:
        if self.window is None:
            return self
        end = self.window + min(timedelta(self.days), (self.until or date.max) - self.window)
        return self.model_copy(update={"since": self.window, "until": end})


class Typed(View):
    typed: str = Field("", max_length=200)


AnyView = TypeVar("AnyView", bound=View)


def address(request: Request, view: View, path: str, /, **changes: object) -> str:
    """A route with this view's query. The window and the open edge belong to the graph that is shown now."""
    kept = view.model_dump(exclude_defaults=True, exclude={"window", "edge", "page"})
    return link(request, path, **{**kept, **changes})


def with_aliases(corpus: Corpus, view: AnyView) -> AnyView:
    persons = dict.fromkeys(corpus.lists.person_for(name) or name for name in view.person)
    return view.model_copy(update={"collection": corpus.name, "person": list(persons)})


def look_up_absent(corpus: Corpus, view: View, entries: Entries) -> tuple[list[str], dict[str, list[str]]]:
    """The persons that were meant, and suggestions for each name that the collection does not have."""
    meant, unknown = [], {}
    for name in view.person:
        present = (entries.rows["source"] == name).any() or (entries.rows["target"] == name).any()
        found = [name] if present else recognise(corpus, name)
        meant += found or [name]
        if not found:
            unknown[name] = complete(corpus, name, 6) or complete(corpus, name.split()[-1][:4], 6)
    return list(dict.fromkeys(meant)), unknown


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


_WINDOW_AXIS = {"type": "date", "showgrid": False, "title": {"text": "First day of the window (UTC)"}}
_HEAVIEST_SHOWN = 4


def temporal_charts(graph: PersonGraph, persons: list[str]) -> dict[str, Chart | None]:
    """The raw co-mentions and the weight of the chosen persons in each window, or of the heaviest ones."""
    heaviest = persons or graph.static.heaviest_first().nodes["name"].head(_HEAVIEST_SHOWN).to_list()
    shown = heaviest[:MOST_SERIES]
    nodes = graph.dynamic.nodes.filter(pl.col("name").is_in(shown))
    style = {"mode": "lines+markers" if len(graph.windows) < 40 else "lines", "marker": {"size": 5}}
    charts = {}
    for measure, axis in (
        ("entries", COUNT_AXIS),
        ("weight", {"rangemode": "tozero", "hoverformat": ",.2f"}),
    ):
        values = {(name, window): value for name, window, value in nodes["name", "window", measure].rows()}
        lines = [
            trace(
                "scatter",
                label(name),
                [(first, values.get((name, window), 0)) for window, (first, _) in enumerate(graph.windows)],
                **style,
            )
            for name in shown
        ]
        charts[measure] = chart(lines, _WINDOW_AXIS, axis, hovermode="x unified")
    return charts


def profile_charts(profile: Profile) -> dict[str, Chart | None]:
    weights = trace("bar", "Entries", [(f"1/{n}", entries) for n, entries in reversed(profile.weights)])
    years = [
        trace("bar", "Entries", [(year, entries) for year, entries, _ in profile.years]),
        trace("bar", "Distinct edges", [(year, edges) for year, _, edges in profile.years]),
    ]
    span = profile.years[-1][0] - profile.years[0][0] if profile.years else 0
    year_axis = {"tickformat": "d", "dtick": 1 + span // 10, "showgrid": False}
    weight_axis = {
        "type": "category",
        "showgrid": False,
        "title": {"text": "1/n, for n persons in the sentence"},
    }
    return {
        "weights": chart([weights], weight_axis, COUNT_AXIS, bargap=0.35),
        "years": chart(years, year_axis, COUNT_AXIS, bargap=0.35, hovermode="x unified"),
    }
