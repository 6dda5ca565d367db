"""What each alert has told its readers, and up to when. It outlives restarts, in a SQLite file.

There is no queue. What is pending is the difference between the store and this file, so a message that goes
out late says what is true when it goes, and a kill at any moment can repeat a message but not lose one.
"""

import hashlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime

from crowdtrace.alerts.settings import Alert
from crowdtrace.core.home import Home
from crowdtrace.core.sqlite_file import SqliteFile
from crowdtrace.core.time import utc_now

_SCHEMA = """
CREATE TABLE IF NOT EXISTS alerts (
    alert TEXT PRIMARY KEY, added_at TEXT, caught_up_at TEXT, sent_at TEXT, problem TEXT
);
CREATE TABLE IF NOT EXISTS told (
    alert TEXT, subject BLOB, state TEXT, restored INTEGER, PRIMARY KEY (alert, subject)
) WITHOUT ROWID;
"""


class _File(SqliteFile):
    name = "alerts.sqlite"
    schema = _SCHEMA
    after_loss = (
        "Alerts start again from an hour ago. See the Deletions page for older news that was pending, and "
        "for corrections of what was sent."
    )

    def prepare(self) -> None:
        self.check()


@dataclass(frozen=True)
class Told:
    # What the message said of its subject, such as "held" or "failed".
    state: str
    restored: bool = False


@dataclass(frozen=True)
class Progress:
    added_at: datetime
    caught_up_at: datetime
    sent_at: datetime | None
    problem: str | None


class AlertState(AbstractContextManager["AlertState"]):
    def __init__(self, home: Home) -> None:
        self._db = _File.open(home)

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def enrol(self, alerts: list[Alert]) -> None:
        """Note which alerts exist. One that is added again starts afresh, but still sends corrections."""
        names = [_name(alert) for alert in alerts]
        now = utc_now().isoformat()
        with self._db:
            self._db.execute(
                f"UPDATE alerts SET added_at = NULL WHERE alert NOT IN ({', '.join('?' * len(names))})", names
            )
            self._db.executemany(
                "INSERT INTO alerts (alert, added_at, caught_up_at) VALUES (?1, ?2, ?2) "
                "ON CONFLICT (alert) DO UPDATE SET added_at = ?2 WHERE added_at IS NULL",
                [(name, now) for name in names],
            )
            # A future time, written by a fast clock, would hide all news until then.
            self._db.execute(
                "UPDATE alerts SET added_at = min(added_at, ?1), caught_up_at = min(caught_up_at, ?1), "
                "sent_at = min(sent_at, ?1)",
                [now],
            )

    def progress(self, alert: Alert) -> Progress:
        # A run with other settings may have cleared `added_at` since `enrol`.
        added_at, caught_up_at, sent_at, problem = self._db.execute(
            "SELECT coalesce(added_at, caught_up_at), caught_up_at, sent_at, problem "
            "FROM alerts WHERE alert = ?",
            [_name(alert)],
        ).fetchone()
        parse = datetime.fromisoformat
        return Progress(parse(added_at), parse(caught_up_at), parse(sent_at) if sent_at else None, problem)

    def told(self, alert: Alert, subject: str) -> Told | None:
        row = self._db.execute(
            "SELECT state, restored FROM told WHERE alert = ? AND subject = ?",
            [_name(alert), _digest(subject)],
        ).fetchone()
        return Told(row[0], bool(row[1])) if row else None

    def note_told(self, alert: Alert, told: Iterable[tuple[str, Told]]) -> None:
        rows = [(_name(alert), _digest(subject), what.state, what.restored) for subject, what in told]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO told VALUES (?, ?, ?, ?)", rows)

    def catch_up(self, alert: Alert, read_at: datetime, told: list[tuple[str, Told]]) -> None:
        """Record that the readers know all that the store held at `read_at`."""
        self.note_told(alert, told)
        with self._db:
            self._db.execute(
                "UPDATE alerts SET caught_up_at = ?, sent_at = coalesce(?, sent_at), problem = NULL "
                "WHERE alert = ?",
                [read_at.isoformat(), utc_now().isoformat() if told else None, _name(alert)],
            )

    def note_problem(self, alert: Alert, problem: str) -> None:
        with self._db:
            self._db.execute("UPDATE alerts SET problem = ? WHERE alert = ?", [problem, _name(alert)])


def _name(alert: Alert) -> str:
    return alert.name.casefold()


def _digest(subject: str) -> bytes:
    """Subjects name accounts, and this file should not be one more place to erase a person from."""
    return hashlib.blake2b(subject.encode(), digest_size=16).digest()
