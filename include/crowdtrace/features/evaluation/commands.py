"""`evaluate`."""

from typing import Any

import click

from crowdtrace.cli.toolkit import current_home, echo_lines, flags
from crowdtrace.features.evaluation.options import EvaluationOptions


@click.command()
@flags(EvaluationOptions)
def evaluate(**given: Any) -> None:
    """Measure what a sample misses, and how accurate each method is."""
    from crowdtrace.features.evaluation.stages import run_evaluation

    echo_lines(run_evaluation(current_home(), EvaluationOptions(**given)))


COMMANDS = (evaluate,)
