"""What an alert's readers have not been told, in words for a person and in fields for a program.

A feature offers its NEWS as topics. This module knows only of failed runs.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from crowdtrace.alerts.settings import Alert
from crowdtrace.alerts.state import AlertState, Told
from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now

MOST_IN_WORDS = 20
MOST_IN_FIELDS = 500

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


class Entry(ABC):
    """One thing to tell. Each kind is a frozen dataclass."""

    # The name of its list in a webhook's payload.
    key: ClassVar[str]
    # What the default headline counts.
    title: ClassVar[str]
    # What a message calls those that it leaves out. A kind with no noun is never left out.
    noun: ClassVar[str | None] = None
    simulated: bool

    @classmethod
    def headline(cls, entries: Sequence[Self]) -> str:
        """Headlines become mail headers, so they hold nothing that was collected."""
        return counted(len(entries), cls.title)

    @abstractmethod
    def told(self) -> tuple[str, Told]:
        """The subject and the state to record once it is delivered."""

    @abstractmethod
    def in_words(self, medium: Medium) -> str: ...

    def in_fields(self) -> dict[str, Any]:
        return dict(vars(self))


class Topic(NamedTuple):
    # The page that lists what a message leaves out.
    page: str
    # In the order of the message.
    kinds: tuple[type[Entry], ...]
    # Finds the entries that the alert has not sent.
    read: Callable[[Home, AlertState, Alert], Iterable[Entry]]


@dataclass(frozen=True)
class FailedRun(Entry):
    """It has no error message, which could quote collected text."""

    key, simulated = "failures", False

    dag_id: str
    run_id: str
    tasks: list[str]
    url: str
    # Whether the whole run reached its timeout. `tasks` then has the unfinished task that began last.
    timed_out: bool = False

    @classmethod
    def headline(cls, entries: Sequence[Self]) -> str:
        return ", ".join(f"{failure.dag_id} failed" for failure in entries)

    def told(self) -> tuple[str, Told]:
        return f"{self.dag_id} failed on {utc_now():%Y-%m-%d}", Told("failed")

    def in_words(self, medium: Medium) -> str:
        where = f", in {', '.join(self.tasks)}" if self.tasks else ""
        why = "The run reached its timeout." if self.timed_out else "The task's log says why."
        return (
            f"FAILED: the run {medium.inert(self.run_id)} of {self.dag_id}{where}.\n"
            f"{why} Further failures of this DAG today are not sent.\n{self.url}"
        )


def read_news(home: Home, state: AlertState, alert: Alert) -> list[Entry]:
    return [entry for topic in offered("NEWS") for entry in topic.read(home, state, alert)]


def compose(alert: Alert, news: list[Entry], medium: Medium) -> Message:
    kinds, simulated = _by_kind(news), [entry.simulated for entry in news]
    label = "" if not any(simulated) else "[Simulated] " if all(simulated) else "[Partly simulated] "
    headlines = ", ".join(kind.headline(entries) for kind, entries in kinds.items() if entries)
    title = f"{label}Crowdtrace ({alert.name}): {headlines}"
    for room in range(MOST_IN_WORDS, 0, -1):
        body = _body(kinds, medium, room)
        if len(title) + len(body) <= medium.most_characters:
            break
    return Message(title, body, _fields(alert, kinds, test=False))


def compose_test(alert: Alert) -> Message:
    body = "This is a test. Word of new deletions will arrive the same way."
    return Message(f"Crowdtrace ({alert.name}): test message", body, _fields(alert, _by_kind([]), test=True))


_ByKind = dict[type[Entry], list[Entry]]


def _by_kind(news: list[Entry]) -> _ByKind:
    kinds = (FailedRun, *(kind for topic in offered("NEWS") for kind in topic.kinds))
    return {kind: [entry for entry in news if type(entry) is kind] for kind in kinds}


def _body(kinds: _ByKind, medium: Medium, room: int) -> str:
    """`room` is for the entries that may be left out. Earlier kinds take it first."""
    paragraphs, left_out = [], {}
    for kind, entries in kinds.items():
        shown = entries[:room] if kind.noun else entries
        room -= len(shown) if kind.noun else 0
        paragraphs += [
            ("[Simulated] " if entry.simulated else "") + entry.in_words(medium) for entry in shown
        ]
        if more := len(entries) - len(shown):
            left_out[kind] = counted(more, f"more {kind.noun}")
    for topic in offered("NEWS"):
        if cut := " and ".join(left_out[kind] for kind in topic.kinds if kind in left_out):
            paragraphs.append(f"Left out here: {cut}. The {topic.page} page lists them all.")
    return "\n\n".join(paragraphs)


def _fields(alert: Alert, kinds: _ByKind, *, test: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"alert": alert.name, "test": test, "left_out": {}}
    for kind, entries in kinds.items():
        fields[kind.key] = [
            entry.in_fields() for entry in (entries[:MOST_IN_FIELDS] if kind.noun else entries)
        ]
        if kind.noun:
            fields["left_out"][kind.key] = len(entries) - len(fields[kind.key])
    return fields
