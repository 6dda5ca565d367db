"""The studies, and what a user may ask of an evaluation."""

from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from crowdtrace.core.options import Options, Shown
from crowdtrace.core.setting_types import listed
from crowdtrace.core.time import utc_now

# Each is a module with the two functions of `study.Study`, and is imported only to run.
STUDIES: dict[str, str] = {
    "coverage": "crowdtrace.features.evaluation.coverage",
    "prediction": "crowdtrace.features.evaluation.prediction",
    "network": "crowdtrace.features.evaluation.network",
    "audit": "crowdtrace.features.evaluation.audit_sample",
    "deletions": "crowdtrace.features.evaluation.deletions",
    "persons": "crowdtrace.features.evaluation.persons",
    "links": "crowdtrace.features.evaluation.links",
}


def _check_study(name: str) -> str:
    if name.lower() not in STUDIES:
        raise ValueError(f"there is no study {name!r}. The studies are: {', '.join(STUDIES)}")
    return name.lower()


def _check_night(day: date) -> date:
    if day > (today := utc_now().date()):
        raise ValueError(f"the night of {day} has not come. Give a UTC day up to {today}")
    return day


class EvaluationOptions(Options):
    studies: Annotated[
        list[Annotated[str, AfterValidator(_check_study)]],
        BeforeValidator(listed),
        Shown("--study", choices=tuple(STUDIES)),
    ] = Field([], title="Studies", description="Run only these. By default, all of them.")
    night: Annotated[date, AfterValidator(_check_night)] | None = Field(
        None,
        title="Night",
        description="Use only the posts created by the end of this UTC day, as a backfill does with its "
        "days.",
    )
