"""What the deposited columns hold, from their declarations: as Table Schemas, and as pages to read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from crowdtrace.core.text import counted
from crowdtrace.exports.sharing import WITHHELD
from crowdtrace.store.tables import Column, Share, Table, plain

_WITHHELD = plain(WITHHELD, "Why the row's content is null. Null if it is not withheld.")
_TREATMENTS = {
    Share.TEXT: "Mentions, known names and copies of withheld text are replaced.",
    **dict.fromkeys((Share.NAME, Share.HANDLE, Share.POST, Share.LINK), "It is a pseudonym."),
}
_TYPES = (
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "integer"),
    (pa.types.is_floating, "number"),
    (pa.types.is_decimal, "number"),
    (pa.types.is_date, "date"),
    (pa.types.is_timestamp, "datetime"),
    (pa.types.is_map, "object"),
    (pa.types.is_struct, "object"),
    (pa.types.is_nested, "array"),
)

_README = """# A dataset from Crowdtrace

{notice}This is a Frictionless data package. `datapackage.json` describes every file, with its SHA-256.

| File | Holds |
|---|---|
| `METHODS.md` | How the data was collected, in a paragraph that was filled in from these tables |
| `CODEBOOK.md` | Every table and column |
| `data/` | The tables. `collection_settings`, `batches` and `quality_results` say how the rows came to be. |
| `description.json` | Quality results in brief, what was left out, gaps, and what the platforms do not show |

## Reading the tables

- The tables are CSV in UTF-8. Times are in UTC.
- An empty cell is unknown or withheld, and never a zero.
- Text that starts with `=`, `+`, `-`, `@`, a tab or a carriage return has a `'` put before it, so that no
  spreadsheet runs it.
- A person, a post or an address has the same pseudonym in every table. Join posts on `platform`,
  `account_id` and `post_id`. A person's id and their handle have different pseudonyms.
- In text, `[name]` stands for a name, `[withheld]` for a copy of withheld text, and `[erased]` for an
  erased person.

## Privacy

The data is pseudonymous, and not anonymous. Verbatim text, exact times and counts, attributes, a name that
Crowdtrace did not know, or the shape of a graph can identify a person. Text that its author deleted or
replaced, or whose author opted out, is withheld as far as that was known on {day}.

This package states no licence. The depositor gives one with it.
"""


@dataclass(frozen=True)
class Deposited:
    table: Table
    schema: pa.Schema
    rows: int
    # The table's declared key, if it tells the shared rows apart.
    key: tuple[str, ...]
    omitted: Sequence[str]
    # How often sharing made each kind of change.
    changes: Mapping[str, int]

    @property
    def description(self) -> str:
        return f"Each row is {self.table.description[0].lower()}{self.table.description[1:]}"

    def table_schema(self) -> dict[str, Any]:
        declared = {column.name: column for column in (_WITHHELD, *self.table.columns)}
        fields = [_field(declared[field.name], field.type) for field in self.schema]
        return {"fields": fields, "missingValues": [""], **({"primaryKey": self.key} if self.key else {})}


def _field(column: Column, kind: pa.DataType) -> dict[str, str]:
    field = {
        "name": column.name,
        "type": next((name for test, name in _TYPES if test(kind)), "string"),
        "description": f"{column.description} {_TREATMENTS.get(column.share, '')}".strip(),
    }
    if pa.types.is_timestamp(kind):
        field["format"] = "%Y-%m-%d %H:%M:%S.%f" + ("%z" if kind.tz else "")
    return field


def readme(notice: str | None, day: object) -> str:
    return _README.format(notice=f"**{notice}**\n\n" if notice else "", day=day)


def codebook(notice: str | None, tables: Iterable[Deposited], empty: Sequence[str]) -> str:
    lines = ["# Codebook", "", *([f"**{notice}**", ""] if notice else [])]
    for each in tables:
        facts = [f"{counted(each.rows, 'row')}. {each.description}"]
        facts += [f"Key: {_names(each.key)}."] if each.key else []
        facts += [f"Not shared: {_names(each.omitted)}."] if each.omitted else []
        facts += [f"{what}: {count:,}." for what, count in sorted(each.changes.items())]
        lines += [
            f"## {each.table.name}",
            "",
            " ".join(facts),
            "",
            "| Column | Type | Holds |",
            "|---|---|---|",
        ]
        for field in each.table_schema()["fields"]:
            lines.append(
                f"| `{field['name']}` | {field['type']} | {field['description'].replace('|', '&#124;')} |"
            )
        lines.append("")
    if empty:
        lines += ["## Tables with no rows in this deposit", "", f"{_names(empty)}.", ""]
    return "\n".join(lines)


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
