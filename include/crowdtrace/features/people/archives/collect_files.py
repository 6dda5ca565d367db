"""Collecting a shard of files: read them, and stage the captures of the run's window."""

import shutil
from pathlib import Path

from msgspec import json

from crowdtrace.features.people.archives.job import Input, Job
from crowdtrace.features.people.archives.pieces import lines_of
from crowdtrace.features.people.archives.readings import (
    Reading,
    forget_old_readings,
    holding_folders,
    read_files,
)
from crowdtrace.features.people.archives.rows import REPEATED, Tally, collection_entry, file_entry, seal
from crowdtrace.features.people.collections import OUTSIDE_THE_DATES, WHOLE_FILE_COUNTS
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Entry, Journal
from crowdtrace.privacy.erasing.caches import ErasedPeople
from crowdtrace.store.sql import scratch


def collect_files(batch: Batch, job: Job) -> None:
    forget_old_readings(batch.home)
    with holding_folders(batch.home, job) as folders:
        readings = read_files(batch, job, folders)
        batch.journal_file.unlink(missing_ok=True)
        with Journal(batch) as journal:
            journal.append(collection_entry(job, batch.manifest.created_at))
            seen: set[str] = set()
            for given, folder, reading in zip(job.inputs, folders, readings, strict=True):
                _stage(journal, job, given, folder, reading, seen)
            journal.write_rows()
        if job.shares_readings:
            _stage_whole_file_counts(batch, job, readings)
        seal(batch)
        erased = ErasedPeople(batch.home)
        for folder, reading in zip(folders, readings, strict=True):
            if not job.shares_readings or (erased and _names_any(erased, folder, reading)):
                shutil.rmtree(folder)


def _names_any(erased: ErasedPeople, folder: Path, reading: Reading) -> bool:
    """Whether a reading names an erased person. A "no" is cached, as each day of a backfill asks again."""
    free_of = folder / "free-of"
    if free_of.exists() and free_of.read_bytes() == erased.hashes.encode():
        return False
    # A file that could not be read to its end may have left pieces that `reading` does not list.
    if reading.problem:
        return True
    for piece in reading.pieces:
        for line in lines_of(folder, piece):
            pairs = json.decode(line.rows).get("co_mentions", ())
            persons = (pair[column] for pair in pairs for column in ("person1", "person2"))
            if erased.among(persons) or erased.in_text(bytes(line.rows).decode()):
                return True
    free_of.write_bytes(erased.hashes.encode())
    return False


def _stage_whole_file_counts(batch: Batch, job: Job, readings: list[Reading]) -> None:
    counts = [
        {"location": given.location, "reason": reason, "records": records}
        for given, reading in zip(job.inputs, readings, strict=True)
        for piece in reading.pieces
        for reason, records in piece.tally.unused.items()
    ]
    if counts:
        with scratch(batch.home) as con:
            batch.write_plan(con, WHOLE_FILE_COUNTS, "SELECT unnest(?, max_depth := 2)", [counts])


def _stage(journal: Journal, job: Job, given: Input, folder: Path, reading: Reading, seen: set[str]) -> None:
    tally, captures = Tally(), 0
    for piece in reading.pieces:
        tally.add(piece.tally)
        for line in lines_of(folder, piece):
            if line.captured_at and line.captured_at not in job.window:
                tally.leave(OUTSIDE_THE_DATES)
            elif line.capture_id in seen:
                tally.leave(REPEATED)
            else:
                journal.append(Entry(json.decode(line.rows)))
                if line.capture_id:
                    seen.add(line.capture_id)
                    captures += 1
    facts = {
        "sha256": reading.sha256,
        "bytes": reading.bytes,
        "captures": captures,
        "problem": reading.problem,
    }
    # This row marks the file as finished, so it comes after the file's other rows.
    version = None if reading.problem else given.version
    journal.append(file_entry(job, given, tally, version=version, **facts))
