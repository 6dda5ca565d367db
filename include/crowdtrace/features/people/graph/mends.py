"""Mends: what users have decided about a collection's names. They apply when a graph is drawn."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from crowdtrace.store.sql import Connection, records

# `keep_apart` only turns down a suggestion.
Action = Literal["merge", "remove", "keep_apart"]


@dataclass(frozen=True)
class Mend:
    mend_id: int
    action: Action
    name: str
    other_name: str | None
    made_by: str
    made_at: datetime
    undone_by: str | None
    undone_at: datetime | None

    @property
    def summary(self) -> str:
        return {
            "merge": f"Merged {self.name} into {self.other_name}",
            "remove": f"Removed {self.name}",
            "keep_apart": f"Kept {self.name} apart from {self.other_name}",
        }[self.action]


def read_mends(con: Connection, collection: str) -> list[Mend]:
    """In the order in which they were made, with those that were undone."""
    query = (
        "SELECT * EXCLUDE (collection) FROM name_mends WHERE lower(collection) = lower(?) ORDER BY mend_id"
    )
    return [Mend(**row) for row in records(con, query, [collection])]
