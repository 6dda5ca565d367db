"""`import`."""

import getpass
import sys
from contextlib import suppress
from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags, print_rows
from crowdtrace.core.terminal import printable
from crowdtrace.core.text import counted
from crowdtrace.features.imports.options import FileOptions, GraphOptions, ImportOptions

_OF_ANY_POSTS = ("path", "name", "timezone", "date_order", "columns", "encoding", "observed_at")


@click.group("import")
def import_() -> None:
    """Bring in data that you already have."""


@import_.command()
@flags(ImportOptions, *_OF_ANY_POSTS, "platform", "sheet", "server", "by_names")
@click.option("--preview", is_flag=True, help="Show how the file would be read, and store nothing.")
def posts(preview: bool, **given: Any) -> None:
    """Import posts from CSV, TSV, XLSX, JSON or Parquet, plain or packed as .gz, .zst or .zip."""
    options = ImportOptions(kind="posts", **given)
    if preview:
        _preview(options)
    else:
        _run("import", options)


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


@import_.command()
@click.argument("batch_id")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def undo(batch_id: str, yes: bool) -> None:
    """Remove what only this import brought. It shows what would go, and asks."""
    from crowdtrace.features.imports import undo

    home = current_home()
    found = undo.preview_undo(home, batch_id)
    click.echo(printable(f"Batch {batch_id} imported {found.source}."))
    print_rows(["table", "rows removed"], found.removed.items())
    if found.staying:
        click.echo(f"Posts that stay, as other batches have them too: {found.staying:,}.")
    if not (yes or _agrees("Undo this import?")):
        sys.exit("Nothing was removed. --yes undoes it without asking.")
    done = undo.undo(home, batch_id, getpass.getuser())
    click.echo(
        f"Removed {counted(done.removed.total(), 'row')}. Batch {batch_id} is undone, and listed as rejected."
    )


def _agrees(question: str) -> bool:
    with suppress(click.Abort):
        return click.confirm(question, err=True)
    return False


def _preview(options: ImportOptions) -> None:
    from crowdtrace.features.imports.preview import preview

    found = preview(current_home(), options)
    click.echo(f"Tool: {found.tool or 'none recognised, so the columns go by their names'}\n")
    print_rows(["field", "column"], found.columns.items())
    if found.rows:
        click.echo()
        print_rows(list(found.rows[0]), (list(post.values()) for post in found.rows))
    echo_lines(["", found.summary, "Nothing was stored."])


def _run(stage: str, options: FileOptions) -> None:
    from crowdtrace.pipeline.runner import run_command
    from crowdtrace.pipeline.stage import stage_named

    echo_lines(run_command(current_home(), [stage_named(stage)], options))


COMMANDS = (import_,)
