"""Sealing a batch with an account of every record."""

import logging

from crowdtrace.core.text import counted, first_few
from crowdtrace.features.people.checks import WITHIN_A_PAGE
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import records, scalar

log = logging.getLogger(__name__)

_MOST_SHOWN = 20


def seal(batch: Batch) -> None:
    with batch.connect() as con:
        captures, pairs = (
            scalar(con, f"SELECT count(*) FROM {table}") for table in ("captures", "co_mentions")
        )
        unused = con.execute(
            "SELECT reason, records FROM dropped_records WHERE NOT starts_with(reason, ?) ORDER BY 2 DESC, 1",
            [WITHIN_A_PAGE],
        ).fetchall()
        aside = scalar(con, "SELECT count(*) FROM set_aside")
        for row in records(con, f"FROM set_aside LIMIT {_MOST_SHOWN}"):
            log.warning("%s: %s. %s", _shown(row["location"]), row["reason"], _shown(row["record"]))
        unread = records(con, "SELECT location, problem FROM archive_files WHERE problem IS NOT NULL")
    if aside > _MOST_SHOWN:
        log.warning("And %s more. The table set_aside lists them all.", f"{aside - _MOST_SHOWN:,}")
    total = captures + sum(count for _, count in unused)
    note = f"Found {counted(pairs, 'co-mention')} in {counted(captures, 'capture')}"
    note += f", of {counted(total, 'record')}"
    if unused:
        note += "; not used: " + ", ".join(f"{count:,} ({reason})" for reason, count in unused)
    note += "."
    failure = None
    if unread and not captures:
        failure = first_few([_shown(f"{row['location']}: {row['problem']}") for row in unread])
        note += f" Not read: {failure}."
    with Ledger(batch.home) as ledger:
        batch.finish_collecting(note, ledger.spent_by_batch(batch.id), failure)


def _shown(text: str) -> str:
    """An archive's own text must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:1000])
