"""Recording a batch's fate, and with it its rows, in one transaction."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.time import utc_now
from crowdtrace.features.evaluation.publishing import drop_superseded
from crowdtrace.features.links.editions import drop_continued_editions
from crowdtrace.features.people.archive_counts import drop_repeated_counts
from crowdtrace.features.people.collections import OTHER_SETTINGS, count_revisits, fits_collection
from crowdtrace.features.posts.publishing import (
    ABOUT_POSTS,
    keep_versions,
    mark_missing_interactions,
    mark_missing_posts,
    undo_stale_texts,
)
from crowdtrace.pipeline.batch import Audit, Batch, Seal
from crowdtrace.pipeline.erased import keep_out
from crowdtrace.privacy.erasing.images import remove_images
from crowdtrace.privacy.opt_outs import settle_opt_outs
from crowdtrace.store.connection import writing
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.merge import merge
from crowdtrace.store.sql import Connection, scalar, use_low_memory
from crowdtrace.store.tables import REPORT_TABLES, TABLES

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
            use_low_memory(con, batch.home)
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
