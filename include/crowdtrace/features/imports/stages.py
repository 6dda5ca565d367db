"""An import from end to end: stage a batch from the files, audit it, publish it."""

import io
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

from pydantic_core import to_jsonable_python

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.home import Home
from crowdtrace.core.progress import show_progress
from crowdtrace.core.text import counted
from crowdtrace.features.imports.dates import check_timezone
from crowdtrace.features.imports.job import Job
from crowdtrace.features.imports.posts import stage_posts
from crowdtrace.features.imports.repeats import find_same_import, fingerprint
from crowdtrace.features.imports.stackexchange import dump_files, stage_stackexchange
from crowdtrace.features.imports.weiboscope import CHINA_STANDARD_TIME, stage_weiboscope
from crowdtrace.pipeline.audit import check_thresholds
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.command_runs import command_run
from crowdtrace.pipeline.gate import audit, publish
from crowdtrace.pipeline.recovery import recover
from crowdtrace.store.sql import scalar, scratch
from crowdtrace.tabular.options import ImportOptions
from crowdtrace.tabular.unpack import stem

log = logging.getLogger(__name__)

Kind = Literal["posts", "stackexchange", "weiboscope"]

_LARGE_BYTES = 50 * 10**6


@dataclass(frozen=True)
class Imported:
    batch: Batch
    summary: str
    # An earlier import did the same, and this is its batch.
    repeated: bool = False


def run_import(home: Home, kind: Kind, path: Path, options: ImportOptions) -> Imported:
    check_thresholds(home)
    with command_run(home) as run_id:
        recover(home)
        with _loading_the_gate(path):
            imported = stage_import(home, run_id, kind, path, options)
        if not imported.repeated:
            with show_progress(lambda: "Auditing"):
                audit(imported.batch)
            with show_progress(lambda: "Publishing"):
                publish(imported.batch)
    return imported


def stage_import(home: Home, run_id: str, kind: Kind, path: Path, options: ImportOptions) -> Imported:
    """Read the files into a sealed batch. A file that is refused leaves no batch."""
    timezone = options.timezone or (CHINA_STANDARD_TIME if kind == "weiboscope" else "UTC")
    check_timezone(timezone)
    check_encoding(options)
    files, source, stage = _plan(kind, path, options)
    inputs = [fingerprint(file) for file in files]
    given = to_jsonable_python({name: value for name, value in asdict(options).items() if value})
    given["timezone"] = timezone
    if earlier := find_same_import(home, kind, source, inputs, given):
        return Imported(Batch(home, earlier), "nothing", repeated=True)
    manifest = {"source": source, "run_id": run_id, "inputs": inputs, "historical": True}
    with (
        Batch.planning(home, "import", parameters={"kind": kind, "options": given}, **manifest) as batch,
        scratch(home) as con,
    ):
        job = Job(con, batch, options, timezone)
        with show_progress(lambda: job.progress):
            stage(job)
            dropped = job.sorter.write(batch)
        log.info("Times without a zone are read as %s, and all times are stored in UTC.", timezone)
        posts, comments, accounts, deletions = (
            scalar(con, f"SELECT count(*) FROM {batch.rows(table)}")
            for table in ("posts", "comments", "accounts", "verdicts")
        )
        if job.rows_read != posts + comments + sum(dropped.values()):
            raise CrowdtraceError(
                f"Not all {job.rows_read:,} rows of {path} are accounted for. This is a bug."
            )
    kept = counted(posts, "post") + (f" and {counted(comments, 'comment')}" if comments else "")
    if kind == "weiboscope":
        kept += f" and {counted(deletions, 'deletion')}"
    summary = f"{kept} of {counted(accounts, 'account')} from {counted(job.rows_read, 'row')}"
    if dropped:
        summary += "; dropped " + ", ".join(f"{rows:,} ({reason})" for reason, rows in dropped.items())
    batch.finish_collecting(" ".join([f"Read {summary}.", *job.remarks]))
    return Imported(batch, summary)


@contextmanager
def _loading_the_gate(path: Path) -> Iterator[None]:
    """Load Great Expectations, which takes seconds, on the core that reading a large file leaves idle."""
    with ThreadPoolExecutor(1) as background:
        if path.is_file() and path.stat().st_size > _LARGE_BYTES:
            # Arrow loads pandas too, and two threads that both did could meet in an import cycle.
            import_module("pandas")
            background.submit(import_module, "great_expectations")
        yield


def _plan(kind: Kind, path: Path, options: ImportOptions) -> tuple[list[Path], str, Callable[[Job], None]]:
    """The files to read, the name of their source, and the importer."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if kind == "stackexchange":
        files = dump_files(path)
        site = options.name or files[0].parent.resolve().name
        return files, site, lambda job: stage_stackexchange(job, files, site)
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Import the files of a folder one at a time.")
    stage = stage_weiboscope if kind == "weiboscope" else stage_posts
    return [path], options.name or stem(path), lambda job: stage(job, path)


def check_encoding(options: ImportOptions) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {options.encoding}: give one such as cp1252 or gb18030.") from None
