"""`import`."""

from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags
from crowdtrace.features.imports.options import FileOptions, GraphOptions, ImportOptions

_OF_ANY_POSTS = ("path", "name", "timezone", "date_order", "columns", "encoding", "observed_at")


@click.group("import")
def import_() -> None:
    """Bring in data that you already have."""


@import_.command()
@flags(ImportOptions, *_OF_ANY_POSTS, "platform", "sheet")
def posts(**given: Any) -> None:
    """Import a table of posts: CSV, TSV, XLSX, JSON Lines or Parquet, plain, gzipped or zipped."""
    _run("import", ImportOptions(kind="posts", **given))


@import_.command()
@flags(ImportOptions, *_OF_ANY_POSTS)
def stackexchange(**given: Any) -> None:
    """Import a Stack Exchange site, with its commenters, from a folder with Posts.xml and Comments.xml."""
    _run("import", ImportOptions(kind="stackexchange", **given))


@import_.command()
@flags(ImportOptions, *_OF_ANY_POSTS, "sheet")
def weiboscope(**given: Any) -> None:
    """Import Weibo posts and their deletions from a Weiboscope CSV file, plain, gzipped or zipped."""
    _run("import", ImportOptions(kind="weiboscope", **given))


@import_.command()
@flags(GraphOptions)
def graph(**given: Any) -> None:
    """Import and rank a link graph: an edge list, GML, GraphML or GEXF, plain, gzipped or zipped."""
    _run("graph", GraphOptions(**given))


def _run(stage: str, options: FileOptions) -> None:
    from crowdtrace.pipeline.runner import run_command
    from crowdtrace.pipeline.stage import stage_named

    echo_lines(run_command(current_home(), [stage_named(stage)], options))


COMMANDS = (import_,)
