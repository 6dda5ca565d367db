"""What a route is given: the visitor, the home, and its checked query parameters."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Self, get_origin

from fastapi import Depends, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError, model_validator

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.time import to_instant, until_after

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


class FieldError(ValueError):
    """A fault that a check of the whole form finds in one of its fields."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def explain(problem: Mapping[str, Any]) -> tuple[str, str]:
    """The parameter that one of pydantic's errors is about, if any, and what is wrong with it."""
    if isinstance(cause := problem.get("ctx", {}).get("error"), FieldError):
        return cause.field, str(cause)
    names = [part for part in problem["loc"] if isinstance(part, str) and part not in ("query", "body")]
    return names[-1] if names else "", problem["msg"].removeprefix("Value error, ")


class Parameters(BaseModel):
    """A form sends its blank fields too. They stand for the default.

    A model with `until`, which is not included, also takes `last_day`, which is. Forms send that.
    """

    @classmethod
    def from_request(cls, request: Request) -> Self:
        """For a feature's part of a page, whose parameters the route does not declare."""
        try:
            return cls.model_validate(cls._given(request))
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error

    @classmethod
    def from_form(cls, request: Request) -> Self:
        """The dependency of a page with a form. It leaves out a faulty field, which the page then marks.

        A download must not use it, as its file could not say that a filter was left out.
        """
        given = cls._given(request)
        request.state.faults = {}
        while True:
            try:
                return cls.model_validate(given)
            except ValidationError as error:
                faults = dict(map(explain, error.errors()))
                if not faults.keys() <= given.keys():
                    raise RequestValidationError(error.errors()) from error
                request.state.faults |= faults
                given = {name: value for name, value in given.items() if name not in faults}

    @classmethod
    def _given(cls, request: Request) -> dict[str, Any]:
        lists = {name for name, field in cls.model_fields.items() if get_origin(field.annotation) is list}
        query = request.query_params
        return {name: query.getlist(name) if name in lists else query[name] for name in query}

    @property
    def changed(self) -> set[str]:
        """The parameters that are not at their defaults."""
        return set(self.model_dump(exclude_defaults=True))

    @property
    def asked(self) -> dict[str, Any]:
        """What an export's description says of them."""
        given = self.model_dump(mode="json", exclude_none=True, exclude={"page"})
        return {name: value for name, value in given.items() if value != []}

    @model_validator(mode="before")
    @classmethod
    def _read_form(cls, values: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in values.items() if not _is_blank(value)}
        if "last_day" in given and "until" in cls.model_fields:
            given["until"] = _day_after(given.pop("last_day"), given.get("since"), given.get("until"))
        return given


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()


def _day_after(last_day: str, since: object, until: object) -> str | None:
    if until:
        raise FieldError("last_day", "Give the last day or `until`, and not both.")
    try:
        day = date.fromisoformat(last_day.strip())
    except ValueError:
        raise FieldError("last_day", f"{last_day[:40]!r} is not a day like 2026-03-31.") from None
    first = date.min
    # The field `since` reports its own fault.
    with suppress(ValueError):
        first = to_instant(since).date()
    if day < first:
        raise FieldError("last_day", "The last day is before the first.")
    return until_after(day)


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
    refuse_readers(visitor)


def refuse_readers(visitor: Visitor) -> None:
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
