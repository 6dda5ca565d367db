"""The `evaluate` command."""

from datetime import datetime

import click

from crowdtrace.cli.toolkit import current_home
from crowdtrace.features.evaluation.registry import STUDIES


@click.command()
@click.option(
    "--study",
    "studies",
    type=click.Choice(list(STUDIES), case_sensitive=False),
    multiple=True,
    help="Run only this study. May be repeated. [default: all]",
)
@click.option(
    "--night",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="Use only the posts created by the end of this UTC day, as a backfill does.",
)
def evaluate(studies: tuple[str, ...], night: datetime | None) -> None:
    """Measure what a sample misses, and how accurate each method is."""
    from crowdtrace.features.evaluation.stages import run_evaluation

    for found in run_evaluation(current_home(), studies, night.date() if night else None):
        click.echo(found)
