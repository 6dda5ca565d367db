"""An upload's last preview, kept beside it. Only what was previewed can be imported."""

import re
from dataclasses import replace
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from crowdtrace.core.errors import InputError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import noting_warnings
from crowdtrace.features.imports import (
    Choices,
    Preview,
    UnreadableError,
    Upload,
    UploadOptions,
    options_of,
    preview_upload,
)
from crowdtrace.features.sources.inputs import Input, Problems, Values, for_model, input_for, problems_in

# The form's field for the column of a field. Its value is "=HEADER", or "=" to leave the field out.
COLUMN = "column."

_FILE = "preview.json"
_MOST_WARNINGS = 10
_WORDING: dict[str, dict[str, Any]] = {
    "timezone": {"label": "Time zone"},
    "date_order": {"choices": {"": "Automatic", "dmy": "Day first", "mdy": "Month first"}},
    "observed_at": {"label": "Observed at"},
    "by_names": {"label": "Go by names alone"},
}
_NAME_HINTS = {
    "posts": "The name of the import, and the account of rows that have none. By default, the file’s.",
    "weiboscope": "The name of the import, and the account of rows that have none. By default, the file’s.",
    "archives": "The collection to add them to. By default, it is named after the first file.",
}


class Previewed(BaseModel):
    # The form that it answers.
    values: Values
    found: Preview | None = None
    choices: Choices = Choices()
    problems: Problems = {}
    warnings: list[str] = []


def inputs_for(kind: str) -> list[Input]:
    wording = {**_WORDING, "name": {"hint": _NAME_HINTS[kind]} if kind in _NAME_HINTS else {}}
    return [input_for(name, declared, **wording.get(name, {})) for name, declared in options_of(kind).items()]


def options_from(upload: Upload, values: Values) -> UploadOptions:
    given = for_model(inputs_for(values["read_as"]), values)
    return UploadOptions(
        upload=upload.id,
        read_as=values["read_as"],
        options=[f"{name}={value}" for name, value in given.items() if value],
        columns=[
            name.removeprefix(COLUMN) + value for name, value in values.items() if name.startswith(COLUMN)
        ],
    )


def last_preview(upload: Upload) -> Previewed | None:
    try:
        return Previewed.model_validate_json((upload.folder / _FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def make_preview(home: Home, upload: Upload, values: Values) -> Previewed:
    """It reads the whole file, within `memory_limit_mb`, so previews take turns."""
    inputs, earlier = inputs_for(values["read_as"]), last_preview(upload)
    made = Previewed(values=values)
    with FileLock(home.folder("locks") / "preview"), noting_warnings() as warnings:
        try:
            made.found = preview_upload(home, upload, options_from(upload, values))
            made.choices = made.found.choices
        except ValidationError as error:
            made.problems = problems_in(error, inputs)
        except InputError as error:
            made.problems = {"": _reworded(upload, str(error), inputs)}
            made.choices = error.choices if isinstance(error, UnreadableError) else made.choices
    # A refused option must not take the corrected mapping out of the form.
    if (
        made.problems
        and not made.choices.fields
        and earlier
        and earlier.values["read_as"] == values["read_as"]
    ):
        made.choices = earlier.choices
    # A warning's second line is the faulty row, which may hold text that is not to be shown.
    said = (line.partition("\n")[0].strip() for line in warnings)
    new = [line for line in said if not (made.found and line in made.found.summary)]
    made.warnings = [_reworded(upload, line, inputs) for line in new[:_MOST_WARNINGS]]
    if made.found:
        made.found = replace(made.found, summary=_reworded(upload, made.found.summary, inputs))
    try:
        with write_atomically(upload.folder / _FILE) as draft:
            draft.write_text(made.model_dump_json(), encoding="utf-8")
    except FileNotFoundError:
        raise InputError("Someone has deleted this upload.") from None
    return made


def _reworded(upload: Upload, message: str, inputs: list[Input]) -> str:
    """A message names the command's flags, which are this form's fields."""
    labels = {each.name.replace("_", "-"): each.label for each in inputs}
    message = upload.without_folder(message)
    message = message.replace("Use `crowdtrace import weiboscope`", "Set “Read as” to Weiboscope")
    message = re.sub(r'--column "?(\w+)=(?=[.,]|$| )', r"“\1: Leave out” under Mapping", message)
    message = re.sub(r'--column (?:"(\w+)=[^"]*"|(\w+)=HEADER)', r"“\1\2” under Mapping", message)
    message = re.sub(
        r"--([a-z-]+)", lambda flag: f"“{labels[flag[1]]}”" if flag[1] in labels else flag[0], message
    )
    return message.replace("`", "")
