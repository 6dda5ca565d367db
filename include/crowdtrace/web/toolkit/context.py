"""What a route is given: the home, and its checked query parameters."""

from typing import Annotated, Any

from fastapi import Depends
from pydantic import BaseModel, model_validator

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home

# A publish waits for the pages that are being read, and new pages wait for both.
_LONGEST_WAIT_SECONDS = 30


class SettingsError(InputError):
    """No page can be shown until the user corrects the settings."""


def _impatient_home() -> Home:
    try:
        home = Home.find()
        wait_seconds = min(home.settings.store_wait_seconds, _LONGEST_WAIT_SECONDS)
    except InputError as error:
        raise SettingsError(str(error)) from error
    # Set on the home, the limit also holds for the connections that the gate opens for us.
    home.settings = home.settings.model_copy(update={"store_wait_seconds": wait_seconds})
    return home


CurrentHome = Annotated[Home, Depends(_impatient_home)]


class Parameters(BaseModel):
    """A form sends its blank fields too. They stand for the default."""

    @property
    def changed(self) -> set[str]:
        """The parameters that are not at their defaults."""
        return set(self.model_dump(exclude_defaults=True))

    @property
    def asked(self) -> dict[str, Any]:
        """What an export's description says of them."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"page"})

    @model_validator(mode="before")
    @classmethod
    def _drop_blank(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value != ""}
