from typing import Any

import click
from pydantic import BaseModel, Field

from crowdtrace.cli.toolkit import current_home, echo_lines, flags
from crowdtrace.core.options import Options
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.check import Check, expect
from crowdtrace.pipeline.checks import ALWAYS
from crowdtrace.pipeline.runner import run_command
from crowdtrace.pipeline.stage import Pace, Plan, Stage
from crowdtrace.store.sql import literal
from crowdtrace.store.tables import OBSERVED, Erase, Table, plain, pseudonymous

TABLES = (
    Table("temperatures", "A town's latest temperature.", ("town",), "row").of(
        pseudonymous("town", "The town.", Erase.KEEP), plain("degrees", "In Celsius."), *OBSERVED
    ),
)


class WeatherOptions(Options):
    town: str = Field("Oslo", title="Town", description="Where it was measured.")
    degrees: float = Field(4, title="Degrees", description="What was measured.")


class Reading(BaseModel):
    degrees: float


class Weather(Stage[WeatherOptions, Reading]):
    name = "weather"
    options = WeatherOptions
    dag_id = "weather"
    checks = (
        *ALWAYS,
        Check(
            "too_hot",
            "Readings above 60",
            (expect("temperatures", "degrees", "to_be_between", max_value=60),),
        ),
    )

    def job(self, batch: Batch) -> Reading:
        return Reading.model_validate(batch.manifest.job)

    def plan(self, plan: Plan[WeatherOptions]) -> None:
        options = plan.run.options
        if not plan.has(options.town):
            with plan.new_batch(options.town, Reading(degrees=options.degrees), simulated=True):
                pass

    def collect(self, batch: Batch, job: Reading, pace: Pace) -> None:
        row = (
            f"SELECT {literal(batch.manifest.source)} AS town, {job.degrees} AS degrees, now() AS observed_at"
        )
        with batch.connect(only=()) as con:
            batch.write_rows(con, "temperatures", row)
        batch.finish_collecting(f"It is {job.degrees:g} degrees.")


STAGES = (Weather(),)


@click.command()
@flags(WeatherOptions)
def weather(**given: Any) -> None:
    """Store a temperature."""
    echo_lines(run_command(current_home(), STAGES, WeatherOptions(**given)))


COMMANDS = (weather,)
