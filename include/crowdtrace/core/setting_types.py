"""The kinds of value that settings take, and how forgivingly each is read."""

import re
from collections import Counter
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def as_identifier(value: object) -> object:
    return re.sub(r"[ -]", "_", value.strip().lower()) if isinstance(value, str) else value


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def as_share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


def _check_share(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError("give a share from 0 to 1, or a percentage such as 80%")
    return share


def _check_name(name: str) -> str:
    if not (0 < len(name) <= 64 and name[0].isalnum() and all(c.isalnum() or c in "-_. " for c in name)):
        raise ValueError(f"{name!r} must be up to 64 letters, digits, spaces, dots, hyphens or underscores")
    return name


def _check_server(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.username or parts.password or parts.query:
        raise ValueError("a server address must hold no password, token or query")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url!r} is not an address like https://example.org")
    return url.strip().rstrip("/")


def _check_token_place(name: str) -> str:
    """The message must not repeat the value, which may be the token itself."""
    name = name.strip().removeprefix("$").removeprefix("{").removesuffix("}")
    random_looking = len(name) >= 30 and name not in (name.lower(), name.upper())
    if random_looking or not re.fullmatch(r"[A-Za-z_][\w.-]{0,59}", name):
        raise ValueError("give the name of the place that holds the token, such as MY_TOKEN, never the token")
    return name


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def named_apart(kind: str) -> AfterValidator:
    def check(items: list[Any]) -> list[Any]:
        for name, count in Counter(item.name.casefold() for item in items).items():
            if count > 1:
                raise ValueError(f"{count} {kind} are named {name!r}")
        return items

    return AfterValidator(check)


Share = Annotated[float, BeforeValidator(as_share), AfterValidator(_check_share)]
SourceName = Annotated[str, AfterValidator(_check_name)]
ServerUrl = Annotated[str, AfterValidator(_check_server)]
TokenPlace = Annotated[str, AfterValidator(_check_token_place)]
UrlFilter = Annotated[str, AfterValidator(_check_pattern)]


class Strict(BaseModel):
    """Refuses unknown keys, so that a misspelled one cannot pass unnoticed. An empty value is the default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {k: v for k, v in values.items() if v not in (None, "") or k not in cls.model_fields}
