"""The fields of a form, made from the model that validates them. Their values are text, as it was typed."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from typing import Any, Literal

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from crowdtrace.core.options import choices, is_list
from crowdtrace.core.setting_types import plain_type
from crowdtrace.core.time import until_after
from crowdtrace.web.toolkit.format import last_day

Values = dict[str, str]
# By the field's name. The empty name stands for the whole form.
Problems = dict[str, str]

TICKED = "yes"


@dataclass(frozen=True)
class Input:
    name: str
    label: str
    hint: str = ""
    kind: Literal["text", "lines", "box", "choice", "day"] = "text"
    # Each value with its text.
    choices: Mapping[str, str] = field(default_factory=dict)
    # What holds if it is left blank.
    placeholder: str = ""
    required: bool = False


def input_for(name: str, declared: FieldInfo, **changes: Any) -> Input:
    hint = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", declared.description or "").replace("`", "")
    made = Input(name, declared.title or name.replace("_", " ").capitalize(), hint)
    kind, default = plain_type(declared.annotation), declared.default
    if kind is bool and default is not None:
        made = replace(made, kind="box")
    elif listed := {"yes": "Yes", "no": "No"} if kind is bool else {v: v for v in choices(declared)}:
        made = replace(
            made, kind="choice", choices={"": "Automatic", **listed} if default is None else listed
        )
    elif is_list(declared):
        made = replace(made, kind="lines")
    elif name == "since":
        made = replace(made, kind="day", label="First day", hint="In UTC.")
    elif name == "until":
        made = replace(made, kind="day", label="Last day", hint="It is included.")
    elif isinstance(default, int | float):
        made = replace(made, placeholder=as_text(name, default))
    return replace(made, **{"required": declared.is_required(), **changes})


def as_text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return TICKED if value else ""
    if isinstance(value, list):
        return "\n".join(line.strip() for item in value for line in item.splitlines() if line.strip())
    if isinstance(value, datetime):
        if value.time() != time() or value.date() == date.min:
            return value.isoformat()
        return str(last_day(value) if name == "until" else value.date())
    return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")


def for_model(inputs: Iterable[Input], values: Values) -> dict[str, Any]:
    """What was typed, as the model takes it. A last day becomes the `until` that follows it."""
    given: dict[str, Any] = {}
    for each in inputs:
        text = values.get(each.name, "")
        if each.kind == "box":
            given[each.name] = bool(text)
        elif text:
            given[each.name] = text.splitlines() if each.kind == "lines" else text
    # The model refuses what is no date, and takes a time of day as it is.
    with suppress(KeyError, ValueError):
        given["until"] = until_after(date.fromisoformat(given["until"]))
    return given


def problems_in(error: ValidationError, inputs: Iterable[Input]) -> Problems:
    """Each beside its field. One about several fields goes to the first that it names."""
    labels = {each.name: each.label for each in inputs}
    problems: Problems = {}
    for problem in error.errors():
        message, place = problem["msg"].removeprefix("Value error, "), problem["loc"]
        if message.startswith("`since` must be before `until`"):
            place, message = ("until",), "the last day is before the first"
        elif problem["type"] == "missing":
            message = "fill this in"
        elif problem["type"] in ("int_parsing", "float_parsing"):
            message = "give a whole number" if problem["type"] == "int_parsing" else "give a number"
        name = next((n for n in (*place[:1], *re.findall(r"`(\w+)`", message)) if n in labels), "")
        message = re.sub(r"`(\w+)`", lambda found: f"“{labels.get(found[1], found[1])}”", message)
        if len(place) > 1 and isinstance(place[1], int):
            message = f"entry {place[1] + 1}: {message}"
        problems.setdefault(str(name), as_sentence(message))
    return problems


def as_sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."
