"""Recording a batch's fate, and with it its rows, in one transaction."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from crowdtrace._errors import CrowdtraceError
from crowdtrace._time import utc_now
from crowdtrace.store._archive_counts import drop_repeated_counts
from crowdtrace.store._batch import Audit, Batch, Seal
from crowdtrace.store._collections import OTHER_SETTINGS, count_revisits, fits_collection
from crowdtrace.store._evaluations import drop_superseded
from crowdtrace.store._graphs import drop_continued_editions
from crowdtrace.store._ledger import Ledger
from crowdtrace.store._merge import merge
from crowdtrace.store._missing import ABOUT_POSTS, mark_missing_interactions, mark_missing_posts
from crowdtrace.store._opt_outs import settle_opt_outs
from crowdtrace.store._sql import Connection, be_frugal, scalar
from crowdtrace.store._store import writing
from crowdtrace.store._tables import REPORT_TABLES, TABLES
from crowdtrace.store._versions import keep_versions, undo_stale_texts
from crowdtrace.store.erasing._images import remove_images
from crowdtrace.store.erasing._register import Register
from crowdtrace.store.erasing._staged import keep_out

State = Literal["published", "held", "released", "rejected"]


@dataclass(frozen=True)
class Decision:
    state: State
    by: str | None = None
    reason: str | None = None


def record(batch: Batch, decision: Decision) -> State:
    """Apply the decision, and return the batch's state. Only a held batch can change; replays do nothing."""
    seal, audit = batch.seal, batch.audit
    if seal is None or audit is None:
        step = "audited" if seal else "collected to the end"
        raise CrowdtraceError(
            f"Batch {batch.id} was not {step}. It stays staged, and a later run takes it up."
        )
    with _writing_without_the_erased(batch, seal) as (con, seal):
        if batch.manifest.stage == "webcrawl":
            be_frugal(con, batch.home)
        state: State | None = scalar(con, "SELECT state FROM batches WHERE batch_id = ?", [batch.id])
        if state is None or state == "held":
            extracted = batch.manifest.stage == "extract"
            if extracted and decision.state in ("published", "released") and not fits_collection(con, batch):
                decision = Decision("rejected", reason=OTHER_SETTINGS)
            state = decision.state
            _write_report(con, batch, seal, audit, decision)
            if state in ("published", "released"):
                if extracted:
                    drop_repeated_counts(con, batch)
                # An import's other text for a post is more likely another export's spelling than an edit.
                has_versions = "posts" in seal.row_counts and batch.manifest.stage != "import"
                if has_versions:
                    keep_versions(con, batch)
                for table in TABLES.values():
                    if (table.history_of or table.name) in seal.row_counts:
                        merge(con, batch, table)
                if has_versions:
                    undo_stale_texts(con, batch)
                if seal.row_counts.keys() & ABOUT_POSTS:
                    mark_missing_posts(con, batch)
                if "listings" in seal.row_counts:
                    mark_missing_interactions(con, batch)
                if batch.manifest.stage == "crawl":
                    settle_opt_outs(con, batch)
                if "captures" in seal.row_counts:
                    count_revisits(con, batch)
                if "evaluations" in seal.row_counts:
                    drop_superseded(con, batch)
                if "edition_pages" in seal.row_counts:
                    drop_continued_editions(con, batch)
    if state != "held":
        with Ledger(batch.home) as ledger:
            ledger.release_claims(batch.id)
    if batch.seal and "saved_images" in batch.seal.row_counts:
        remove_images(batch.home)
    batch.close()
    return state


@contextmanager
def _writing_without_the_erased(batch: Batch, seal: Seal) -> Iterator[tuple[Connection, Seal]]:
    """The batch is cleaned before the store is taken, and again if someone is erased in between."""
    while True:
        register = Register(batch.home)
        cleaned = keep_out(batch, register, seal)
        with writing(batch.home) as con:
            if register.is_current():
                yield con, cleaned
                return


def _write_report(con: Connection, batch: Batch, seal: Seal, audit: Audit, decision: Decision) -> None:
    for table in ("batches", "quality_results", *REPORT_TABLES):
        con.execute(f"DELETE FROM {table} WHERE batch_id = ?", [batch.id])
    for table in REPORT_TABLES:
        con.execute(
            f"INSERT INTO {table} BY NAME SELECT *, ? AS batch_id FROM {batch.rows(table)}", [batch.id]
        )
    manifest = batch.manifest
    identity = {"batch_id": batch.id, "stage": manifest.stage}
    results = [
        {**identity, **result.model_dump(), "audited_at": audit.audited_at} for result in audit.results
    ]
    _insert(con, "quality_results", results)
    summary = {
        **identity,
        **manifest.model_dump(include={"source", "run_id", "code_version", "simulated", "created_at"}),
        **seal.model_dump(include={"requests", "note"}),
        "row_counts": {"key": list(seal.row_counts), "value": list(seal.row_counts.values())},
        "parameters": json.dumps(manifest.parameters),
        "inputs": json.dumps(manifest.inputs),
        "state": decision.state,
        "decided_at": utc_now(),
        "decided_by": decision.by,
        "reason": decision.reason,
    }
    _insert(con, "batches", [summary])


def _insert(con: Connection, table: str, rows: list[dict[str, object]]) -> None:
    names = list(rows[0])
    values = ", ".join([f"({', '.join('?' * len(names))})"] * len(rows))
    con.execute(
        f"INSERT INTO {table} ({', '.join(names)}) VALUES {values}", [row[n] for row in rows for n in names]
    )
