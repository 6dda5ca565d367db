"""`watch`."""

from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags
from crowdtrace.features.deletions.options import WatchOptions


@click.command()
@flags(WatchOptions)
def watch(**given: Any) -> None:
    """Run one round of the deletion watch: poll timelines, look up what is missing, and send alerts."""
    from crowdtrace.features.deletions.stages import run_round

    echo_lines(run_round(current_home(), WatchOptions(**given)))


COMMANDS = (watch,)
