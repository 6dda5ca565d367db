"""The Overview's charts."""

from collections import Counter, defaultdict
from datetime import date

from crowdtrace.web.pages.overview_sources import SourceStatus
from crowdtrace.web.toolkit.charts import (
    COUNT_AXIS,
    DAY_BAR_WIDTH_MS,
    MOST_SERIES,
    SHARE_AXIS,
    Chart,
    chart,
    day_axis,
    label,
    trace,
)
from crowdtrace.web.toolkit.paging import Row


def coverage_chart(accounts: list[Row]) -> Chart | None:
    # Bars go by position, as two accounts can have the same label.
    bars = [
        trace(
            "bar",
            name,
            [(row[share], place) for place, row in enumerate(accounts)],
            orientation="h",
            tone=tone,
        )
        for name, share, tone in (
            ("Interactions covered", "coverage", "series-1"),
            ("Posts crawled", "crawled_share", "neutral"),
        )
    ]
    names = [label(row["name"]) + ("<br>(simulated)" if row["simulated"] else "") for row in accounts]
    places = {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "autorange": "reversed",
        "showgrid": False,
    }
    return chart(bars, SHARE_AXIS, places, bargap=0.35, hovermode="y unified")


def concentration_chart(sources: list[SourceStatus], curves: list[Row]) -> Chart | None:
    points = defaultdict(list)
    for row in curves:
        points[row["source"], row["imported"]].append((row["post_share"], row["share"]))
    drawn = [source for source in sources if source.stored.get("interactions")]
    lines = [
        trace(
            "scatter",
            label(source.name, source.simulated),
            [(0, 0), *points[source.stored["source"], source.imported]],
            mode="lines",
            hovertemplate="The top %{x:.1%} of posts hold %{y:.1%}",
        )
        for source in sorted(drawn, key=lambda source: -source.stored["interactions"])[:MOST_SERIES]
    ]
    if not lines:
        return None
    even = {"mode": "lines", "tone": "neutral", "line": {"dash": "dot", "width": 1.5}, "hoverinfo": "skip"}
    return chart(
        [*lines, trace("scatter", "Posts at random", [(0, 0), (1, 1)], **even)],
        {**SHARE_AXIS, "title": {"text": "Share of posts, best first"}},
        SHARE_AXIS,
    )


def requests_chart(
    sources: list[SourceStatus], spending: list[tuple[date, str, int]], first: date, last: date
) -> Chart | None:
    labels = {s.name.casefold(): label(s.name, s.simulated) for s in sources if not s.imported}
    totals: Counter[str] = Counter()
    for _, name, requests in spending:
        totals[name] += requests
    largest = totals.most_common(MOST_SERIES if len(totals) <= MOST_SERIES else MOST_SERIES - 1)
    series: dict[str | None, Counter[date]] = {name: Counter() for name, _ in largest}
    for day, name, requests in spending:
        series.setdefault(name if name in series else None, Counter())[day] += requests
    bars = [
        trace(
            "bar", labels.get(name, label(name)) if name else "Others", days.items(), width=DAY_BAR_WIDTH_MS
        )
        for name, days in series.items()
    ]
    return chart(bars, day_axis(first, last), COUNT_AXIS, barmode="stack", hovermode="x unified")
