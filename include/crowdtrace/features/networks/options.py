"""What a user may ask of a network."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from crowdtrace.core.options import Options, Shown
from crowdtrace.core.setting_types import SourceName, lowered
from crowdtrace.core.settings import Period
from crowdtrace.core.time import Instant

Kind = Literal["reposts", "quotes", "replies", "mentions", "likes"]


class NetworkOptions(Period, Options):
    name: Annotated[SourceName, Shown(flag="NAME")] = Field(
        title="Name", description="What to call the graph. The same name again makes a new edition."
    )
    of: Annotated[Kind, BeforeValidator(lowered)] = Field(
        title="Links", description="What makes a link. Required."
    )
    source: Annotated[str | None, Shown(metavar="NAME")] = Field(
        None, title="Source", description="Only what this source's or import's accounts did or received."
    )
    since: Instant | None = Field(
        None, title="Since", description="Only interactions from this date or time on."
    )
    until: Instant | None = Field(
        None, title="Until", description="Only interactions before this date or time."
    )
