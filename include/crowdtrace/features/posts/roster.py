"""Planning whom a source follows: its accounts, the lists that are due, and its file's attributes."""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.attributes import has_new_attributes, plan_attributes
from crowdtrace.features.posts.run import PlatformRun
from crowdtrace.pipeline.batch import Batch
from crowdtrace.platforms.accounts import NAMED_IDS, Named
from crowdtrace.store.sql import Connection, first_column, records

# Rounds of the watch, and the days of a backfill, come too often to read a list each time.
_READ_EVERY = timedelta(hours=1)
_LISTS = """(SELECT $platform AS platform, unnest($lists::JSON::VARCHAR[]) AS list)
    LEFT JOIN lists USING (platform, list)"""


@dataclass(frozen=True)
class Roster:
    named: Named
    # Those that are named, and the lists' members so far.
    accounts: list[str]
    due_lists: list[str]

    @classmethod
    def read(cls, con: Connection, run: PlatformRun, named: Named) -> "Roster":
        due = []
        if named.lists:
            always = run.options.poll_all if run.kind == "watch" else not run.dated
            query = f"""SELECT list FROM {_LISTS}
                WHERE $always OR coalesce(state = 'partial' OR observed_at <= $before, true)
                ORDER BY observed_at NULLS FIRST, list"""
            due = first_column(
                con, query, {**_parameters(named), "always": always, "before": run.started_at - _READ_EVERY}
            )
        return cls(named, named.with_members(con), due)

    def save(self, con: Connection, batch: Batch) -> None:
        """Write the plan files that `follow_lists` and `save_attributes` read, if they have work."""
        if has_new_attributes(con, self.named):
            plan_attributes(con, batch, self.named, utc_now())
        if not self.due_lists:
            return
        lists = _parameters(self.named)
        batch.write_plan(
            con,
            "lists",
            f"FROM {_LISTS} WHERE list_contains($due, list) ORDER BY list_position($due, list)",
            {**lists, "due": self.due_lists},
        )
        batch.write_plan(
            con,
            "list_members",
            f"""SELECT platform, list, account_id, entry_id, last_listed_at, observed_at FROM list_members
            SEMI JOIN (FROM {_LISTS}) USING (platform, list) WHERE is_member""",
            lists,
        )
        batch.write_plan(
            con, "named", f"SELECT $platform AS platform, account_id FROM {NAMED_IDS}", self.named.parameters
        )


def has_unsettled_list(con: Connection, named: Named) -> bool:
    """Whether a list was never read well enough to say who is not on it."""
    query = f"SELECT list FROM {_LISTS} WHERE settled_at IS NULL"
    return bool(named.lists and first_column(con, query, _parameters(named)))


def describe_lists(con: Connection, named: Named) -> list[dict[str, Any]]:
    query = f"""SELECT list, state, problem, observed_at, members, former_members FROM {_LISTS} LEFT JOIN (
            SELECT platform, list, count_if(is_member) AS members, count_if(NOT is_member) AS former_members
            FROM list_members GROUP BY ALL
        ) USING (platform, list) ORDER BY list"""
    return records(con, query, _parameters(named)) if named.lists else []


def _parameters(named: Named) -> dict[str, str]:
    return {"platform": named.platform, "lists": json.dumps(named.lists)}
