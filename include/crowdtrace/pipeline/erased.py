"""Taking erased people out of a batch's files. Every batch passes through here before it is published."""

import logging
from pathlib import Path

from pydantic import BaseModel

from crowdtrace.core.files import write_atomically
from crowdtrace.core.text import counted
from crowdtrace.pipeline.batch import STAGED_TABLES, Batch, Seal
from crowdtrace.pipeline.journal import Journal
from crowdtrace.privacy.erasing.cleaner import Cleaner
from crowdtrace.privacy.erasing.images import note_images
from crowdtrace.privacy.erasing.names import ANY, Names
from crowdtrace.privacy.erasing.recognise import Recogniser
from crowdtrace.privacy.erasing.relations import Relation
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import Connection, literal, path_literal, scalar, scratch
from crowdtrace.store.tables import TABLES

log = logging.getLogger(__name__)

ERASED = "of an erased person: "
CUT_SHORT = "An erasure cut its run short. This is what it had collected."
# These tell which rows of the others are theirs, so a kill must not find them cleaned first.
_LAST = ("comments", "posts", "edition_nodes")
# A later run does whatever such a batch left undone.
_MAY_BE_CUT_SHORT = ("harvest", "crawl", "watch", "evaluate")


def keep_out(batch: Batch, register: Register, seal: Seal) -> Seal:
    """Clean a sealed batch, and return its seal with the rows that it has now."""
    if not register:
        return seal
    with batch.working():
        clean_batch(batch, Recogniser(register))
        seal = batch.seal or seal
        with scratch(batch.home) as con:
            counts = {table: _count(con, batch, table) for table in (*seal.row_counts, "dropped_records")}
    if lost := sum(seal.row_counts[table] - counts[table] for table in seal.row_counts if table in TABLES):
        log.warning("Batch %s: left out %s of erased people.", batch.id, counted(lost, "row"))
    return seal.model_copy(update={"row_counts": {table: count for table, count in counts.items() if count}})


def clean_batch(batch: Batch, recogniser: Recogniser) -> bool:
    """Call this within `batch.working()`. Return whether the batch named anyone.

    One that is not sealed yet is sealed as it stands, since its journal and its plan must agree.
    """
    manifest, sealed = batch.manifest, batch.seal is not None
    for left_by_a_kill in batch.path.rglob("*.draft"):
        left_by_a_kill.unlink()
    if journalled := not sealed and batch.journal_file.exists():
        with Journal(batch) as journal:
            journal.write_rows()
    with scratch(batch.home) as con:
        files = files_of(con, batch)
        relations = list(files.values())
        recogniser.read_tables(con, relations)
        recogniser.read_text(manifest.model_dump_json() + (batch.seal.note if batch.seal else ""))
        named = False
        if recogniser.names:
            cleaner = Cleaner(con, recogniser.names, relations)
            touched = {file: r for file, r in files.items() if any(cleaner.effect(r))}
            named = bool(touched) or _in_journal(batch, recogniser.names)
            if named and not sealed and (journalled or manifest.stage in _MAY_BE_CUT_SHORT):
                _cut_short(batch)
            if touched:
                batch.forget_checksums()
            note_images(con, cleaner, relations, recogniser.register)
            for file, relation in sorted(touched.items(), key=lambda item: _turn(item[1])):
                if file.exists():
                    with write_atomically(file) as draft:
                        con.execute(f"COPY ({cleaner.kept(relation)}) TO {literal(draft)} (FORMAT parquet)")
            named |= _clean_reports(batch, recogniser.names)
        if seal := batch.seal:
            batch.journal_file.unlink(missing_ok=True)
            _count_left_out(con, batch, seal)
    return named


def files_of(con: Connection, batch: Batch) -> dict[Path, Relation]:
    rows = {
        file: Relation.of(con, file.stem, batch.rows(file.stem))
        for file in sorted(batch.path.glob("rows/*.parquet"))
        if file.stem in STAGED_TABLES
    }
    for file in sorted(batch.path.glob("plan/*.parquet")):
        planned = f"read_parquet({path_literal(file)}, hive_partitioning = false)"
        rows[file] = Relation.of(con, f"planned_{file.stem}", planned, _platform(batch))
    return rows


def _platform(batch: Batch) -> str:
    source = batch.manifest.job.get("source")
    given = source.get("platform") if isinstance(source, dict) else batch.manifest.parameters.get("platform")
    return given or ANY


def _turn(relation: Relation) -> int:
    return _LAST.index(relation.name) if relation.name in _LAST else -1


def _in_journal(batch: Batch, names: Names) -> bool:
    """A journal also has the lines that later ones replaced."""
    if not batch.journal_file.exists():
        return False
    with batch.journal_file.open(encoding="utf-8", errors="replace") as lines:
        return any(names.in_text(line, _platform(batch)) for line in lines)


def _cut_short(batch: Batch) -> None:
    if batch.manifest.stage == "evaluate":
        # Part of a study's rows would replace all of an earlier evaluation's.
        for file in (batch.path / "rows").iterdir():
            file.unlink()
    with Ledger(batch.home) as ledger:
        batch.finish_collecting(CUT_SHORT, ledger.spent_by_batch(batch.id))
    log.warning("Batch %s was cut short. If it was part of a backfill, run its dates again.", batch.id)


def _clean_reports(batch: Batch, names: Names) -> bool:
    manifest, seal = batch.manifest, batch.seal
    fields = {"job": names.without_their_accounts(manifest.job, _platform(batch))}
    if seal:
        fields |= {name: names.clean_value(getattr(manifest, name)) for name in ("parameters", "inputs")}
    if manifest.stage == "import":
        fields["source"] = names.clean_note(manifest.source)
    batch.manifest = manifest.model_copy(update=fields)
    reports: list[tuple[str, BaseModel, BaseModel]] = [("manifest.json", manifest, batch.manifest)]
    if seal:
        notes = names.clean_value(seal.model_dump(include={"note", "failure"}))
        reports.append(("sealed.json", seal, seal.model_copy(update=notes)))
    changed = [(name, new) for name, old, new in reports if new != old]
    for name, report in changed:
        with write_atomically(batch.path / name) as draft:
            draft.write_text(report.model_dump_json(indent=1), encoding="utf-8")
    return bool(changed)


def _count_left_out(con: Connection, batch: Batch, seal: Seal) -> None:
    """The seal keeps its first counts, so this comes out right however often it is done or cut off."""
    lost = {
        ERASED + table: count - _count(con, batch, table)
        for table, count in seal.row_counts.items()
        if table in TABLES
    }
    if rows := [f"({literal(reason)}, {count})" for reason, count in lost.items() if count]:
        batch.write_rows(
            con,
            "dropped_records",
            f"""SELECT reason, records FROM {batch.rows("dropped_records")} WHERE NOT reason ^@ '{ERASED}'
            UNION ALL VALUES {", ".join(rows)}""",
        )


def _count(con: Connection, batch: Batch, table: str) -> int:
    count: int = scalar(con, f"SELECT count(*) FROM {batch.rows(table)}")
    return count
