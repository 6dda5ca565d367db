"""`webcrawl`, `rank` and `graphs`."""

from pathlib import Path
from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags, format_option, print_rows
from crowdtrace.core.text import counted
from crowdtrace.features.links.editions import drop_graph, list_graphs
from crowdtrace.features.links.options import RankOptions, RankSettings, WebCrawlOptions
from crowdtrace.features.links.settings import LinkSettings
from crowdtrace.store.connection import reading


@click.command()
@flags(WebCrawlOptions)
def webcrawl(**given: Any) -> None:
    """Crawl from these addresses, or those in a text or CSV file, and rank who links to whom.

    Running it again fetches the pages anew. After a kill or a deadline, or with a raised limit, it goes on
    where it stopped. Without arguments, it runs the web_crawls of crowdtrace.yaml.
    """
    from crowdtrace.features.links.crawl.seed_file import is_seed_file, read_seed_file
    from crowdtrace.features.links.stages import WEB_CRAWL
    from crowdtrace.pipeline.runner import run_command

    home = current_home()
    if not (given["seeds"] or given["name"] or home.settings_of(LinkSettings).web_crawls):
        raise click.UsageError("Give an address and --name, or add `web_crawls` to crowdtrace.yaml.")
    seeds = []
    for seed in given["seeds"]:
        if is_seed_file(seed):
            addresses, rows_without = read_seed_file(Path(seed))
            seeds += addresses
            left_out = f" Rows without one: {rows_without:,}." if rows_without else ""
            click.echo(f"{seed} gives {counted(len(addresses), 'seed')}.{left_out}")
        else:
            seeds.append(seed)
    echo_lines(run_command(home, [WEB_CRAWL], WebCrawlOptions(**{**given, "seeds": seeds})))


_SHOWN = "place, node, urank, pagerank, in_degree, degree, betweenness, closeness, eigenvector, node_group"


@click.command()
@click.argument("graph")
@flags(RankSettings)
@click.option("--top", type=click.IntRange(0), default=10, show_default=True, help="How many nodes to print.")
@format_option
def rank(graph: str, top: int, form: str, **given: Any) -> None:
    """Rank the nodes of a crawl, a network or an imported graph, and print the best."""
    from crowdtrace.features.links.graph import LinkGraph
    from crowdtrace.features.links.stages import RANK
    from crowdtrace.pipeline.runner import run_command

    home = current_home()
    echo_lines(run_command(home, [RANK], RankOptions(graph=graph, settings=RankSettings(**given))), err=True)
    with reading(home) as con:
        ranked = LinkGraph(con, graph)
        best = con.execute(
            f"SELECT {_SHOWN} FROM node_scores WHERE graph = ? ORDER BY place, node LIMIT {min(top, 10**9)}",
            [ranked.name],
        ).fetchall()
    if form == "table":
        best = [tuple(map(_rounded, row)) for row in best]
    print_rows([*map(ranked.column_name, _SHOWN.split(", "))], best, form)


def _rounded(cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return f"{cell:.2e}" if 0 < cell < 0.00001 else f"{cell:.6f}"


@click.group()
def graphs() -> None:
    """List and drop link graphs."""


@graphs.command("list")
@format_option
def list_(form: str) -> None:
    """Show each graph's origin and size, and when it was ranked."""
    with reading(current_home()) as con:
        rows = list_graphs(con)
    if rows or form == "json":
        print_rows(list(rows[0]) if rows else [], [list(row.values()) for row in rows], form)
    else:
        click.echo(
            "There are no graphs. `crowdtrace webcrawl`, `network` or `import graph` makes one.", err=True
        )


@graphs.command()
@click.argument("name")
@click.confirmation_option(prompt="Remove this graph with its rankings, and a crawl's saved pages?")
def drop(name: str) -> None:
    """Remove a graph with all its editions and rankings, and a crawl's saved pages and frontier."""
    click.echo(f"Dropped {drop_graph(current_home(), name)}.")


COMMANDS = (webcrawl, rank, graphs)
