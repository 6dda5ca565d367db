"""Where an export's rows came from: the code, the inputs and the results of the quality checks."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from crowdtrace.core.time import utc_now
from crowdtrace.core.version import code_version
from crowdtrace.exports.content import Rows
from crowdtrace.exports.gaps import find_gaps, find_unobservable
from crowdtrace.exports.scope import Scope
from crowdtrace.features.people.archive_counts import ALREADY_STORED, OUTSIDE_THE_DATES
from crowdtrace.features.people.checks import WITHIN_A_PAGE
from crowdtrace.store.sql import Connection, records, scalar
from crowdtrace.store.tables import BY_ERASE, BY_RETENTION

_BEHIND = "(FROM batches SEMI JOIN behind USING (batch_id))"
_SOURCES = f"""
SELECT source, stage, simulated, count(*) AS batches, min(created_at) AS first_at, max(created_at) AS last_at,
    list(DISTINCT code_version ORDER BY code_version) AS code_versions
FROM {_BEHIND} GROUP BY ALL ORDER BY ALL"""
_CHECKS = """
SELECT stage, check_name, any_value(description) AS description, any_value(unit) AS unit,
    count(*) AS batches, count(*) FILTER (NOT passed) AS failed, min(observed) AS lowest,
    max(observed) AS highest, arg_max(batch_id, audited_at) FILTER (NOT passed) AS last_failed_batch
FROM quality_results SEMI JOIN behind USING (batch_id) GROUP BY ALL ORDER BY stage, check_name"""
# A batch that was kept out gave no rows, so it is found by its source.
_STOPPED = f"""
SELECT batch_id, stage, source, state, created_at, reason,
    (SELECT list(check_name ORDER BY check_name) FROM quality_results q
        WHERE q.batch_id = b.batch_id AND NOT passed) AS failed_checks
FROM batches b
WHERE state = 'released' AND batch_id IN (FROM behind)
    OR state IN ('held', 'rejected')
        AND (source IN (SELECT source FROM {_BEHIND}) OR NOT EXISTS (FROM behind))
ORDER BY created_at, batch_id"""
_DAMAGED = "set aside: damaged record: "
# `dropped_records` also counts the rows of `set_aside`. An archive's counts are with the first batch that
# read the file, or the last that asked the index, though the exported rows may come from others.
_LEFT_OUT = f"""
WITH readers AS (
    SELECT batch_id FROM archive_files
    WHERE collection IN (SELECT source FROM {_BEHIND} WHERE stage = 'extract') AND (
        sha256 IS NULL OR location IN (SELECT location FROM archive_files SEMI JOIN behind USING (batch_id)))
)
SELECT reason, sum(records)::BIGINT AS records FROM (
    SELECT d.reason, records FROM dropped_records d JOIN batches USING (batch_id)
    WHERE CASE
        WHEN stage != 'extract' OR d.reason ^@ '{WITHIN_A_PAGE}' THEN batch_id IN (FROM behind)
        -- Other batches took these.
        WHEN d.reason = '{ALREADY_STORED}' THEN false
        WHEN d.reason = '{OUTSIDE_THE_DATES}' AND json_exists(parameters, 'day') THEN false
        ELSE batch_id IN (FROM readers) AND NOT d.reason ^@ '{_DAMAGED}'
    END
    -- By its place in the file, since stored backfills may list a damaged record once for each day.
    UNION ALL SELECT reason, max(records) FROM (
        SELECT batch_id, location, 'set aside: ' || reason AS reason, count(*) AS records
        FROM set_aside SEMI JOIN readers USING (batch_id) GROUP BY ALL
    ) WHERE reason ^@ '{_DAMAGED}' GROUP BY location, reason
) GROUP BY ALL ORDER BY ALL"""
# Of the whole store, as nothing is left to tell whose rows they were.
_REMOVED = f"""
SELECT reason, sum(records)::BIGINT AS records FROM dropped_records
WHERE batch_id = '{BY_ERASE}' OR batch_id ^@ '{BY_RETENTION}' GROUP BY ALL ORDER BY ALL"""
_IMPORTED = f"SELECT DISTINCT inputs FROM {_BEHIND} WHERE contains(inputs, '\"sha256\"') ORDER BY 1"
_ARCHIVES = (
    "SELECT DISTINCT location, sha256 FROM archive_files SEMI JOIN behind USING (batch_id) ORDER BY ALL"
)


def describe(
    con: Connection, what: str, parameters: Mapping[str, object], scope: Scope, rows: Rows | None = None
) -> dict[str, Any]:
    """Of the batches that `rows` name, if all do, and else of every batch that has rows in the scope."""
    _find_batches(con, scope, rows)
    imported = [file for (files,) in con.execute(_IMPORTED).fetchall() for file in json.loads(files)]
    description = {
        "what": what,
        "parameters": dict(parameters),
        "simulated": scalar(con, f"SELECT coalesce(bool_or(simulated), false) FROM {_BEHIND}"),
        "exported_at": utc_now(),
        "code_version": code_version(),
        "sources": records(con, _SOURCES),
        "inputs": [file for file in imported + records(con, _ARCHIVES) if file.get("sha256")],
        "quality": {
            "checks": records(con, _CHECKS),
            "stopped_batches": records(con, _STOPPED),
            "left_out": records(con, _LEFT_OUT),
            "removed_from_store": records(con, _REMOVED),
        },
        "gaps": find_gaps(con, scope),
        "not_observable": find_unobservable(con, scope),
    }
    con.execute("DROP TABLE behind")
    return description


def _find_batches(con: Connection, scope: Scope, rows: Rows | None) -> None:
    con.execute("CREATE TEMP TABLE behind (batch_id VARCHAR)")
    named = _named_batches(rows) if rows and rows.count else {None}
    if None not in named:
        con.register("named", pl.DataFrame({"batch_id": list(named)}).to_arrow())
        con.execute("INSERT INTO behind SELECT batch_id FROM batches SEMI JOIN named USING (batch_id)")
        con.unregister("named")
        if scalar(con, "SELECT count(*) FROM behind") == len(named):
            return
    for table in scope.tables_with("batch_id"):
        con.execute(
            f"INSERT INTO behind SELECT DISTINCT batch_id FROM {scope.rows(table)} EXCEPT FROM behind"
        )


def _named_batches(rows: Rows) -> set[str | None]:
    if "batch_id" not in rows.schema.names:
        return {None}
    unique = (batch["batch_id"].unique().to_pylist() for batch in rows.batches())
    return {None if name is None else str(name) for names in unique for name in names}
