"""`crowdtrace import`: users' own files, through the same gate as collected data."""

import gc
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import click

from crowdtrace.cli.toolkit import current_home
from crowdtrace.core.terminal import printable
from crowdtrace.core.time import to_instant


def _columns(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        field, equals, header = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.BadParameter(f"{pair!r} is not FIELD=HEADER, such as like_count=Hearts.")
        if columns.setdefault(field, header) != header:
            raise click.BadParameter(f"{field} is given twice.")
    return columns


def _instant(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else to_instant(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _label(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty.")
    return text and text.strip()


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("path", type=click.Path(path_type=Path)),
        click.option("--name", callback=_label, help="The account id, where the file has none."),
        click.option(
            "--timezone",
            callback=_label,
            metavar="ZONE",
            help="The zone of times that name none, such as Asia/Bangkok or +07:00. "
            "[default: UTC; for weiboscope, Asia/Shanghai]",
        ),
        click.option(
            "--date-order",
            type=click.Choice(["dmy", "mdy"], case_sensitive=False),
            help="How to read dates like 3/4/2024, if the file does not show it.",
        ),
        click.option(
            "--column",
            "columns",
            multiple=True,
            callback=_columns,
            metavar="FIELD=HEADER",
            help="The column that holds a field. FIELD= leaves the field out. May be repeated.",
        ),
        click.option("--encoding", help="For text that is not Unicode, such as cp1252."),
        click.option(
            "--observed-at",
            callback=_instant,
            metavar="TIME",
            help="When the counts were true. The newest observation of a post wins. [default: now]",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group("import")
def import_() -> None:
    """Bring in data that you already have."""


@import_.command()
@_shared_options
@click.option("--platform", callback=_label, help="Where the posts are from. [default: told by the columns]")
@click.option("--sheet", help="The sheet of a workbook that has several tables.")
def posts(path: Path, platform: str | None, **options: Any) -> None:
    """Import a table of posts: CSV, TSV, XLSX, JSON Lines or Parquet, plain, gzipped or zipped."""
    _run("posts", path, platform=platform and platform.lower(), **options)


@import_.command()
@_shared_options
def stackexchange(path: Path, **options: Any) -> None:
    """Import a Stack Exchange site, with its commenters, from a folder with Posts.xml and Comments.xml."""
    _run("stackexchange", path, **options)


@import_.command()
@_shared_options
@click.option("--sheet", help="The sheet of a workbook that has several tables.")
def weiboscope(path: Path, **options: Any) -> None:
    """Import Weibo posts and their deletions from a Weiboscope CSV file, plain, gzipped or zipped."""
    _run("weiboscope", path, **options)


@import_.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--name", callback=_label, help="The graph's name. [default: the file's]")
@click.option("--nodes", type=click.Path(path_type=Path), help="A table of an edge list's nodes.")
@click.option(
    "--directed/--undirected", default=None, help="[default: as the file says; an edge list is directed]"
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_columns,
    metavar="FIELD=HEADER",
    help="The column of source, target, weight or direction, or of a node's id or label. May be repeated.",
)
@click.option("--encoding", help="For text that is not Unicode, such as cp1252.")
@click.option("--sheet", help="The sheet of a workbook that holds the links.")
def graph(path: Path, nodes: Path | None, directed: bool | None, **options: Any) -> None:
    """Import and rank a link graph: an edge list, GML, GraphML or GEXF, plain, gzipped or zipped."""
    from crowdtrace.features.imports.graphs.stage import GraphImport, import_graph
    from crowdtrace.tabular.options import ImportOptions

    for line in import_graph(current_home(), GraphImport(path, ImportOptions(**options), nodes, directed)):
        click.echo(printable(line))


def _run(kind: Literal["posts", "stackexchange", "weiboscope"], path: Path, **options: Any) -> None:
    from crowdtrace.features.imports.stages import run_import
    from crowdtrace.tabular.options import ImportOptions

    # An import makes few cycles, and searching Great Expectations' objects for them, while it loads and
    # again at exit, takes two seconds.
    gc.disable()
    imported = run_import(current_home(), kind, path, ImportOptions(**options))
    gc.freeze()
    if imported.repeated:
        click.echo(
            f"Nothing to add: batch {imported.batch.id} already imported {path} with the same options. "
            "To read it again as a new observation, give --observed-at."
        )
    else:
        click.echo(f"Imported {imported.summary}. Batch {imported.batch.id} is published.")
