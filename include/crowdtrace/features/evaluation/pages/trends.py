"""Each metric's latest value and its trend, as a small line that needs no script."""

from dataclasses import dataclass
from datetime import date

from crowdtrace.features.evaluation.metrics import METRICS, Metric
from crowdtrace.features.evaluation.regressions import Regression
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.paging import Row

MOST_NIGHTS = 90
# A line is scaled to at least this span, so that a wobble does not look like a collapse.
_LEAST_SPAN = 0.1

_TRENDS = f"""
SELECT m.*, history, (
    SELECT min(definition) FROM shown_accounts a
    WHERE a.study = m.study AND m.study != 'network' AND m.subject IN (a.subject, a.cohort)
) AS definition
FROM evaluation_metrics m SEMI JOIN shown USING (night, study)
JOIN (
    SELECT study, subject, metric, basis, simulated,
        list({{night: past.night, value: value}} ORDER BY past.night)[-{MOST_NIGHTS}:] AS history
    FROM evaluation_metrics past JOIN shown USING (study) WHERE past.night <= shown.night GROUP BY ALL
) USING (study, subject, metric, basis, simulated)
WHERE list_contains($subjects, subject)
    OR ($others AND subject NOT IN (SELECT platform || '/' || account_id FROM accounts))
ORDER BY simulated, contains(subject, '/'), subject
"""


@dataclass(frozen=True)
class Dot:
    night: date
    value: float
    # From 0 to 1, rightwards and downwards.
    x: float
    y: float
    flagged: bool


@dataclass(frozen=True)
class Trend:
    metric: Metric
    row: Row
    dots: list[Dot]


def read_trends(
    con: Connection, regressions: list[Regression], accounts: set[str], *, others: bool
) -> dict[str, dict[str, list[Trend]]]:
    """By study and subject. Of the accounts only those named, and with `others` all that is no account."""
    flagged = {(found.study, found.subject, found.metric, found.night) for found in regressions}
    order = {name: place for place, name in enumerate(METRICS)}
    trends: dict[str, dict[str, list[Trend]]] = {}
    for row in records(con, _TRENDS, {"subjects": list(accounts), "others": others}):
        metric = METRICS.get(row["metric"]) or Metric(row["metric"], "", "number", None)
        nights, values = ([point[name] for point in row["history"]] for name in ("night", "value"))
        low, high = min(values), max(values)
        span = max(high - low, _LEAST_SPAN * (1 if metric.unit in ("share", "score") else abs(high))) or 1
        dots = [
            Dot(
                night,
                value,
                1 - (nights[-1] - night).days / ((nights[-1] - nights[0]).days or 1),
                0.5 - (value - (low + high) / 2) / span,
                (row["study"], row["subject"], row["metric"], night) in flagged,
            )
            for night, value in zip(nights, values, strict=True)
        ]
        theirs = trends.setdefault(row["study"], {}).setdefault(row["subject"], [])
        theirs.append(Trend(metric, row, dots))
        theirs.sort(key=lambda trend: (order.get(trend.row["metric"], len(order)), trend.row["metric"]))
    return trends
