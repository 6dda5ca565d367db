"""Batches that collected nothing. They are published, as they record why, but are no success."""

from crowdtrace.features.people.archive_counts import ALREADY_STORED, OUTSIDE_THE_DATES
from crowdtrace.pipeline.batch import Batch, Stage
from crowdtrace.pipeline.check import Check
from crowdtrace.store.sql import records, scratch

# Any one of these shows that a stage got an answer.
_FINDINGS = (
    *("posts", "comments", "likes", "captures", "lookups"),
    *(f"{table} WHERE problem IS NULL" for table in ("feed_walks", "listings", "watched_accounts")),
    "source_accounts WHERE state = 'ok' AND NOT EXISTS (FROM feed_walks)",
    "edition_nodes WHERE ranked",
    f"dropped_records WHERE reason IN ('{ALREADY_STORED}', '{OUTSIDE_THE_DATES}')",
)
NOTHING_COLLECTED = Check(
    "nothing_collected",
    "Batches that collected nothing",
    "SELECT 1 WHERE getvariable('collect_failed') OR NOT ("
    + " OR ".join(f"EXISTS (FROM {rows})" for rows in _FINDINGS)
    + ")",
    severity="warning",
)
# SQL for their ids in the store.
EMPTY_BATCHES = f"(SELECT batch_id FROM quality_results WHERE check_name = '{NOTHING_COLLECTED.name}')"

# For each stage, the tables that record a problem, and the column that names what has it.
_PROBLEMS: dict[Stage, dict[str, str]] = {
    "harvest": {"source_accounts": "given_as", "feed_walks": "account_id"},
    "crawl": {"listings": "account_id"},
    "watch": {"source_accounts": "given_as", "watched_accounts": "account_id"},
    "extract": {"archive_files": "location"},
}


def read_problems(batch: Batch, stage: Stage, most: int = 50) -> list[dict[str, object]]:
    """The first accounts or files that the batch could not read, with each `problem` and their `total`."""
    if stage not in _PROBLEMS:
        return []
    found = " UNION ".join(
        f"SELECT {name} AS name, problem FROM {batch.rows(table)} WHERE problem IS NOT NULL GROUP BY ALL"
        for table, name in _PROBLEMS[stage].items()
    )
    query = f"""SELECT coalesce(given_as, name) AS name, problem, count(*) OVER () AS total FROM ({found})
        LEFT JOIN (
            SELECT account_id AS name, min(given_as) AS given_as FROM {batch.rows("source_accounts")}
            GROUP BY 1
        ) USING (name) ORDER BY ALL LIMIT {most:d}"""
    with scratch(batch.home) as con:
        return records(con, query)
