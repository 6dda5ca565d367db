"""Finding the metrics that are worse than on earlier nights. A regression is flagged, and holds back no data.

It is worked out when it is asked for, so neither the order of backfills nor an old threshold matters.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Any

from crowdtrace.features.evaluation.metrics import METRICS
from crowdtrace.features.evaluation.settings import Evaluation
from crowdtrace.store.sql import Connection, records

BASELINE_NIGHTS = 7

# A night in the past measures only the older part of the data, so its figures differ from any other night's
# though nothing has changed. The persons study reads no collected data. The sampling studies read posts, so
# their night is whole if the store held no later post.
_PARTIAL_NIGHTS = """
SELECT night, study FROM evaluations e
WHERE posts_before < observed_at AND study != 'persons' AND (study IN ('deletions', 'links') OR EXISTS (
    FROM (SELECT created_at::DATE AS day, min(first_seen_at) AS stored_at FROM posts GROUP BY 1)
    WHERE (day IS NULL OR day > e.night) AND stored_at <= e.observed_at
))"""

# A figure is compared only with those of the same basis. The median is one of the values, the better of the
# middle two.
_REGRESSED = f"""
WITH partial AS ({_PARTIAL_NIGHTS}), compared AS (
    SELECT *, row_number() OVER series AS turn,
        -quantile_disc(-value * sign, 0.5)
            OVER (series ROWS BETWEEN {BASELINE_NIGHTS} PRECEDING AND 1 PRECEDING) * sign AS usual
    FROM evaluation_metrics ANTI JOIN partial USING (night, study)
    JOIN (SELECT unnest($limits, max_depth := 2)) USING (metric)
    WINDOW series AS (PARTITION BY study, subject, metric, basis, simulated ORDER BY night)
)
SELECT study, subject, metric, basis, simulated, night, value, usual, threshold,
    turn - row_number() OVER (PARTITION BY study, subject, metric, basis, simulated ORDER BY night) AS spell
FROM compared WHERE (usual - value) * sign > threshold + 1e-9
ORDER BY study, subject, metric, basis, simulated, night
"""


@dataclass(frozen=True)
class Regression:
    study: str
    subject: str
    metric: str
    basis: str
    simulated: bool
    night: date
    value: float
    # The median of the nights before.
    usual: float
    threshold: float
    # The nights in a row on which it was flagged, up to this one.
    nights: tuple[date, ...]

    def describe(self) -> str:
        """Without the subject, which may be collected text."""
        metric = METRICS[self.metric]
        return (
            f"{metric.title}: {metric.show(self.value)} on the night of {self.night}, against "
            f"{metric.show(self.usual)} on earlier nights."
        )


def find_regressions(con: Connection, settings: Evaluation) -> Iterator[Regression]:
    """Those of every night."""
    limits = [
        {
            "metric": name,
            "sign": 1 if metric.better == "higher" else -1,
            "threshold": metric.threshold(settings),
        }
        for name, metric in METRICS.items()
        if metric.better
    ]

    def spell_of(row: dict[str, Any]) -> list[object]:
        return [
            row.pop("spell"),
            *(row[name] for name in ("study", "subject", "metric", "basis", "simulated")),
        ]

    for _, spell in groupby(records(con, _REGRESSED, {"limits": limits}), spell_of):
        nights: tuple[date, ...] = ()
        for row in spell:
            nights += (row["night"],)
            yield Regression(**row, nights=nights)
