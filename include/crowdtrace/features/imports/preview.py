"""What an import would do with a file. It reads the whole file, and stores nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.time import utc_now
from crowdtrace.features.imports.graphs.edge_lists import LINK_FIELDS, NODE_FIELDS
from crowdtrace.features.imports.graphs.edition import LINKS
from crowdtrace.features.imports.graphs.plan import count_edition, look_up_graph, read_edition, table_options
from crowdtrace.features.imports.job import Job
from crowdtrace.features.imports.options import GraphOptions, ImportOptions, UploadOptions
from crowdtrace.features.imports.plan import choose_importer, summarise, timezone_of
from crowdtrace.features.imports.post_names import NAMES
from crowdtrace.features.imports.uploads import Upload
from crowdtrace.features.imports.weiboscope import WEIBOSCOPE_FIELDS
from crowdtrace.features.people import ArchiveOptions, first_captures
from crowdtrace.features.posts import read_choices
from crowdtrace.pipeline.batch import Batch, Manifest
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import first_column, records, scalar, scratch

log = logging.getLogger(__name__)

_FIRST_ROWS = 5
_SHOWN = ("platform", "account_id", "post_id", "created_at", "like_count", "comment_count", "repost_count")


@dataclass(frozen=True)
class Choices:
    """What a user may choose from."""

    fields: list[str] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Preview:
    # Of the source, the graph or the collection.
    name: str
    summary: str
    # The first posts, links or captures.
    rows: list[dict[str, Any]]
    tool: str | None = None
    # Each field's column.
    columns: dict[str, str] = field(default_factory=dict)
    choices: Choices = field(default_factory=Choices)
    # The ids of those first posts that the file says are gone, other than by a moderator's hand.
    withdrawn: list[str] = field(default_factory=list)


class UnreadableError(InputError):
    """The file is refused as it is read now. Another choice from its `choices` may mend that."""

    def __init__(self, message: str, choices: Choices) -> None:
        super().__init__(message)
        self.choices = choices


class _Rehearsal(Job):
    def write(self, table: str, query: str) -> None:
        self.con.execute(f"CREATE VIEW previewed_{table} AS {query}")
        self.written[table] = f"previewed_{table}"

    def write_flag(self, name: str) -> None:
        pass

    def choices(self, fields: list[str]) -> Choices:
        headers = list(dict.fromkeys(filter(None, self.headers)))
        return Choices(fields if headers else [], headers)


def preview_upload(home: Home, upload: Upload, asked: UploadOptions) -> Preview:
    _, options = upload.stage_for(asked)
    if isinstance(options, ArchiveOptions):
        summary = f"It would add the pages of these archives to the collection {options.name}."
        return Preview(str(options.name), summary, first_captures(home, upload.files, _FIRST_ROWS))
    if isinstance(options, GraphOptions):
        _warn_of_replacing(home, options)
        return _preview_graph(home, options)
    assert isinstance(options, ImportOptions)
    _warn_of_joining(home, options)
    return preview(home, options)


def _warn_of_replacing(home: Home, options: GraphOptions) -> None:
    """An upload is named after its file, and tools give unrelated files one name, such as edges.csv."""
    name, _ = look_up_graph(home, options, [])
    with reading(home) as con:
        if scalar(con, "SELECT EXISTS (FROM graphs WHERE graph = ?)", [name]):
            log.warning("This would replace the graph %s. To keep both, give this one another --name.", name)


def _warn_of_joining(home: Home, options: ImportOptions) -> None:
    _, name, _ = choose_importer(options)
    with reading(home) as con:
        taken = {source.lower() for source in read_choices(con)["sources"]}
    if name.lower() in taken:
        log.warning(
            "The store already has posts under the name %s. These would join them, and update any with the "
            "same account and id. If the file is of something else, give it another --name. To replace an "
            "import that was read wrongly, first run `crowdtrace import undo`.",
            name,
        )


def preview(home: Home, options: ImportOptions) -> Preview:
    _, source, stage = choose_importer(options)
    fields = list(WEIBOSCOPE_FIELDS if options.kind == "weiboscope" else NAMES)
    with _rehearsing(home, source, options, fields) as (job, manifest):
        stage(job)
        dropped, con = job.validator.report(), job.con
        shown = [name for name in _SHOWN if name in con.sql("FROM previewed_posts").columns]
        posts = records(
            con,
            f"SELECT {', '.join(shown)}, left(text, 60) AS text FROM previewed_posts "
            f"ORDER BY input_row NULLS LAST, post_id LIMIT {_FIRST_ROWS}",
        )
        summary = job.note(f"It would import {summarise(job, dropped)}", dropped)
        tool = manifest.parameters.get("tool")
        found = Preview(source, summary, posts, tool, job.columns_used, job.choices(fields))
        if "verdicts" not in job.written:
            return found
        gone = (
            "SELECT post_id FROM previewed_verdicts WHERE cause != 'moderator' AND list_contains(?, post_id)"
        )
        return replace(
            found, withdrawn=first_column(con, gone, [[post["post_id"] for post in posts] or [""]])
        )


def _preview_graph(home: Home, asked: GraphOptions) -> Preview:
    name, _ = look_up_graph(home, asked, [])
    fields = [*LINK_FIELDS, *(NODE_FIELDS if asked.nodes_file else ())]
    with _rehearsing(home, name, table_options(asked), fields) as (job, _manifest):
        directed = read_edition(job, asked, home.folder("tmp"))
        dropped = job.validator.report()
        summary = job.note(f"It would import {count_edition(job, asked, directed)} as {name}", dropped)
        first = f"SELECT source, target, weight FROM ({LINKS}) ORDER BY ALL LIMIT {_FIRST_ROWS}"
        return Preview(name, summary, records(job.con, first), None, job.columns_used, job.choices(fields))


@contextmanager
def _rehearsing(
    home: Home, source: str, options: ImportOptions, fields: list[str]
) -> Iterator[tuple[_Rehearsal, Manifest]]:
    timezone = timezone_of(options)
    # It is never planned, so it gets no folder.
    batch = Batch(home, "preview")
    batch.manifest = Manifest(stage="import", source=source, run_id="", code_version="", created_at=utc_now())
    with scratch(home) as con:
        job = _Rehearsal(con, batch, options, timezone)
        try:
            with show_progress(lambda: job.progress):
                yield job, batch.manifest
        except InputError as error:
            raise UnreadableError(str(error), job.choices(fields)) from error
