"""What a user may ask of a deposit."""

from typing import Annotated

from pydantic import Field

from crowdtrace.core.options import Lines, Options, Shown


class DepositOptions(Options):
    source: Annotated[str | None, Shown(metavar="NAME")] = Field(
        None, description="Only this source or import. By default, all that the store holds."
    )
    attributes: Annotated[Lines, Shown("--attribute", "NAME")] = Field(
        [], description="A column of the accounts file to include. By default, none is."
    )
