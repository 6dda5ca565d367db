"""The time-to-deletion curve: the share of posts that is deleted by each age.

A post counts only at the ages at which it was observed: from its first sighting (left truncation) to its last
(right censoring). A deletion is known only to lie between two checks. Each cause has a hazard that is
constant within a span of ages, fitted by EM (Dempster, Laird and Rubin 1977).
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from crowdtrace.features.deletions.band import Floats, confidence_band
from crowdtrace.features.deletions.stream.periods import with_periods
from crowdtrace.store.sql import Connection, scalar

CAUSES = ("moderator", "author", "unknown")
# With fewer, a single deletion would move the curve by more than a tenth.
LEAST_AT_RISK = 10

_EDGES_SECONDS = (
    *(minutes * 60 for minutes in (0, 5, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 4, 8, 12)),
    *(days * 86400 for days in (1, 2, 4, 7, 14, 30, 60, 120, 365, 730, 1825, 3650)),
)
_MOST_ITERATIONS = 500
_POST = "platform, account_id, post_id"


@dataclass(frozen=True)
class Span:
    from_seconds: float
    to_seconds: float
    # How many posts were under observation at these ages, on average.
    at_risk: float
    # By cause, the share of posts deleted by the span's end. Spans without data add nothing to it.
    deleted: dict[str, float]
    # The 95% confidence limits of `share`.
    low: float
    high: float

    @property
    def has_data(self) -> bool:
        return self.at_risk >= LEAST_AT_RISK

    @property
    def share(self) -> float:
        return sum(self.deleted.values())


@dataclass(frozen=True)
class Curve:
    spans: list[Span]
    posts: int
    deletions: int
    # By cause, how many of the deletions are presumed.
    presumed: dict[str, int]
    # Deletions that cannot enter, as nothing says by when the post was gone. Imported ones are such.
    undated: int
    # The curve shows no detail that is much finer than this.
    median_interval_seconds: float | None
    # The deletions that a stream has timed exactly.
    timed: int = 0

    @property
    def without_data(self) -> list[tuple[float, float]]:
        """The runs of ages, in seconds, at which too few posts were observed."""
        runs: list[tuple[float, float]] = []
        for span in self.spans:
            if not span.has_data:
                joins = runs and runs[-1][1] == span.from_seconds
                runs.append((runs.pop()[0] if joins else span.from_seconds, span.to_seconds))
        return runs


def time_to_deletion(con: Connection, posts: str = "(SELECT rowid AS place, * FROM posts)") -> Curve:
    """The curve of the watched posts among `posts`: rows of that table, with their number as `place`."""
    _gather_lives(con, posts)
    count, deletions, oldest, interval, timed = con.execute(
        """SELECT count(*), count(cause), coalesce(max(greatest(alive_to, gone_by)), 0),
            median(gone_by - alive_to), count(timed_by)
        FROM lives"""
    ).fetchall()[0]
    presumed = dict(
        con.execute("SELECT cause, count(*) FROM lives WHERE certainty = 'presumed' GROUP BY 1").fetchall()
    )
    undated = scalar(
        con,
        f"""SELECT count(*) FROM deletions SEMI JOIN {posts} USING ({_POST})
        WHERE first_missing_at IS NULL AND restored_at IS NULL""",
    )
    end = min(oldest, _EDGES_SECONDS[-1])
    edges = [*(edge for edge in _EDGES_SECONDS if edge < end), end]
    return Curve(_fit_spans(con, edges) if end else [], count, deletions, presumed, undated, interval, timed)


def _gather_lives(con: Connection, posts: str) -> None:
    """Each post's ages in seconds. Only its first deletion counts, and not if that was undone.

    A post was last seen when `watched_posts` says. That view matches every post by its id several times;
    this does so once, and then by number. A stream that covered that moment would have told of a deletion, so
    the post stood to the end of that period, or until its account went, which sends no deletions.
    """
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE fates AS
        WITH first_deletions AS (
            SELECT * EXCLUDE (evidence) FROM deletions
            QUALIFY episode = min(episode) OVER (PARTITION BY {_POST}) AND restored_at IS NULL
        ), polls AS (
            SELECT {_POST}, max(observed_at) AS polled_at FROM (
                SELECT platform, account_id, unnest(post_ids) AS post_id, observed_at FROM internal.timelines
                UNION ALL SELECT {_POST}, observed_at FROM internal.sightings WHERE kind = 'listed'
            ) GROUP BY ALL
        )
        SELECT place, cause, certainty, timed_by, last_seen_at, first_missing_at, polled_at
        FROM {posts} JOIN (FROM first_deletions FULL JOIN polls USING ({_POST})) USING ({_POST})"""
    )
    last_seen = "greatest(coalesce(carried_from['listed_at'].observed_at, observed_at), polled_at)"
    away = """SELECT platform, account_id, observed_at AS away_at, lead(observed_at) OVER (
            PARTITION BY platform, account_id ORDER BY number) AS changed_at
        FROM account_events QUALIFY kind != 'restored'"""
    went_at = f"min(away_at) FILTER (coalesce(changed_at > {last_seen}, true))"
    streamed = f"""SELECT place, least(max(ended_at), {went_at}) AS streamed_to
        FROM {with_periods(con, posts)} LEFT JOIN fates USING (place)
        ANTI JOIN (FROM internal.suspicions WHERE seen_again_at IS NULL) USING ({_POST})
        LEFT JOIN ({away}) USING (platform, account_id)
        WHERE started_at <= {last_seen} GROUP BY place"""
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE lives AS
        SELECT cause, certainty, timed_by, greatest({_age("first_seen_at")}, 0) AS entered,
            greatest({_age(f"coalesce(last_seen_at, greatest({last_seen}, streamed_to))")}, entered)
                AS alive_to,
            if(cause IS NULL, NULL, greatest({_age("first_missing_at")}, alive_to + 1)) AS gone_by
        FROM {posts} SEMI JOIN internal.watching USING (platform, account_id) LEFT JOIN fates USING (place)
        LEFT JOIN ({streamed}) USING (place)
        WHERE listed_at IS NOT NULL AND (cause IS NULL OR first_missing_at IS NOT NULL)"""
    )


def _age(time: str) -> str:
    return f"(epoch_us({time}) - epoch_us(listed_at)) / 1e6"


def _fit_spans(con: Connection, edges: list[float]) -> list[Span]:
    overlaps = (
        f"sum(greatest(least(alive_to, {to}) - greatest(entered, {start}), 0))"
        for start, to in pairwise(edges)
    )
    survived = np.array(con.execute(f"SELECT {', '.join(overlaps)} FROM lives").fetchone(), float)
    # Intervals that begin within 2% of each other and are about as long go together, which bounds the work.
    groups = con.execute(
        """SELECT list_position($causes, cause) - 1, count(*), avg(alive_to), avg(gone_by) FROM lives
        WHERE gone_by IS NOT NULL AND alive_to < $end
        GROUP BY cause, round(ln(alive_to + 1) * 50), round(ln(gone_by - alive_to) * 5)""",
        {"causes": list(CAUSES), "end": edges[-1]},
    ).fetchall()
    cause, count, after, by = np.array(groups, float).reshape(-1, 4).T
    within = (np.minimum(by[:, None], edges[1:]) - np.maximum(after[:, None], edges[:-1])).clip(0)
    hazards, exposure = _fit_hazards(survived, within, cause.astype(int), count)

    widths = np.diff(edges)
    at_risk = exposure / widths
    has_data = at_risk >= LEAST_AT_RISK
    low, high = confidence_band(survived, within, count, hazards.sum(axis=0), exposure, widths * has_data)
    hazards = hazards * has_data
    total = hazards.sum(axis=0)
    # The cumulative incidence of competing risks (Aalen and Johansen 1978).
    deleted = (_ends_in(total * widths) * _ratio(hazards, total)).cumsum(axis=1)
    # The curve is fitted by cause, and the band for all causes together, so the two can differ a little.
    low, high = np.minimum(low, deleted.sum(axis=0)), np.maximum(high, deleted.sum(axis=0))
    return [
        Span(
            start,
            to,
            float(at_risk[place]),
            dict(zip(CAUSES, deleted[:, place].tolist(), strict=True)),
            float(low[place]),
            float(high[place]),
        )
        for place, (start, to) in enumerate(pairwise(edges))
    ]


def _fit_hazards(
    survived: Floats, within: Floats, cause: NDArray[np.int_], count: Floats
) -> tuple[Floats, Floats]:
    """The hazards per second, by cause and span, and the seconds that posts spent in each span.

    `survived` has the seconds for which posts are known to have stood in each span. `within` has a row for
    each group of `count` deletions, with the seconds of its interval that fall in each span.
    """
    of_cause = (np.arange(len(CAUSES))[:, None] == cause) * count
    exposure = survived + count @ within / 2
    hazards = _ratio(of_cause @ _ratio(within, within.sum(axis=1, keepdims=True)), exposure)
    for _ in range(_MOST_ITERATIONS):
        total = hazards.sum(axis=0)
        risk = total * within
        chance = _ends_in(risk) * _ratio(hazards[cause], total)
        chance = _ratio(chance, chance.sum(axis=1, keepdims=True))
        outlived = (1 - chance.cumsum(axis=1)).clip(0)
        # The mean of an exponential that is cut off at the end of the overlap, as a share of the overlap.
        bounded = risk.clip(1e-6, 500)
        exposure = survived + count @ (within * (outlived + chance * (1 / bounded - 1 / np.expm1(bounded))))
        # A post that is deleted in a span that no other reached would drive its hazard to infinity.
        before, hazards = hazards, _ratio(of_cause @ chance, np.maximum(exposure, 1))
        if np.abs((hazards - before) * exposure).max() < 1e-3:
            break
    return hazards, exposure


def _ends_in(risk: Floats) -> Floats:
    """The chance of lasting until each span and no longer, given the hazard summed over each."""
    chance: Floats = np.exp(risk - risk.cumsum(axis=-1)) * -np.expm1(-risk)
    return chance


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.inf)
