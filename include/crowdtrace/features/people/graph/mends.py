"""Mends: what users have decided about a collection's names. They apply when a graph is drawn."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from crowdtrace.store.erasure_register import fold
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


def _merged_names(con: Connection, name: str) -> set[str]:
    """The other names that standing merges, in any one collection, have made one person with this name."""
    merges = con.execute(
        "SELECT lower(collection), name, other_name FROM name_mends WHERE action = 'merge' AND undone_at IS "
        "NULL"
    ).fetchall()
    reached = {(collection, fold(name)) for collection, *_ in merges}
    names: set[str] = set()
    while joined := [m for m in merges if {(m[0], fold(m[1])), (m[0], fold(m[2]))} & reached]:
        for collection, *pair in joined:
            merges.remove((collection, *pair))
            reached.update((collection, fold(each)) for each in pair)
            names.update(pair)
    return {each for each in names if fold(each) != fold(name)}


OTHER_NAMES = (_merged_names,)
