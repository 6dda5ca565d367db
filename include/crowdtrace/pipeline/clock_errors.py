"""Noticing that the clock was fast, and setting back the times that it wrote.

An observation from the future would win every merge, and would make harvests and polls look done.
"""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.text import to_the_minute
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.stage import all_stages
from crowdtrace.store.connection import exclusively, writing
from crowdtrace.store.copies import changing_copies, new_backup_file, write_copy
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import Connection, scalar
from crowdtrace.store.tables import declared_tables

log = logging.getLogger(__name__)

# The clocks of several machines, or one that NTP steps, may differ by this much.
TOLERANCE = timedelta(minutes=10)
# Future batches that all lie within this span are set back without asking the user.
_BRIEF = timedelta(hours=1)
_OUR_COLUMNS = """
SELECT schema_name || '.' || table_name, column_name,
    bool_or(column_name = 'batch_id') OVER (PARTITION BY table_oid)
FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
WHERE database_name = current_database() AND list_contains(?, table_name || '.' || column_name)
QUALIFY column_name = 'carried_from' OR data_type = 'TIMESTAMP WITH TIME ZONE'
"""
_NOW, _FIRST, _LAST = (f"getvariable('{name}_at')" for name in ("now", "first", "last"))
_IS_FAST = "batch_id IN (FROM fast)"


@dataclass(frozen=True)
class ClockError:
    now: datetime
    # The first and the last time from the future that batches bear, and the last one that is not.
    first: datetime
    last: datetime
    last_sound: datetime | None
    # A platform has listed a post after `now`, which suggests that today's clock is slow.
    has_later_posts: bool

    @property
    def was_fast(self) -> bool:
        """False where it may as well be today's clock that is slow."""
        room = self.now - self.last_sound if self.last_sound else timedelta()
        return self.last - self.first <= max(room, _BRIEF) and not self.has_later_posts

    @property
    def scale(self) -> float:
        """The true times are unknown, so they become the latest that are possible, in the same order.

        They are moved closer together only if they would else reach back before the last sound batch.
        """
        span = self.last - self.first + timedelta(seconds=1)
        return min((self.now - self.last_sound) / span, 1) if self.last_sound else 1

    def __str__(self) -> str:
        now, last = to_the_minute(self.now), to_the_minute(self.last)
        return f"The clock says {now}, but the store has batches dated up to {last}"


def find_clock_error(con: Connection) -> ClockError | None:
    now = utc_now()
    first, last, last_sound = con.execute(
        """SELECT min(moment) FILTER (moment > $now), max(moment), max(moment) FILTER (moment <= $now)
        FROM (SELECT unnest([created_at, decided_at]) AS moment FROM batches)""",
        {"now": now},
    ).fetchall()[0]
    if last is None or last <= now + TOLERANCE:
        return None
    later = "SELECT count(*) FROM posts WHERE listed_at > ? AND listed_at <= observed_at"
    return ClockError(now, first, last, last_sound, bool(scalar(con, later, [now + TOLERANCE])))


def correct_clock_error(home: Home, error: ClockError, trust_clock: bool = False) -> None:
    if not (error.was_fast or trust_clock):
        raise InputError(
            f"{error}. If the clock is slow, set it right. If it is right, "
            "`crowdtrace maintain --trust-clock` sets those dates back."
        )
    with changing_copies(home):
        backup = new_backup_file(home, "clock")
        with exclusively(home):
            write_copy(home, home.store_file, backup)
        with writing(home) as con:
            # Another step may have corrected it meanwhile.
            if (current := find_clock_error(con)) is None:
                backup.unlink()
                return
            # Before the commit: after a kill, the next run finds the error and does both again.
            with Ledger(home) as ledger:
                ledger.set_back(current.now)
            _set_back(con, current)
    log.warning(
        "%s, so the clock was fast. Their times are set back to now, and the store as it was is kept as "
        "%s. If Airflow ran meanwhile, delete its runs of the future, or it schedules nothing until then.",
        error,
        backup,
    )


def _set_back(con: Connection, error: ClockError) -> None:
    """A stage's SQL may use the variable `now_at`, the table `fast` of batch ids, and `corrected(moment)`."""
    for name in ("now", "first", "last"):
        con.execute(f"SET VARIABLE {name}_at = ?::TIMESTAMPTZ", [getattr(error, name)])
    con.execute(
        f"""CREATE TEMP TABLE fast AS SELECT batch_id FROM batches
        WHERE greatest(created_at, decided_at) > {_NOW};
        CREATE TEMP MACRO corrected(moment) AS if(moment > {_NOW}, {_NOW} - to_microseconds(
            ((epoch_us({_LAST}) - epoch_us(moment)) * {error.scale!r}::DOUBLE)::BIGINT), moment)"""
    )
    for stage in all_stages().values():
        stage.set_clock_back(con)
    since = f"after {to_the_minute(error.last_sound)} and " if error.last_sound else ""
    note = f" The clock was fast, so its times are set back: it ran {since}before {to_the_minute(error.now)}."
    con.execute(
        f"UPDATE batches SET note = note || ?, created_at = corrected(created_at) WHERE {_IS_FAST}", [note]
    )
    ours = [
        f"{t.name}.{c.name}" for t in declared_tables().values() for c in t.columns if not c.is_given_time
    ]
    for name, column, has_batch in con.execute(_OUR_COLUMNS, [ours]).fetchall():
        if column == "carried_from":
            seen = "{observed_at: corrected(e.value.observed_at), batch_id: e.value.batch_id}"
            value = f"map_from_entries(list_transform(map_entries({column}), lambda e: (e.key, {seen})))"
            wrong = f"list_max(map_values({column})).observed_at > {_NOW}"
        else:
            value = f"corrected({column})"
            # A sound batch may name a time to come, such as when a poll is due.
            of_the_error = f"{column} BETWEEN {_FIRST} AND {_LAST} OR {_IS_FAST if has_batch else 'false'}"
            wrong = f"{column} > {_NOW} AND ({of_the_error})"
        con.execute(f"UPDATE {name} SET {column} = {value} WHERE {wrong}")
