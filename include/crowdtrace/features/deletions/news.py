"""What alerts say of the watch: new deletions, corrections of earlier ones, and held verdicts."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from urllib.parse import quote

from crowdtrace.alerts.news import Entry, Medium, Topic
from crowdtrace.alerts.settings import Alert
from crowdtrace.alerts.state import AlertState, Told
from crowdtrace.core.folding import Keywords
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.privacy.visibility import OPTED_OUT, is_hidden, reasons_for
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import records

_QUOTED_CHARACTERS = 300
_NAMED_ACCOUNTS = 5
_CAUSES = {
    "author": "deleted by its author",
    "moderator": "removed by a moderator",
    "unknown": "gone, cause unknown",
}
# Reading starts this long before the last delivery. That takes in the round before an alert was first seen,
# and survives a clock that was set back.
_LOOK_BACK = timedelta(hours=1)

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


@dataclass(frozen=True)
class Deletion(Entry):
    key, title, noun = "deletions", "new deletion", "deletion"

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

    def told(self) -> tuple[str, Told]:
        subject = json.dumps([self.platform, self.account_id, self.post_id, self.episode])
        return subject, Told(f"{self.cause} {self.certainty}", self.restored_at is not None)

    def differs_from(self, told: Told) -> bool:
        """A state that was stored without its certainty differs only by its cause."""
        _, now = self.told()
        return told not in (now, replace(now, state=self.cause))

    def in_words(self, medium: Medium) -> str:
        account = medium.inert(self.handle or self.account_id)
        label = "CORRECTION: " if self.reported_cause else ""
        lines = [f"{label}Post by {account}: {_CAUSES[self.cause]} ({self.certainty})"]
        if self.reported_cause and self.reported_cause != self.cause:
            lines.append(f"An earlier alert said: {_CAUSES[self.reported_cause]}.")
        elif self.reported_cause and not self.restored_at:
            lines.append(f"The cause is as an earlier alert said, but it is now {self.certainty}.")
        if self.restored_at:
            since = "restored since the earlier alert" if self.reported_cause else "already restored"
            lines.append(f"The post is {since}: seen again {_when(self.restored_at)}.")
        if self.last_seen_at and self.last_seen_at == self.first_missing_at:
            lines.append(f"It went at {_when(self.first_missing_at)}.")
        else:
            lines.append(
                f"Last seen {_when(self.last_seen_at)}, first missing {_when(self.first_missing_at)}."
            )
        if self.basis:
            lines.append(f"Basis: {medium.inert(self.basis)}")
        if self.text_withheld:
            lines.append(f"The text is left out, as {self.withheld_because}.")
        elif text := medium.inert(self.text or ""):
            lines.append(
                f"Text: “{text[:_QUOTED_CHARACTERS]}{'…' if len(text) > _QUOTED_CHARACTERS else ''}”"
            )
        if self.url and self.url.startswith(("https://", "http://")):
            lines.append(quote(self.url, safe=":/?=&%#+,"))
        else:
            lines.append(f"Post id: {medium.inert(self.post_id)}")
        return "\n".join(lines)

    def in_fields(self) -> dict[str, Any]:
        return {
            name: value.astimezone(UTC).isoformat() if isinstance(value, datetime) else value
            for name, value in vars(self).items()
            if name != "withheld_because"
        }


class Correction(Deletion):
    key, title, noun = "corrections", "correction", "correction"


@dataclass(frozen=True)
class HeldBatch(Entry):
    key = "held"

    batch_id: str
    source: str
    simulated: bool
    verdicts: int
    accounts: list[str]
    failed_checks: list[str]

    @classmethod
    def headline(cls, entries: Sequence[Self]) -> str:
        return f"{counted(sum(batch.verdicts for batch in entries), 'verdict')} held"

    def told(self) -> tuple[str, Told]:
        return self.batch_id, Told("held")

    def in_words(self, medium: Medium) -> str:
        accounts = [medium.inert(account) for account in self.accounts[:_NAMED_ACCOUNTS]]
        if others := len(self.accounts) - len(accounts):
            accounts.append(counted(others, "other account"))
        return "\n".join(
            [
                f"HELD: {counted(self.verdicts, 'verdict')} on {', '.join(accounts)} "
                f"in {self.source}. It may be a real purge, or a fault. None counts as a deletion yet.",
                *(f"Failed check: {check}" for check in self.failed_checks),
                "Decide on the Quality page, or with one of:",
                *(f"crowdtrace batches {verb} {self.batch_id}" for verb in ("release", "reject")),
            ]
        )


def _read(home: Home, state: AlertState, alert: Alert) -> Iterator[Entry]:
    progress = state.progress(alert)
    new_since = max(progress.added_at, progress.caught_up_at) - _LOOK_BACK
    with reading(home) as con:
        changed = records(con, _CHANGED, {"since": progress.caught_up_at - _LOOK_BACK})
        reasons = reasons_for(con, changed)
        held = [HeldBatch(**row) for row in records(con, _HELD)]
    yield from (
        batch for batch in held if _follows(alert, batch.source) and not state.told(alert, batch.batch_id)
    )
    for row, reason in zip(changed, reasons, strict=True):
        is_new = row.pop("decided_at") >= new_since
        deletion = shown = Deletion(**row)
        if is_hidden(reason, asked=alert.include_author_text):
            shown = replace(deletion, text=None, text_withheld=True, withheld_because=reason)
        if told := state.told(alert, deletion.told()[0]):
            # No filter applies to a correction, as the readers may have published the first alert.
            if deletion.differs_from(told):
                yield replace(Correction(**vars(shown)), reported_cause=told.state.partition(" ")[0])
        # A match of a keyword would reveal words of someone who has opted out.
        elif is_new and _wants(alert, shown if reason == OPTED_OUT else deletion):
            yield shown


def _follows(alert: Alert, source: str) -> bool:
    return not alert.sources or source.casefold() in map(str.casefold, alert.sources)


def _wants(alert: Alert, deletion: Deletion) -> bool:
    if not _follows(alert, deletion.source) or (alert.causes and deletion.cause not in alert.causes):
        return False
    return not alert.keywords or Keywords(alert.keywords).count_in(deletion.text or "") > 0


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else "at an unknown time"


NEWS = (Topic("Deletions", (Correction, HeldBatch, Deletion), _read),)
