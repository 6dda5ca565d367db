"""What a user may say about a file."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class ImportOptions:
    name: str | None = None
    platform: str | None = None
    # None stands for the importer's own default.
    timezone: str | None = None
    date_order: DateOrder | None = None
    # A header for each field. An empty header leaves the field out.
    columns: dict[str, str] = field(default_factory=dict)
    sheet: str | None = None
    encoding: str | None = None
    observed_at: datetime | None = None
