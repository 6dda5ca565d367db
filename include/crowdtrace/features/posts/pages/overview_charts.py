"""The Overview's charts, and what they know of each source."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime

from crowdtrace.core.settings import Source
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

# A day, a source's name in lower case, and its requests.
Spending = list[tuple[date, str, int]]
# A source's name in lower case, and whether it is an import.
_Key = tuple[str, bool]


@dataclass
class SourceStatus:
    """A source as the settings, the store and the ledger know it together."""

    name: str
    imported: bool = False
    # None for an import, and for a source that has left the settings.
    settings: Source | None = None
    # Empty until the source's first batch.
    stored: Row = field(default_factory=dict)
    spent_today: int = 0
    # The other sources that spend its daily budget, and what they and it have spent of that today.
    shared_with: list[str] = field(default_factory=list)
    budget_spent: int = 0
    harvested_at: datetime | None = None
    stale: bool = False

    @property
    def key(self) -> _Key:
        return self.name.casefold(), self.imported

    @property
    def simulated(self) -> bool:
        return bool(self.stored.get("simulated") or (self.settings and self.settings.simulated))

    @property
    def budget(self) -> int | None:
        return self.settings.requests_per_day if self.settings else None

    @property
    def left_today(self) -> int | None:
        return None if self.budget is None else max(self.budget - self.budget_spent, 0)

    @property
    def only_watched(self) -> bool:
        return bool(self.settings and self.settings.watch and not self.settings.harvest)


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


def source_charts(
    sources: list[SourceStatus], curves: list[Row], spending: Spending, first: date, last: date
) -> dict[str, Chart | None]:
    """Each chart has its own largest sources, and a source has the same colour in both."""
    with_interactions = [source for source in sources if source.stored.get("interactions")]
    largest = sorted(with_interactions, key=lambda source: -source.stored["interactions"])[:MOST_SERIES]
    totals: Counter[str] = Counter()
    for _, name, requests in spending:
        totals[name] += requests
    spenders = [name for name, _ in totals.most_common(MOST_SERIES - (len(totals) > MOST_SERIES))]
    drawn = [*(source.key for source in largest), *((name, False) for name in spenders)]
    # In the order of the settings, so that a colour also outlasts a change in the figures.
    in_order = dict.fromkeys(key for key in (*(source.key for source in sources), *drawn) if key in drawn)
    tones = {key: f"series-{place}" for place, key in enumerate(in_order, 1)}
    return {
        "concentration_chart": _concentration_chart(largest, curves, tones),
        "requests_chart": _requests_chart(sources, spenders, spending, tones, day_axis(first, last)),
    }


def _concentration_chart(
    drawn: list[SourceStatus], curves: list[Row], tones: dict[_Key, str]
) -> Chart | None:
    points = defaultdict(list)
    for row in curves:
        points[row["source"], row["imported"]].append((row["post_share"], row["share"]))
    lines = [
        trace(
            "scatter",
            label(source.name, source.simulated),
            [(0, 0), *points[source.stored["source"], source.imported]],
            mode="lines",
            tone=tones[source.key],
            hovertemplate="The top %{x:.1%} of posts hold %{y:.1%}",
        )
        for source in drawn
    ]
    if not lines:
        return None
    even = {"mode": "lines", "tone": "neutral", "line": {"dash": "dot", "width": 1.5}, "hoverinfo": "skip"}
    return chart(
        [*lines, trace("scatter", "Posts at random", [(0, 0), (1, 1)], **even)],
        {**SHARE_AXIS, "title": {"text": "Share of posts, best first"}},
        SHARE_AXIS,
    )


def _requests_chart(
    sources: list[SourceStatus], spenders: list[str], spending: Spending, tones: dict[_Key, str], days: Row
) -> Chart | None:
    labels = {s.name.casefold(): label(s.name, s.simulated) for s in sources if not s.imported}
    series: dict[str | None, Counter[date]] = {name: Counter() for name in spenders}
    for day, name, requests in spending:
        series.setdefault(name if name in series else None, Counter())[day] += requests
    bars = [
        trace(
            "bar",
            labels.get(name, label(name)) if name else "Others",
            per_day.items(),
            width=DAY_BAR_WIDTH_MS,
            tone=tones[name, False] if name else "neutral",
        )
        for name, per_day in series.items()
    ]
    return chart(bars, days, COUNT_AXIS, barmode="stack", hovermode="x unified")
