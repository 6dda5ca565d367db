"""`crowdtrace rank`: the link analysis of a crawl or an imported graph."""

from typing import Any

import click

from crowdtrace._terminal import printable
from crowdtrace.cli._context import current_home
from crowdtrace.cli._output import FORMATS, print_rows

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
    from crowdtrace.graphs import _ranking_steps
    from crowdtrace.graphs._link_graph import LinkGraph
    from crowdtrace.quality._recovery import recover
    from crowdtrace.store._commands import command_run
    from crowdtrace.store._store import reading

    options = _ranking_steps.RankOptions(
        **{name: value for name, value in given.items() if value is not None}
    )
    home = current_home()
    with command_run(home) as run_id:
        recover(home)
        click.echo(printable(_ranking_steps.rank(home, graph, run_id, options)), err=True)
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
