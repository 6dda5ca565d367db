"""Reading the rows of a page: filtering them, and showing a long list in parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crowdtrace.pipeline.checks import EMPTY_BATCHES
from crowdtrace.store.sql import Connection, records, scalar

Row = dict[str, Any]

# SQL that is true of a batch which collected something and is in the store.
SUCCEEDED = f"state IN ('published', 'released') AND batch_id NOT IN {EMPTY_BATCHES}"


@dataclass
class Paged:
    total: int
    number: int
    size: int
    rows: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A list can shrink after a link to its last page was made.
        self.number = min(self.number, self.last)

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


def page_of(items: Sequence[Any], number: int, size: int) -> Paged:
    page = Paged(len(items), number, size)
    page.rows = list(items[page.offset : page.offset + size])
    return page


def read_page(
    con: Connection, query: str, order: str, parameters: Mapping[str, object], number: int, size: int = 25
) -> Paged:
    """`order` must leave no ties, or a row could show on two pages."""
    page = Paged(scalar(con, f"SELECT count(*) FROM ({query})", parameters), number, size)
    page.rows = records(con, f"{query} ORDER BY {order} LIMIT {size} OFFSET {page.offset}", parameters)
    return page


def matching(conditions: Mapping[str, str], given: Mapping[str, object]) -> tuple[str, dict[str, object]]:
    """The SQL condition and the parameters for the filters that were given. Each uses its own $name."""
    used = {name: given[name] for name in conditions if given[name] is not None}
    return " AND ".join(f"({conditions[name]})" for name in used) or "true", used


def last_attempt(condition: str) -> str:
    """SQL for the newest batch that meets the condition, and whether it `failed` to collect anything."""
    fields = f"batch_id: batch_id, created_at: created_at, failed: batch_id IN {EMPTY_BATCHES}"
    return f"arg_max({{{fields}}}, created_at) FILTER ({condition})"
