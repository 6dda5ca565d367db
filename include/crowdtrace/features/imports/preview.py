"""What an import would do with a file. It reads the whole file, and stores nothing."""

from dataclasses import dataclass
from typing import Any

from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.time import utc_now
from crowdtrace.features.imports.job import Job
from crowdtrace.features.imports.options import ImportOptions
from crowdtrace.features.imports.plan import choose_importer, summarise, timezone_of
from crowdtrace.pipeline.batch import Batch, Manifest
from crowdtrace.store.sql import records, scratch

_FIRST_POSTS = 5
_SHOWN = ("platform", "account_id", "post_id", "created_at", "like_count", "comment_count", "repost_count")


@dataclass(frozen=True)
class Preview:
    tool: str | None
    # Each field's column.
    columns: dict[str, str]
    posts: list[dict[str, Any]]
    summary: str


class _Rehearsal(Job):
    def write(self, table: str, query: str) -> None:
        self.con.execute(f"CREATE VIEW previewed_{table} AS {query}")
        self.written[table] = f"previewed_{table}"

    def write_flag(self, name: str) -> None:
        pass


def preview(home: Home, options: ImportOptions) -> Preview:
    timezone = timezone_of(options)
    _, source, stage = choose_importer(options)
    # It is never planned, so it gets no folder.
    batch = Batch(home, "preview")
    batch.manifest = Manifest(stage="import", source=source, run_id="", code_version="", created_at=utc_now())
    with scratch(home) as con:
        job = _Rehearsal(con, batch, options, timezone)
        with show_progress(lambda: job.progress):
            stage(job)
            dropped = job.validator.report()
        shown = [name for name in _SHOWN if name in con.sql("FROM previewed_posts").columns]
        posts = records(
            con,
            f"SELECT {', '.join(shown)}, left(text, 60) AS text FROM previewed_posts "
            f"ORDER BY input_row NULLS LAST, post_id LIMIT {_FIRST_POSTS}",
        )
        summary = job.note(f"It would import {summarise(job, dropped)}", dropped)
    decided = batch.manifest.parameters
    return Preview(decided.get("tool"), decided["columns_used"], posts, summary)
