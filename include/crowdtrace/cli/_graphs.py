"""`crowdtrace graphs`: the crawls and imported graphs in the store."""

import click

from crowdtrace.cli._context import current_home
from crowdtrace.cli._output import FORMATS, print_rows
from crowdtrace.store._graphs import drop_graph, list_graphs
from crowdtrace.store._store import reading


@click.group()
def graphs() -> None:
    """List and drop link graphs."""


@graphs.command("list")
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="table")
def list_(form: str) -> None:
    """Show each graph's origin and size, and when it was ranked."""
    with reading(current_home()) as con:
        rows = list_graphs(con)
    if rows or form == "json":
        print_rows(list(rows[0]) if rows else [], [list(row.values()) for row in rows], form)
    else:
        click.echo("There are no graphs. `crowdtrace webcrawl` or `import graph` makes one.", err=True)


@graphs.command()
@click.argument("name")
@click.confirmation_option(prompt="Remove this graph with its rankings, and a crawl's saved pages?")
def drop(name: str) -> None:
    """Remove a graph with all its editions and rankings, and a crawl's saved pages and frontier."""
    click.echo(f"Dropped {drop_graph(current_home(), name)}.")
