"""Describing charts for static/charts.js, which draws them with Plotly in the page's colours."""

import html
from collections.abc import Iterable
from datetime import date
from typing import Any

Trace = dict[str, Any]
Chart = dict[str, Any]

SHARE_AXIS = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.03]}
COUNT_AXIS = {"tickformat": ",d", "rangemode": "tozero"}
TIME_AXIS = {"type": "date", "title": {"text": "Time (UTC)"}, "showgrid": False}
DAY_BAR_WIDTH_MS = 0.75 * 86_400_000
# The most lines or stacked bars in a chart. The style sheet has twice as many colours, for two charts.
MOST_SERIES = 6


def label(name: str, simulated: bool = False) -> str:
    """Plotly renders links and some other HTML in labels, so collected text must pass through here."""
    short = name if len(name) <= 32 else f"{name[:31]}…"
    return html.escape(short, quote=False) + (" (simulated)" if simulated else "")


def trace(kind: str, name: str, points: Iterable[tuple[Any, Any]], **options: Any) -> Trace:
    """`name` is a label. The option `tone` names a colour of the style sheet; by default they take turns.

    The option `links` has the address that a click on each point opens.
    """
    pairs = [[value.isoformat() if isinstance(value, date) else value for value in pair] for pair in points]
    return {"type": kind, "name": name, "x": [x for x, _ in pairs], "y": [y for _, y in pairs], **options}


def chart(traces: list[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Chart | None:
    """None when there is nothing to draw."""
    if not any(drawn["x"] for drawn in traces):
        return None
    coloured = [{"tone": f"series-{place}", **drawn} for place, drawn in enumerate(traces, 1)]
    return {"data": coloured, "layout": {"xaxis": x, "yaxis": y, **layout}}


def day_axis(first: date, last: date) -> dict[str, Any]:
    """A fixed span, so that one day's bar does not fill the chart."""
    half_days = [f"{date.fromordinal(first.toordinal() - 1)}T12:00", f"{last}T12:00"]
    return {"type": "date", "range": half_days, "tickformat": "%b %-d", "showgrid": False}
