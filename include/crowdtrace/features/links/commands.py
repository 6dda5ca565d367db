"""`crowdtrace webcrawl`: the web and blogrolls to a link graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.decorators import FC

from crowdtrace.cli.toolkit import FORMATS, current_home, print_rows
from crowdtrace.core.terminal import printable
from crowdtrace.core.text import counted
from crowdtrace.features.links.editions import drop_graph, list_graphs
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.store.connection import reading


def _setting(flag: str, name: str | None = None, **options: Any) -> Callable[[FC], FC]:
    name = name or flag.removeprefix("--").replace("-", "_")
    field = WebCrawl.model_fields[name]
    plain = isinstance(field.default, int | float | str) and not isinstance(field.default, bool)
    text = options.pop("help", field.description or "").replace("`", "")
    return click.option(flag, name, help=text + (f" [default: {field.default}]" if plain else ""), **options)


@click.command()
@click.argument("seeds", metavar="URL_OR_FILE...", nargs=-1)
@_setting("--name")
@_setting("--blogrolls", is_flag=True)
@_setting("--max-pages", type=int, metavar="N")
@_setting("--max-depth", type=int, metavar="N")
@_setting("--max-pages-per-site", type=int, metavar="N")
@_setting("--max-calendar-pages", type=int, metavar="N")
@_setting("--minutes", type=float)
@_setting("--delay", "delay_seconds", type=float, metavar="SECONDS")
@_setting("--connections", type=int, metavar="N")
@_setting("--scope", metavar="SCOPE")
@_setting("--include", metavar="REGEX")
@_setting("--exclude", metavar="REGEX")
@_setting("--order", metavar="ORDER")
@_setting("--keyword", "keywords", multiple=True, metavar="WORD")
@_setting("--level", metavar="LEVEL")
@_setting("--merge-default-pages", is_flag=True)
@_setting("--field", "fields", multiple=True, metavar="NAME=SELECTOR")
@_setting("--blogroll-selector", metavar="SELECTOR")
@_setting(
    "--add-blog",
    "added_blogs",
    multiple=True,
    metavar='"URL LINK..."',
    help="A blog that refuses crawlers, and then the links of its blogroll.",
)
@_setting("--simulated", is_flag=True)
@click.option("--again", is_flag=True, help="Begin a new crawl, even if the last one could go on.")
@click.option("--retry", is_flag=True, help="Ask again for what failed in a way that may have passed.")
@click.option("--rebuild", is_flag=True, help="Make the graph from the crawl's WARC files, with no request.")
def webcrawl(**given: Any) -> None:
    """Crawl from these addresses, or those in a text or CSV file, and rank who links to whom.

    Running it again fetches the pages anew. After a kill or a deadline, or with a raised limit, it goes on
    where it stopped. Without arguments, it runs the web_crawls of crowdtrace.yaml.
    """
    from crowdtrace.features.links.crawl.plan import Request
    from crowdtrace.features.links.crawl.seed_file import is_seed_file, read_seed_file
    from crowdtrace.features.links.stages import run_command

    home = current_home()
    if not (given["seeds"] or given["name"] or home.settings.web_crawls):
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
    given["seeds"] = seeds
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    for line in run_command(home, Request.of(values)):
        click.echo(line)


_SHOWN = "place, node, urank, pagerank, in_degree, degree, betweenness, closeness, eigenvector, node_group"


@click.command()
@click.argument("graph")
@click.option("--damping", type=float, help="Of Urank. [default: 0.8]")
@click.option("--pagerank-damping", type=float, help="Of PageRank. [default: 0.85]")
@click.option("--tolerance", type=float, help="Stop at this summed absolute change. [default: 1e-10]")
@click.option("--iterations", type=int, help="Run Urank this many times, whatever the change.")
@click.option("--group-by", metavar="ATTRIBUTE", help="What makes the groups: an attribute, or community.")
@click.option("--weighted", is_flag=True, help="Let a heavier link pass on more rank.")
@click.option("--sample", type=int, metavar="N", help="Estimate betweenness and closeness from N nodes.")
@click.option("--top", type=click.IntRange(0), default=10, show_default=True, help="How many nodes to print.")
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="table")
def rank(graph: str, top: int, form: str, **given: Any) -> None:
    """Rank the nodes of a crawl or an imported graph, and print the best."""
    from crowdtrace.features.links.graph import LinkGraph
    from crowdtrace.features.links.ranking import rank
    from crowdtrace.pipeline.command_runs import command_run
    from crowdtrace.pipeline.recovery import recover
    from crowdtrace.store.connection import reading

    options = rank.RankOptions(**{name: value for name, value in given.items() if value is not None})
    home = current_home()
    with command_run(home) as run_id:
        recover(home)
        click.echo(printable(rank.rank(home, graph, run_id, options)), err=True)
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
