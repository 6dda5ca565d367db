"""What a route is given: the visitor, the home, and its checked query parameters."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from fastapi import Depends, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError, model_validator

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home

# A publish waits for the pages that are being read, and new pages wait for both.
_LONGEST_WAIT_SECONDS = 30


class SettingsError(InputError):
    """No page can be shown until the user corrects the settings."""


def _home_with_short_wait() -> Home:
    try:
        home = Home.find()
        wait_seconds = min(home.settings.store_wait_seconds, _LONGEST_WAIT_SECONDS)
    except InputError as error:
        raise SettingsError(str(error)) from error
    # As a setting, the limit also holds for the connections that the runner opens for a decision.
    home.settings = home.settings.model_copy(update={"store_wait_seconds": wait_seconds})
    return home


CurrentHome = Annotated[Home, Depends(_home_with_short_wait)]


class Parameters(BaseModel):
    """A form sends its blank fields too. They stand for the default."""

    @classmethod
    def from_request(cls, request: Request) -> Self:
        """For a feature's part of a page, whose parameters the route does not declare."""
        try:
            return cls.model_validate(dict(request.query_params))
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error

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


@dataclass(frozen=True)
class Visitor:
    name: str
    may_change: bool


def check_change(request: Request, visitor: Visitor) -> None:
    """Refuse a change by a reader, or one that another site has made the browser send."""
    if not _comes_from_our_pages(request):
        raise HTTPException(
            403, "This request did not come from Crowdtrace's own pages, so nothing was changed."
        )
    if not visitor.may_change:
        raise HTTPException(403, f"{visitor.name} may read these pages, but not change anything.")


def _comes_from_our_pages(request: Request) -> bool:
    # A SameSite cookie is not enough: every port of 127.0.0.1 counts as the same site.
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    # Browsers send that header only to loopback and over HTTPS.
    host = request.url.netloc
    return request.headers.get("origin") in (f"http://{host}", f"https://{host}")


def _admitted(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


CurrentVisitor = Annotated[Visitor, Depends(_admitted)]
