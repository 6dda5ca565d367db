"""What a user may ask of a round of the watch."""

from typing import Annotated, ClassVar

from pydantic import Field

from crowdtrace.core.options import Options, Shown


class WatchOptions(Options):
    kind: ClassVar = "watch"

    source: Annotated[str | None, Shown(metavar="NAME")] = Field(
        None, title="Source", description="One source from crowdtrace.yaml. By default, all watched ones."
    )
    poll_all: Annotated[bool, Shown("--all")] = Field(
        False, title="Poll all", description="Poll every account, whatever the schedule says."
    )


# In Airflow, a round sends no request after this long, so that a slow server cannot hold up the next ones.
ROUND_MINUTES = 15
