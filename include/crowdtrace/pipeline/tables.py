"""The tables that record each batch, its audit and what it left out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from crowdtrace.store.tables import (
    BATCH_ID,
    SIMULATED,
    Column,
    Erase,
    Period,
    Retain,
    Share,
    Table,
    given_time,
    merged_tables,
    plain,
    pseudonymous,
    unshared,
)

if TYPE_CHECKING:
    from crowdtrace.store.sql import Connection

# What a batch left out. These are stored with its report, whether or not the batch is published.
REPORT_TABLES = ("set_aside", "dropped_records", "failed_rows")
# What `dropped_records` has for a batch's id where rows were removed later. A date follows the second.
BY_ERASE, BY_RETENTION = "erase", "retention-"
# Its reason for the rows of erased people. The table's name follows.
ERASED = "of an erased person: "

_BATCH = BATCH_ID.reused_as("batch_id", "The batch.")
_STAGE = plain("stage", "The stage that made the batch, such as `harvest`.")
_CHECK = plain("check_name", "The check.")
_TABLE = plain("table_name", "The table that the row was meant for.")
_REASON = Column("reason", "Why, in words.", Share.TEXT, Erase.KEEP, Retain.KEEP)
_RECORD = Column("record", "The record as it came.", Share.OMIT, Erase.RECORD, Retain.EMPTY)

TABLES = (
    Table("batches", "A batch.").of(
        _BATCH,
        _STAGE,
        pseudonymous("source", "The source, file, collection, graph or study that it is of.", Erase.SOURCE),
        plain("state", "`published`, `held`, `released` or `rejected`."),
        unshared("run_id", "The command or DAG run that planned it.", Erase.KEEP),
        unshared("parameters", "What it was asked to do, as JSON.", Erase.JSON),
        unshared("inputs", "The files or addresses that it read, as JSON.", Erase.JSON),
        plain("code_version", "The version of Crowdtrace that planned it."),
        SIMULATED,
        # A fast clock's is set back together with the batch's note.
        given_time("created_at", "When it was planned."),
        plain("requests", "How many requests it sent."),
        plain("row_counts", "How many rows it had for each table."),
        unshared("note", "What was done, and why it stopped, in words.", Erase.NOTE),
        plain("decided_at", "When it got its state."),
        unshared("decided_by", "Who released or rejected it.", Erase.KEEP),
        unshared("reason", "Why it was released or rejected.", Erase.NOTE),
    ),
    Table("quality_results", "A check of a batch.").of(
        _BATCH,
        _STAGE,
        _CHECK,
        plain("severity", "`blocking` if a failure holds the batch, else `warning`."),
        plain("passed", "Whether the batch passed."),
        plain("observed", "The figure that the check measured."),
        plain("bound", "Whether the figure must be `at most` or `at least` the threshold."),
        plain("threshold", "The limit that applied."),
        plain("unit", "Of the figure and the threshold: `rows`, `share` or `hours`."),
        plain("description", "What the check measures."),
        plain("audited_at", "When the batch was checked."),
        unshared("expectations", "For a check on rows, each expectation's result, as JSON.", Erase.JSON),
    ),
    Table("dropped_records", "A reason for which records were left out or removed.").of(
        BATCH_ID.reused_as("batch_id", "The batch; `erase` or `retention-DATE` for rows removed later."),
        _REASON,
        plain("records", "How many."),
    ),
    Table("set_aside", "A record that a batch left out.", expiry=(Period.BATCH, "records")).of(
        _BATCH,
        _TABLE,
        _REASON,
        plain("faulty", "False if nothing is wrong with the record itself, as with a repeat."),
        unshared("location", "Where it was, such as a file and a line.", Erase.NOTE),
        _RECORD,
    ),
    # A failed row may be a post, a deleted one or a like, so the shortest period ends it.
    Table(
        "failed_rows", "One of the first rows that failed a check.", expiry=(Period.BATCH_SHORTEST, "records")
    ).of(_BATCH, _CHECK, _TABLE, _RECORD.reused_as("record", "The row, as JSON.")),
)


def staged_tables() -> tuple[str, ...]:
    """The tables for which a batch may have rows."""
    return (*(name for name, table in merged_tables().items() if not table.history_of), *REPORT_TABLES)


def count_removed(con: "Connection", by: str, reasons: Mapping[str, int]) -> None:
    for reason, rows in reasons.items():
        con.execute(
            "INSERT INTO dropped_records (batch_id, reason, records) VALUES (?, ?, ?)", [by, reason, rows]
        )
