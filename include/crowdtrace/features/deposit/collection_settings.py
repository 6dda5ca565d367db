"""The settings with which the batches were collected, as far as they can name nobody.

They come from the batches, since crowdtrace.yaml may have changed. A value is shared only if it is a figure
or one of a setting's fixed choices, so a new setting is safe with no rule of its own.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args

import polars as pl
from pydantic import BaseModel

from crowdtrace.core.features import offered
from crowdtrace.core.options import choices
from crowdtrace.core.setting_types import plain_type
from crowdtrace.core.settings import with_sections
from crowdtrace.exports.content import Rows
from crowdtrace.exports.sharing import is_figure
from crowdtrace.pipeline.stage import all_stages
from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms
from crowdtrace.store.sql import Connection
from crowdtrace.store.tables import Erase, Table, plain, pseudonymous

TABLE = Table("collection_settings", "A value that a setting had when data was collected.").of(
    pseudonymous("source", "The source, file, collection or graph, as in `batches`.", Erase.KEEP),
    plain("stage", "The stage that used it, such as `harvest`."),
    plain("setting", "Its name in Crowdtrace's settings, or as an option of the run."),
    plain("of_source", "True for a source's setting, and false for what else the run was given."),
    plain("value", "Its value. Null if that is not shared, as it could name someone."),
    plain("entries", "Of a list, such as the topics: how many entries it has."),
    plain("batches", "How many batches used the value."),
    plain("first_used_at", "When the first of them was planned."),
    plain("last_used_at", "When the last of them was planned."),
)
_TYPES: list[Any] = [str, str, str, bool, str, int, int, pl.Datetime("us", "UTC"), pl.Datetime("us", "UTC")]
# These stages collect nothing.
_USED = """SELECT source, stage, parameters, count(*), min(created_at), max(created_at) FROM ({batches})
    WHERE state IN ('published', 'released') AND stage NOT IN ('verdicts', 'evaluate') GROUP BY ALL"""


def read_settings(con: Connection, batches: str, key: Pseudonyms) -> Rows:
    rows = [
        (source and key.name(source), stage, *setting, *use)
        for source, stage, parameters, *use in con.execute(_USED.format(batches=batches)).fetchall()
        for setting in _settings_in(json.loads(parameters or "{}"))
    ]
    names = [column.name for column in TABLE.columns]
    used = pl.DataFrame(rows, dict(zip(names, _TYPES, strict=True)), orient="row")
    uses = (pl.sum("batches"), pl.min("first_used_at"), pl.max("last_used_at"))
    return Rows.of(used.group_by(names[: -len(uses)]).agg(uses))


def _settings_in(
    parameters: Mapping[str, Any], of_source: bool = False
) -> Iterator[tuple[str, bool, str | None, int | None]]:
    for name, value in parameters.items():
        if name in ("settings", "options") and isinstance(value, dict):
            yield from _settings_in(value, name == "settings")
        elif name in _choices() and value is not None:
            if isinstance(value, list | dict):
                yield name, of_source, None, len(value)
            elif is_figure(value) or value in _choices()[name]:
                yield name, of_source, value if isinstance(value, str) else json.dumps(value), None
            else:
                yield name, of_source, None, None


@cache
def _choices() -> dict[str, set[str]]:
    """The name of every setting and option, with its fixed choices."""
    found: dict[str, set[str]] = defaultdict(set)
    waiting: list[Any] = [with_sections(offered("SETTINGS")), *(s.options for s in all_stages().values())]
    while waiting:
        kind = plain_type(waiting.pop())
        if get_args(kind):
            waiting += get_args(kind)
        elif isinstance(kind, type) and issubclass(kind, BaseModel):
            for name, field in kind.model_fields.items():
                found[name] |= set(choices(field))
                waiting.append(field.annotation)
    return dict(found)
