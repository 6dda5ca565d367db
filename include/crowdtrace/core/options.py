"""What a user may ask of a run. A command's flags and a DAG's trigger form are made from one such model."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BeforeValidator, model_validator
from pydantic.fields import FieldInfo

from crowdtrace.core.setting_types import Strict, plain_type


@dataclass(frozen=True)
class Shown:
    """Annotates a field whose flag or form field differs from the usual."""

    # By default --NAME. A name in capitals makes it an argument.
    flag: str | None = None
    metavar: str | None = None
    in_form: bool = True
    section: str | None = None
    # By default those of a Literal.
    choices: tuple[str, ...] = ()


class Options(Strict):
    """A blank field or an unticked box counts as not given, and spaces around a value do not matter."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        tidied = {name: _tidy(value) for name, value in values.items()}
        return {
            name: value
            for name, value in tidied.items()
            if not (field := cls.model_fields.get(name))
            or not (value in (None, "", []) or (value is False and field.default is False))
        }


def _tidy(value: object) -> object:
    if isinstance(value, list | tuple):
        return [item for item in map(_tidy, value) if item != ""]
    return value.strip() if isinstance(value, str) else value


def _split_lines(value: object) -> object:
    return _tidy(value.splitlines()) if isinstance(value, str) else value


# A form sends a list as text, with an item on each line.
Lines = Annotated[list[str], BeforeValidator(_split_lines)]


def shown(field: FieldInfo) -> Shown:
    return next((item for item in field.metadata if isinstance(item, Shown)), Shown())


def is_list(field: FieldInfo) -> bool:
    return get_origin(plain_type(field.annotation)) in (list, dict)


def choices(field: FieldInfo) -> tuple[str, ...]:
    """The values that a field, or each of its items, may have. None are listed if it takes any."""
    kind = plain_type(field.annotation)
    return get_args(kind) if get_origin(kind) is Literal else shown(field).choices


def help_text(field: FieldInfo) -> str:
    has_default = isinstance(field.default, int | float | str) and not isinstance(field.default, bool)
    return (field.description or "").replace("`", "") + (
        f" The default is {field.default}." if has_default else ""
    )
