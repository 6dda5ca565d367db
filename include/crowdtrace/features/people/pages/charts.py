"""The People page's charts."""

import polars as pl

from crowdtrace.features.people.graph.profile import Profile
from crowdtrace.features.people.graph.weights import PersonGraph
from crowdtrace.web.toolkit.charts import COUNT_AXIS, MOST_SERIES, Chart, chart, label, trace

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
