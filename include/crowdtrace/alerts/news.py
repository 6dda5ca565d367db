"""What the store holds that an alert's readers have not been told."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

from crowdtrace.alerts.settings import Alert
from crowdtrace.alerts.state import AlertState, Told
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.evaluation.regressions import Regression, find_regressions
from crowdtrace.features.evaluation.settings import EvaluationSettings
from crowdtrace.privacy.visibility import OPTED_OUT, is_hidden, reasons_for
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, records

# Each look starts this long before the last one that was delivered. That takes in the round before an alert
# was first seen, and survives a clock that was set back.
LOOK_BACK = timedelta(hours=1)

# A verdict changes with its own batch, and a restoration with the batch of its suspicion.
_CHANGED = """
WITH recent AS (SELECT batch_id FROM batches WHERE decided_at >= $since),
changed AS (
    SELECT platform, account_id, post_id, episode FROM internal.verdicts SEMI JOIN recent USING (batch_id)
    UNION
    SELECT platform, account_id, post_id, episode FROM internal.suspicions SEMI JOIN recent USING (batch_id)
)
SELECT decided_at, source, simulated, platform, account_id, handle, post_id, episode, cause, certainty, basis,
    last_seen_at, first_missing_at, restored_at, url, text
FROM changed
JOIN deletions USING (platform, account_id, post_id, episode)
JOIN batches USING (batch_id)
LEFT JOIN posts USING (platform, account_id, post_id)
LEFT JOIN accounts USING (platform, account_id)
WHERE stage = 'verdicts'
ORDER BY cause != 'moderator', cause != 'unknown', first_missing_at DESC, post_id, episode
"""
_HELD = """
SELECT batch_id, source, simulated, coalesce(row_counts['verdicts'], 0) AS verdicts,
    ARRAY(
        SELECT coalesce(handle, account_id)
        FROM (SELECT unnest((parameters->'accounts')::VARCHAR[]) AS account_id)
        LEFT JOIN (FROM accounts WHERE platform = (parameters->>'platform')) USING (account_id)
        ORDER BY 1
    ) AS accounts,
    ARRAY(
        SELECT description FROM quality_results q
        WHERE q.batch_id = batches.batch_id AND NOT passed AND severity = 'blocking' ORDER BY check_name
    ) AS failed_checks
FROM batches WHERE stage = 'verdicts' AND state = 'held' ORDER BY created_at, batch_id
"""
# A night that was asked for by date, as in a backfill, is no news.
_LAST_NIGHTS = "SELECT study, max(night) FROM evaluations WHERE posts_before IS NULL GROUP BY study"


@dataclass(frozen=True)
class Deletion:
    source: str
    simulated: bool
    platform: str
    account_id: str
    handle: str | None
    post_id: str
    episode: int
    cause: str
    certainty: str
    basis: str | None
    last_seen_at: datetime | None
    first_missing_at: datetime | None
    restored_at: datetime | None
    url: str | None
    text: str | None
    text_withheld: bool = False
    withheld_because: str | None = None
    # The cause that the readers were given before. Only a correction has one.
    reported_cause: str | None = None

    @property
    def subject(self) -> str:
        return json.dumps([self.platform, self.account_id, self.post_id, self.episode])

    @property
    def told(self) -> Told:
        return Told(f"{self.cause} {self.certainty}", self.restored_at is not None)

    def differs_from(self, told: Told) -> bool:
        """A state that was stored without its certainty differs only by its cause."""
        return told not in (self.told, replace(self.told, state=self.cause))


@dataclass(frozen=True)
class HeldBatch:
    batch_id: str
    source: str
    simulated: bool
    verdicts: int
    accounts: list[str]
    failed_checks: list[str]


@dataclass(frozen=True)
class FailedRun:
    """It has no error message, which could quote collected text."""

    dag_id: str
    run_id: str
    tasks: list[str]
    url: str


@dataclass(frozen=True)
class News:
    read_at: datetime
    held: list[HeldBatch] = field(default_factory=list)
    corrections: list[Deletion] = field(default_factory=list)
    deletions: list[Deletion] = field(default_factory=list)
    regressions: list[Regression] = field(default_factory=list)
    failures: list[FailedRun] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.held) + len(self.corrections) + len(self.deletions) + len(self.regressions)

    def told(self) -> Iterator[tuple[str, Told]]:
        yield from ((batch.batch_id, Told("held")) for batch in self.held)
        yield from ((deletion.subject, deletion.told) for deletion in self.corrections + self.deletions)
        yield from ((_on_night(found, found.night), Told("regressed")) for found in self.regressions)


def read_news(home: Home, state: AlertState, alert: Alert) -> News:
    progress = state.progress(alert)
    new_since = max(progress.added_at, progress.caught_up_at) - LOOK_BACK
    news = News(read_at=utc_now())
    with reading(home) as con:
        changed = records(con, _CHANGED, {"since": progress.caught_up_at - LOOK_BACK})
        reasons = reasons_for(con, changed)
        held = [HeldBatch(**row) for row in records(con, _HELD)]
        regressions = _standing_regressions(con, home) if alert.regressions else []
    # Once for as long as it lasts.
    news.regressions.extend(
        found
        for found in regressions
        if not any(state.told(alert, _on_night(found, night)) for night in found.nights)
    )
    news.held.extend(b for b in held if _follows(alert, b.source) and not state.told(alert, b.batch_id))
    for row, reason in zip(changed, reasons, strict=True):
        is_new = row.pop("decided_at") >= new_since
        deletion = shown = Deletion(**row)
        if is_hidden(reason, asked=alert.include_author_text):
            shown = replace(deletion, text=None, text_withheld=True, withheld_because=reason)
        if told := state.told(alert, deletion.subject):
            # No filter applies: whoever was told of it may have published it.
            if deletion.differs_from(told):
                news.corrections.append(replace(shown, reported_cause=told.state.partition(" ")[0]))
        # That a keyword matched would tell something of the words of someone who has opted out.
        elif is_new and _wants(alert, shown if reason == OPTED_OUT else deletion):
            news.deletions.append(shown)
    return news


def _standing_regressions(con: Connection, home: Home) -> list[Regression]:
    last = set(con.execute(_LAST_NIGHTS).fetchall())
    found = find_regressions(con, home.settings_of(EvaluationSettings).evaluation)
    return [regression for regression in found if (regression.study, regression.night) in last]


def _on_night(regression: Regression, night: date) -> str:
    return json.dumps([regression.study, regression.subject, regression.metric, night.isoformat()])


def _follows(alert: Alert, source: str) -> bool:
    return not alert.sources or source.casefold() in map(str.casefold, alert.sources)


def _wants(alert: Alert, deletion: Deletion) -> bool:
    if not _follows(alert, deletion.source) or (alert.causes and deletion.cause not in alert.causes):
        return False
    text = _folded(deletion.text or "")
    return not alert.keywords or any(_folded(keyword) in text for keyword in alert.keywords)


def _folded(text: str) -> str:
    """Chinese posts often write Latin letters and digits at full width."""
    return unicodedata.normalize("NFKC", text).casefold()
