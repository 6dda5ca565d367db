"""The `export` command."""

from pathlib import Path

import click

from crowdtrace._errors import InputError
from crowdtrace._files import write_atomically
from crowdtrace._progress import show_progress
from crowdtrace._words import counted
from crowdtrace.cli._context import current_home
from crowdtrace.cli._output import printable
from crowdtrace.store._store import reading


@click.command()
@click.argument("graph", metavar="network:ACCOUNT")
@click.option(
    "--to",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The file. It ends in .graphml, .gexf, .csv for the edges, or nodes.csv for the nodes.",
)
def export(graph: str, file: Path) -> None:
    """Write the network of an account's commenters to a file."""
    from crowdtrace.graphs._commenter_export import read_network

    kind, _, account = graph.partition(":")
    if kind.lower() != "network" or not account:
        raise InputError(f"Name the account as network:ACCOUNT, not {graph!r}.")
    ending = _ending(file)
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent}.")
    with reading(current_home()) as con:
        network = read_network(con, account)
    origin = network.origin
    with show_progress(lambda: f"Writing {file}"), write_atomically(file) as draft, draft.open("wb") as out:
        size = (
            f"{counted(network.nodes.height, 'node')} and {counted(int(network.degrees.sum()) // 2, 'edge')}"
        )
        name = printable(origin["name"]) + (" (simulated)" if origin["simulated"] else "")
        click.echo(f"The network of {name} has {size}.", err=True)
        network.write(out, ending)
    stored, commented = origin["posts_with_stored_comments"], origin["posts_with_comments"]
    said = [f"Wrote {file}, from the comments of {counted(stored, 'post')}."]
    if stored < commented:
        said.append(f"It is a sample: {commented:,} posts have comments.")
    if anonymous := origin["comments_without_author"]:
        said.append(f"Left out {counted(anonymous, 'comment')} without an author.")
    click.echo(" ".join(said))


def _ending(file: Path) -> str:
    from crowdtrace.graphs._commenter_export import ENDINGS

    for ending in ENDINGS:
        if file.name.lower().endswith(ending if "." in ending else f".{ending}"):
            return ending
    raise InputError(
        f"{file.name} must end in .graphml, .gexf, .csv for the edges, or nodes.csv for the nodes."
    )
