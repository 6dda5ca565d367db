"""The `export` command."""

from pathlib import Path
from typing import Any

import click

from crowdtrace.cli.toolkit import current_home
from crowdtrace.core.errors import InputError
from crowdtrace.core.terminal import printable, show_progress
from crowdtrace.core.text import counted


@click.command()
@click.argument("what")
@click.option(
    "--to",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The file. It ends in .csv, .jsonl, .parquet, .xlsx, .gexf or .graphml, and perhaps then in .zip. "
    "A graph gives its edges, or its nodes to a name like nodes.csv.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter of a graph or of the rates, as in the address of its page, such as days=7. May be "
    "repeated.",
)
@click.option(
    "--share", is_flag=True, help="For others: with pseudonyms, and no raw replies or deleted text."
)
@click.option("--ids-only", is_flag=True, help="For others: only the real ids of the posts or comments.")
@click.option(
    "--key",
    "key_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --share: a file whose content keys the pseudonyms, in place of the home's secret.key.",
)
def export(
    what: str, file: Path, settings: tuple[str, ...], share: bool, ids_only: bool, key_file: Path | None
) -> None:
    """Write a table, a query or a graph to a file, with its description beside it.

    WHAT is the name of a table, a query in quotes, people:COLLECTION, links:GRAPH, or network:ACCOUNT for an
    account's commenters. It can also be deletions:rates_per_day, deletions:rates_per_account or
    deletions:time_to_deletion.
    """
    from crowdtrace.exports.content import Graph
    from crowdtrace.exports.formats import check_destination, save
    from crowdtrace.exports.sharing import Audience
    from crowdtrace.exports.tables import choose_subject

    home, parameters = current_home(), _parameters(settings)
    if key_file and not share:
        raise InputError("--key is for pseudonyms. Give --share as well.")
    audience = Audience(home, "ids" if ids_only else "shared" if share else "everything", key_file)
    dynamic = check_destination(file).dynamic
    with show_progress(lambda: f"Writing {file}"):
        found = audience.read(choose_subject(home, what, parameters, dynamic))
        name = printable(found.name) + (" (simulated)" if found.simulated else "")
        if isinstance(content := found.content, Graph):
            size = f"{counted(content.nodes.count, 'node')} and {counted(content.edges.count, 'edge')}"
            click.echo(f"The network of {name} has {size}.", err=True)
        else:
            click.echo(f"{name} has {counted(content.count, 'row')}.", err=True)
        remarks = save(home, found, file)
    click.echo(" ".join((f"Wrote {file}.", *map(printable, remarks))))


def _parameters(settings: tuple[str, ...]) -> dict[str, Any]:
    given: dict[str, list[str]] = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"Give a parameter as NAME=VALUE, not {setting!r}.")
        given.setdefault(name.strip().lower().replace("-", "_"), []).append(value.strip())
    return {name: values[0] if len(values) == 1 else values for name, values in given.items()}
