"""`network`."""

from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags
from crowdtrace.features.networks.options import NetworkOptions


@click.command()
@flags(NetworkOptions)
def network(**given: Any) -> None:
    """Build and rank the graph of who reposts, quotes, replies to, mentions or likes whom.

    It reads the store, and sends no request. Running it again with the same NAME makes a new edition.
    """
    from crowdtrace.features.networks.stages import STAGES
    from crowdtrace.pipeline.runner import run_command

    if not given["of"]:
        raise click.UsageError("Say what makes a link, such as --of reposts.")
    echo_lines(run_command(current_home(), STAGES, NetworkOptions(**given)))


COMMANDS = (network,)
