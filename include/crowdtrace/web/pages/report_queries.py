"""One batch's report: from the store, or from the batch's own folder until the store knows it."""

import json
from contextlib import suppress
from dataclasses import dataclass

import duckdb

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.checks import NOTHING_COLLECTED, all_checks, read_problems
from crowdtrace.store.connection import reading
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.paging import Paged, Row, read_page


@dataclass(frozen=True)
class Report:
    batch: Row
    checks: list[Row]
    dropped: list[Row]
    set_aside: Paged
    failed_rows: list[Row]
    # The accounts or files that could not be read, for as long as the batch's folder is kept.
    problems: list[Row]

    @property
    def collected_nothing(self) -> bool:
        return any(check["check_name"] == NOTHING_COLLECTED for check in self.checks)

    @property
    def warnings(self) -> list[Row]:
        return [check for check in self.checks if not check["passed"] and check["severity"] == "warning"]

    @property
    def blockers(self) -> list[Row]:
        return [check for check in self.checks if not check["passed"] and check["severity"] == "blocking"]

    @property
    def releasable(self) -> bool:
        essential = {check.name for check in all_checks().values() if check.essential}
        return not any(check["check_name"] in essential for check in self.blockers)


def read_report(home: Home, batch_id: str, rows_page: int) -> Report | None:
    """From the store, or from the batch's own folder until the store knows it."""
    key = {"batch": batch_id}
    with reading(home) as con:
        for batch in records(con, "FROM batches WHERE batch_id = $batch", key):
            batch.update({name: json.loads(batch[name]) for name in ("parameters", "inputs")})
            checks = records(con, "FROM quality_results WHERE batch_id = $batch", key)
            return _report(home, con, batch, checks, "batch_id = $batch", key, rows_page)
    try:
        return _staged_report(Batch(home, batch_id), rows_page)
    except InputError:
        return None


def _staged_report(staged: Batch, rows_page: int) -> Report:
    manifest, seal, audit = staged.manifest, staged.seal, staged.audit
    with Ledger(staged.home) as ledger:
        requests = ledger.spent_by_batch(staged.id)
    batch = {
        **manifest.model_dump(exclude={"job"}),
        "batch_id": staged.id,
        "state": "staged",
        "requests": requests,
        "note": seal.note if seal else None,
        "row_counts": seal.row_counts if seal else {},
    }
    checks = [{**dict(result), "audited_at": audit.audited_at} for result in audit.results] if audit else []
    with staged.connect() as con:
        return _report(staged.home, con, batch, checks, "true", {}, rows_page)


def _report(
    home: Home, con: Connection, batch: Row, checks: list[Row], own: str, key: Row, rows_page: int
) -> Report:
    dropped = f"SELECT reason, sum(records) AS records FROM dropped_records WHERE {own} GROUP BY 1"
    # By length first, so that line 9 comes before line 10.
    order = "faulty DESC, table_name, length(location), location, reason, record"
    problems: list[Row] = []
    # The rest of the report is in the store, so a damaged file costs only this list.
    with suppress(duckdb.Error):
        problems = read_problems(Batch(home, batch["batch_id"]), batch["stage"])
    return Report(
        batch,
        sorted(checks, key=lambda check: (check["passed"], check["severity"], check["check_name"])),
        records(con, f"{dropped} ORDER BY 2 DESC, 1", key),
        read_page(con, f"FROM set_aside WHERE {own}", order, key, rows_page, 10),
        records(con, f"SELECT *, '' AS location FROM failed_rows WHERE {own} ORDER BY ALL", key),
        problems,
    )
