"""Reading a source's lists and starter packs, at the start of a harvest or a round of the watch.

A member joins as soon as a page shows it. It leaves only on evidence: a reading without it that agrees with
the list's own count, or else its entry being gone from the records of the list's owner. A platform leaves
suspended members out of a list, and those are the ones that a watch must keep.
"""

import logging
import math
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.text import counted
from crowdtrace.features.posts.job import Collecting, entry_for
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.protocol import CursorTrail, HasLists
from crowdtrace.platforms.records import WHOLE_ENOUGH
from crowdtrace.privacy.erasing.caches import ErasedPeople
from crowdtrace.store.sql import records

log = logging.getLogger(__name__)

Row = dict[str, Any]

# Enough to find a starter pack's list by its owner's handle, and to read one page.
_REQUESTS_TO_BEGIN = 3
# Of the members that a short reading lacks, so many are asked about, and each only so often.
_MOST_CHECKS, _CHECK_AFTER = 20, timedelta(days=1)
_PLANS = ("planned_lists", "planned_list_members", "planned_named")


class _Reading(BaseModel):
    platform: str
    list: str
    # Once known, the id is asked for: the owner's handle can change hands.
    list_id: str | None = None
    state: Literal["whole", "short", "empty", "failed", "partial"] | None = None
    advertised: int | None = None
    listed: int | None = None
    problem: str | None = None
    started_at: datetime | None = None
    cursor: str | None = None
    settled_at: datetime | None = None


@dataclass
class Changes:
    """What became of a source's accounts. One that it also names, or has on another list, is no change."""

    joined: list[str] = field(default_factory=list)
    left: set[str] = field(default_factory=set)
    # A sentence for the batch's note, with a space before it. Empty if no list was due.
    note: str = ""


async def follow_lists(collecting: Collecting, most_requests: float) -> Changes:
    """Read the lists that the plan found due. A reading that is cut short goes on in a later run."""
    if not collecting.batch.plan_file("lists").exists():
        return Changes()
    return await _Lists(collecting).follow(most_requests)


class _Lists:
    _connector: HasLists

    def __init__(self, collecting: Collecting) -> None:
        self._collecting, self._now = collecting, collecting.clock.moment
        with collecting.batch.connect(only=_PLANS) as con:
            lists, members, named = (records(con, f"FROM {name}") for name in _PLANS)
        self._named = {row["account_id"] for row in named}
        self._members: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in members:
            self._members[row["list"]][row["account_id"]] = row
        self._before = self._followed()
        # A retry goes on from the journal.
        for row in collecting.journal.saved("list_members"):
            self._note_member({**row, **_times(row)})
        saved = {row["list"]: _Reading(**row) for row in collecting.journal.saved("lists")}
        self._readings = [saved.get(row["list"]) or _Reading(**row) for row in lists]
        self._finished = {name for name, reading in saved.items() if reading.state in ("whole", "short")}
        self._erased = ErasedPeople(collecting.batch.home)

    async def follow(self, most_requests: float) -> Changes:
        least = 1 if all(reading.list_id for reading in self._readings) else _REQUESTS_TO_BEGIN
        cap = None if most_requests == math.inf else max(int(most_requests), least)
        async with self._collecting.connected(self._collecting.allowance(cap)) as connector:
            assert isinstance(connector, HasLists)
            self._connector = connector
            # Only the lists' part of the budget may be spent, so this does not stop the batch.
            with suppress(StopCollectingError):
                for reading in self._readings:
                    if reading.list not in self._finished:
                        await self._try(reading)
        after = self._followed()
        joined, left, read = sorted(after - self._before), self._before - after, len(self._finished)
        note = (
            f" Read {read} of {counted(len(self._readings), 'list')}: "
            f"{counted(len(joined), 'account')} joined, {len(left):,} left."
        )
        return Changes(joined, left, note)

    async def _try(self, reading: _Reading) -> None:
        known = len(self._members[reading.list])
        try:
            met = await self._read_pages(reading)
        except (FetchError, HostTroubleError) as error:
            # The cursor may be at fault, so the next reading starts from the top.
            reading.state, reading.problem, reading.cursor = "failed", str(error), None
            self._save(Entry(), reading)
        else:
            await self._conclude(reading, met, has_grown=len(self._members[reading.list]) > known)
        if reading.state in ("failed", "empty"):
            self._collecting.report(f"{reading.list}: {reading.problem}. No member is dropped for that alone")

    async def _read_pages(self, reading: _Reading) -> set[str]:
        """Return the members that the reading has met, in this run or before."""
        met: set[str] = set()
        if reading.state == "partial" and reading.cursor:
            members = self._members[reading.list].items()
            met = {name for name, row in members if row["last_listed_at"] >= reading.started_at}
        else:
            reading.advertised, reading.listed, reading.problem, reading.cursor = None, 0, None, None
            reading.state, reading.started_at = "partial", self._now()
        if not reading.list_id:
            reading.list_id = await self._connector.find_list(reading.list)
            self._save(Entry(), reading)
        trail = CursorTrail()
        while True:
            asked = reading.cursor
            page = await self._connector.members(reading.list_id, asked)
            entry = entry_for(page, "list_members", f"the list {reading.list}")
            for member in page.items:
                if member.account_id in met:
                    continue
                met.add(member.account_id)
                reading.listed = (reading.listed or 0) + 1
                if self._erased and self._erased.among([member.account_id]):
                    entry.drop(Counter({"a list's member who was erased": 1}))
                else:
                    self._add_member(entry, reading, **vars(member), last_listed_at=self._now())
            # The highest count stands, or one who is taken off meanwhile would hide one who is left out.
            if page.total is not None:
                reading.advertised = max(page.total, reading.advertised or 0)
            reading.cursor = page.cursor
            self._save(entry, reading)
            trail.check(asked, page)
            if page.cursor is None:
                return met

    async def _conclude(self, reading: _Reading, met: set[str], has_grown: bool) -> None:
        entry, listed, advertised = Entry(), reading.listed or 0, reading.advertised
        if not listed:
            reading.state, reading.problem = "empty", "the platform lists no member"
        elif listed == advertised:
            reading.state = "whole"
            for account_id in self._members[reading.list].keys() - met:
                self._add_member(entry, reading, account_id, is_member=False)
        else:
            count = "gives no count" if advertised is None else f"counts {advertised:,}"
            reading.state = "short"
            reading.problem = f"the platform lists {counted(listed, 'member')}, and {count}"
        if listed:
            self._finished.add(reading.list)
            if listed >= WHOLE_ENOUGH * (advertised or 0) or not has_grown:
                reading.settled_at = self._now()
        self._save(entry, reading)
        try:
            await self._check_missing(reading, met)
        except (FetchError, HostTroubleError) as error:
            log.warning("%s: the members that it lacks stay, as %s.", reading.list, error)

    async def _check_missing(self, reading: _Reading, met: set[str]) -> None:
        """Ask the owner's own server whether the members that a reading lacks were taken off."""
        members = self._members[reading.list]
        due = [
            row
            for row in (members[name] for name in members.keys() - met)
            if row["observed_at"] == row["last_listed_at"] or row["observed_at"] <= self._now() - _CHECK_AFTER
        ]
        control = next((row["entry_id"] for name, row in members.items() if name in met), reading.list_id)
        if not (due and control):
            return
        if not await self._connector.has_entry(control):
            raise FetchError("the owner's server lacks a record that it should have, too")
        for row in sorted(due, key=lambda row: (row["observed_at"], row["account_id"]))[:_MOST_CHECKS]:
            is_member = await self._connector.has_entry(row["entry_id"])
            self._add_member(entry := Entry(), reading, row["account_id"], is_member)
            self._collecting.journal.append(entry)

    def _add_member(
        self, entry: Entry, reading: _Reading, account_id: str, is_member: bool = True, **seen: Any
    ) -> None:
        key = {"platform": reading.platform, "list": reading.list, "account_id": account_id}
        row = {**key, "is_member": is_member, **seen, "observed_at": seen.get("last_listed_at", self._now())}
        entry.add("list_members", row)
        self._note_member(row)

    def _note_member(self, row: Row) -> None:
        members = self._members[row["list"]]
        members.setdefault(row["account_id"], {}).update(row)
        if not row["is_member"]:
            del members[row["account_id"]]

    def _save(self, entry: Entry, reading: _Reading) -> None:
        entry.add("lists", {**reading.model_dump(), "observed_at": self._now()})
        self._collecting.journal.append(entry)

    def _followed(self) -> set[str]:
        return self._named.union(*self._members.values())


def _times(row: Row) -> Row:
    """A journal has them as text."""
    return {name: datetime.fromisoformat(value) for name, value in row.items() if name.endswith("_at")}
