"""The DAGs' trigger forms, made from their options models."""

from datetime import date, datetime
from typing import Any

from airflow.sdk import Param
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from crowdtrace.core.options import choices, help_text, is_list, shown
from crowdtrace.core.setting_types import plain_type


def form(options: type[BaseModel]) -> dict[str, Param]:
    # The dates are inherited, which would put them first.
    fields = sorted(options.model_fields.items(), key=lambda item: item[0] in ("since", "until"))
    return {name: _param(field) for name, field in fields if shown(field).in_form}


def _param(field: FieldInfo) -> Param:
    kind, listed, text = plain_type(field.annotation), list(choices(field)), help_text(field)
    schema: dict[str, Any]
    if kind is bool:
        schema = {"type": "boolean"}
    elif is_list(field) and listed:
        schema = {"type": ["null", "array"], "examples": listed}
    elif is_list(field):
        schema, text = {"type": ["null", "array", "string"]}, f"{text} One per line."
    elif listed:
        unset = "Choose one" if field.is_required() else "As in the settings"
        schema = {
            "type": ["null", "string"],
            "enum": [None, *listed],
            "values_display": {"null": unset, "None": unset},
        }
    elif kind in (date, datetime):
        schema = {"type": ["null", "string"], "format": "date"}
    else:
        # With no type, Airflow shows a text box and takes any value. Its number box alters what is typed.
        schema = {}
    if section := shown(field).section:
        schema["section"] = section
    return Param(False if kind is bool else None, title=field.title, description=text, **schema)
