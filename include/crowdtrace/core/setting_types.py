"""The kinds of value that settings take, and how forgivingly each is read."""

import re
from collections import Counter
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crowdtrace.core.folding import fold

# The paths of Bluesky's two kinds of stream.
JETSTREAM, FIREHOSE = "/xrpc/network.bsky.jetstream.subscribeEvents", "/xrpc/com.atproto.sync.subscribeRepos"
_MOST_TOPIC_CHARACTERS = 200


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


def plain_type(annotation: Any) -> Any:
    """A field's type without its validators, and without None."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return plain_type(next(part for part in get_args(annotation) if part is not NoneType))
    return annotation


def _as_number(typed: str, whole: bool) -> str:
    """Allow for thousands separators and a decimal comma, and refuse what could be either."""
    number = typed.strip()
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*", number):
        if grouped[1] == ("." if whole else ",") and not grouped[2]:
            large, small = number.replace(grouped[1], ""), float(number.replace(",", "."))
            raise ValueError(f"{number} could mean {large} or {small:g}. Give one of those")
        if whole or grouped[1] != "." or grouped[2]:
            return number.replace(grouped[1], "")
    return number if whole else number.replace(",", ".")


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


def _read_stream(value: object) -> object:
    is_off = value is False or (isinstance(value, str) and value.strip().lower() in ("off", "no", "false"))
    return "off" if is_off else value


def _check_stream(url: str) -> str:
    parts = urlsplit(url := url.strip().rstrip("/"))
    if url == "off":
        return url
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("a stream's address must hold no password, token or query")
    if parts.path == "/subscribe":
        raise ValueError(f"that is version 1 of Jetstream. For version 2, end the address in {JETSTREAM}")
    served = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0
    if not (served and parts.path.endswith((JETSTREAM, FIREHOSE))):
        raise ValueError(f"{url[:200]!r} is not wss://HOST{JETSTREAM}, wss://HOST{FIREHOSE} or off")
    return url


def _read_topic(value: object) -> object:
    if value is None:
        raise ValueError('it is empty. A # begins a comment, so put a hashtag in quotes: "#ferry"')
    return value


def _check_topic(typed: str) -> str:
    topic = re.sub("^＃", "#", " ".join(typed.split()))
    if not fold(topic).strip("# "):
        raise ValueError("a topic needs a word or a hashtag")
    if len(topic) > _MOST_TOPIC_CHARACTERS:
        raise ValueError(f"a topic may have {_MOST_TOPIC_CHARACTERS} characters")
    if topic.startswith("#") and re.search("[ ,#]", topic[1:]):
        raise ValueError(f'{topic!r} is not one hashtag. List each topic apart: ["#ferry", "#bridge"]')
    return topic


def _split_at_commas(value: object) -> object:
    return re.split(r"[,;\s]+", value.strip(",; ")) if isinstance(value, str) else value


def _check_language(typed: str) -> str:
    if not re.fullmatch(r"[a-z]{2,3}(-[a-z0-9]{2,8})*", code := typed.strip().lower().replace("_", "-")):
        raise ValueError(f"{typed[:100]!r} is not a language's code, such as de, en or pt-BR")
    return code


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
StreamUrl = Annotated[str, BeforeValidator(_read_stream), AfterValidator(_check_stream)]
Topic = Annotated[str, BeforeValidator(_read_topic), AfterValidator(_check_topic)]
Languages = Annotated[
    list[Annotated[str, AfterValidator(_check_language)]], BeforeValidator(_split_at_commas)
]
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

    @field_validator("*", mode="before")
    @classmethod
    def _read_number(cls, value: Any, info: ValidationInfo) -> Any:
        kind = isinstance(value, str) and plain_type(cls.model_fields[info.field_name or ""].annotation)
        return _as_number(value, kind is int) if kind in (int, float) else value
