"""An alert's news in words for a reader, and in fields for a program."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from crowdtrace.alerts.news import Deletion, FailedRun, HeldBatch, News
from crowdtrace.alerts.settings import Alert
from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.regressions import Regression

MOST_IN_WORDS = 20
MOST_IN_FIELDS = 500
_QUOTED_CHARACTERS = 300
_NAMED_ACCOUNTS = 5

_CAUSES = {
    "author": "deleted by its author",
    "moderator": "removed by a moderator",
    "unknown": "gone, cause unknown",
}
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# Chat services share no way to escape markup and mentions, but none acts on the full-width forms.
_FULL_WIDTH = {ord(mark): ord(mark) + 0xFEE0 for mark in "@<>[]*_~`|\\"}


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class Medium:
    """What a destination can show."""

    most_characters: int
    reads_markup: bool

    def inert(self, collected: str) -> str:
        """Collected text on one line, so that it cannot pose as an entry of its own."""
        line = _BREAKS.sub(" ", collected).strip()
        return line.translate(_FULL_WIDTH) if self.reads_markup else line


def compose(alert: Alert, news: News, medium: Medium) -> Message:
    title = _title(alert, news)
    for shown in range(MOST_IN_WORDS, 0, -1):
        body = _body(news, medium, shown)
        if len(title) + len(body) <= medium.most_characters:
            break
    return Message(title, body, _fields(alert, news, test=False))


def compose_test(alert: Alert, no_news: News) -> Message:
    body = "This is a test. Word of new deletions will arrive the same way."
    return Message(f"Crowdtrace ({alert.name}): test message", body, _fields(alert, no_news, test=True))


def _title(alert: Alert, news: News) -> str:
    """Titles become mail headers, so they hold nothing that was collected."""
    parts = [f"{failure.dag_id} failed" for failure in news.failures]
    if news.corrections:
        parts.append(counted(len(news.corrections), "correction"))
    if news.held:
        parts.append(f"{counted(sum(batch.verdicts for batch in news.held), 'verdict')} held")
    if news.deletions:
        parts.append(counted(len(news.deletions), "new deletion"))
    if news.regressions:
        parts.append(f"{counted(len(news.regressions), 'metric')} regressed")
    simulated = [b.simulated for b in news.held] + [d.simulated for d in news.corrections + news.deletions]
    simulated += [regression.simulated for regression in news.regressions]
    label = "" if not any(simulated) else "[Simulated] " if all(simulated) else "[Partly simulated] "
    return f"{label}Crowdtrace ({alert.name}): {', '.join(parts)}"


def _body(news: News, medium: Medium, shown: int) -> str:
    corrections = news.corrections[:shown]
    deletions = news.deletions[: shown - len(corrections)]
    regressions = news.regressions[: shown - len(corrections) - len(deletions)]
    entries = [
        *(_describe_failure(failure, medium) for failure in news.failures),
        *(_describe(deletion, medium) for deletion in corrections),
        *(_describe_held(batch, medium) for batch in news.held),
        *(_describe(deletion, medium) for deletion in deletions),
        *(_describe_regression(regression, medium) for regression in regressions),
    ]
    left_out = {
        "more correction": len(news.corrections) - len(corrections),
        "more deletion": len(news.deletions) - len(deletions),
    }
    if cut := " and ".join(counted(number, noun) for noun, number in left_out.items() if number):
        entries.append(f"Left out here: {cut}. The Deletions page lists them all.")
    if more := len(news.regressions) - len(regressions):
        entries.append(
            f"Left out here: {counted(more, 'more regression')}. The Evaluation page lists them all."
        )
    return "\n\n".join(entries)


def _describe(deletion: Deletion, medium: Medium) -> str:
    account = medium.inert(deletion.handle or deletion.account_id)
    label = _label(deletion) + ("CORRECTION: " if deletion.reported_cause else "")
    lines = [f"{label}Post by {account}: {_CAUSES[deletion.cause]} ({deletion.certainty})"]
    if deletion.reported_cause and deletion.reported_cause != deletion.cause:
        lines.append(f"An earlier alert said: {_CAUSES[deletion.reported_cause]}.")
    elif deletion.reported_cause and not deletion.restored_at:
        lines.append(f"The cause is as an earlier alert said, but it is now {deletion.certainty}.")
    if deletion.restored_at:
        since = "restored since the earlier alert" if deletion.reported_cause else "already restored"
        lines.append(f"The post is {since}: seen again {_when(deletion.restored_at)}.")
    lines.append(
        f"Last seen {_when(deletion.last_seen_at)}, first missing {_when(deletion.first_missing_at)}."
    )
    if deletion.basis:
        lines.append(f"Basis: {medium.inert(deletion.basis)}")
    if deletion.text_withheld:
        lines.append(f"The text is left out, as {deletion.withheld_because}.")
    elif text := medium.inert(deletion.text or ""):
        lines.append(f"Text: “{text[:_QUOTED_CHARACTERS]}{'…' if len(text) > _QUOTED_CHARACTERS else ''}”")
    if deletion.url and deletion.url.startswith(("https://", "http://")):
        lines.append(quote(deletion.url, safe=":/?=&%#+,"))
    else:
        lines.append(f"Post id: {medium.inert(deletion.post_id)}")
    return "\n".join(lines)


def _describe_held(batch: HeldBatch, medium: Medium) -> str:
    accounts = [medium.inert(account) for account in batch.accounts[:_NAMED_ACCOUNTS]]
    if others := len(batch.accounts) - len(accounts):
        accounts.append(counted(others, "other account"))
    return "\n".join(
        [
            f"{_label(batch)}HELD: {counted(batch.verdicts, 'verdict')} on {', '.join(accounts)} "
            f"in {batch.source}. It may be a real purge, or a fault. None counts as a deletion yet.",
            *(f"Failed check: {check}" for check in batch.failed_checks),
            "Decide on the Quality page, or with one of:",
            *(f"crowdtrace batches {verb} {batch.batch_id}" for verb in ("release", "reject")),
        ]
    )


def _describe_failure(failure: FailedRun, medium: Medium) -> str:
    return (
        f"FAILED: the run {medium.inert(failure.run_id)} of {failure.dag_id}, in "
        f"{', '.join(failure.tasks)}.\n"
        f"The task's log says why. Further failures of this DAG today are not sent.\n{failure.url}"
    )


def _describe_regression(regression: Regression, medium: Medium) -> str:
    return (
        f"{_label(regression)}REGRESSED: the {regression.study} study of {medium.inert(regression.subject)}\n"
        f"{regression.describe()}\nBasis: {regression.basis}. No data is held back."
    )


def _label(item: Deletion | HeldBatch | Regression) -> str:
    return "[Simulated] " if item.simulated else ""


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else "at an unknown time"


def _fields(alert: Alert, news: News, *, test: bool) -> dict[str, Any]:
    lists: dict[str, Sequence[Deletion | Regression]] = {
        "deletions": news.deletions,
        "corrections": news.corrections,
        "regressions": news.regressions,
    }
    return {
        "alert": alert.name,
        "test": test,
        **{name: [_record(item) for item in found[:MOST_IN_FIELDS]] for name, found in lists.items()},
        "held": [asdict(batch) for batch in news.held],
        "failures": [asdict(failure) for failure in news.failures],
        "left_out": {name: max(len(found) - MOST_IN_FIELDS, 0) for name, found in lists.items()},
    }


def _record(item: Deletion | Regression) -> dict[str, Any]:
    if isinstance(item, Regression):
        return {**asdict(item), "night": str(item.night), "nights": list(map(str, item.nights))}
    return {
        name: value.astimezone(UTC).isoformat() if isinstance(value, datetime) else value
        for name, value in asdict(item).items()
        if name != "withheld_because"
    }
