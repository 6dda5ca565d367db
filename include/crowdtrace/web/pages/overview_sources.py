"""Each source as the settings, the store and the ledger know it together."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.time import utc_now
from crowdtrace.maintenance.freshness import harvest_age, last_harvest
from crowdtrace.maintenance.settings import MaintenanceSettings
from crowdtrace.platforms.accounts import accounts_of
from crowdtrace.store.sql import Connection
from crowdtrace.web.toolkit.paging import Row


@dataclass
class SourceStatus:
    name: str
    imported: bool = False
    # None for an import, and for a source that has left the settings.
    settings: Source | None = None
    # Empty until the source's first batch.
    stored: Row = field(default_factory=dict)
    spent_today: int = 0
    # The other sources that spend its daily budget, and what they and it have spent of that today.
    shared_with: list[str] = field(default_factory=list)
    budget_spent: int = 0
    harvested_at: datetime | None = None
    stale: bool = False

    @property
    def simulated(self) -> bool:
        return bool(self.stored.get("simulated") or (self.settings and self.settings.simulated))

    @property
    def budget(self) -> int | None:
        return self.settings.requests_per_day if self.settings else None

    @property
    def left_today(self) -> int | None:
        return None if self.budget is None else max(self.budget - self.budget_spent, 0)

    @property
    def only_watched(self) -> bool:
        return bool(self.settings and self.settings.watch and not self.settings.harvest)


def source_statuses(
    con: Connection, home: Home, stored: list[Row], spent_today: dict[str, int]
) -> list[SourceStatus]:
    """The configured sources in their order, then those that only the store knows."""
    statuses = {(s.name.casefold(), False): SourceStatus(s.name, settings=s) for s in home.settings.sources}
    for row in stored:
        key = (row["name"].casefold(), row["imported"])
        statuses.setdefault(key, SourceStatus(row["name"], row["imported"])).stored = row
    for (name, imported), status in statuses.items():
        status.spent_today = 0 if imported else spent_today.get(name, 0)
        status.harvested_at = status.stored.get("harvested_at")
        if source := status.settings:
            sharing = home.settings.sharing_budget(name)
            status.shared_with = [other.name for other in sharing if other is not source]
            status.budget_spent = sum(spent_today.get(other.name.casefold(), 0) for other in sharing)
            _note_freshness(con, home, source, status)
    return list(statuses.values())


def one_per_budget(statuses: list[SourceStatus]) -> list[SourceStatus]:
    return list({s.settings.budget_key: s for s in statuses if s.settings and s.budget is not None}.values())


def _note_freshness(con: Connection, home: Home, source: Source, status: SourceStatus) -> None:
    try:
        given = accounts_of(source, home)
    except InputError:
        # `current_problems` reports the file.
        given = []
    status.harvested_at = last_harvest(con, source, given) or status.harvested_at
    if given or status.stored:
        age = harvest_age(con, home, source, status.harvested_at, utc_now())
        status.stale = age is not None and age > timedelta(
            hours=home.settings_of(MaintenanceSettings).maintenance.stale_after_hours
        )


def current_problems(home: Home, troubled: list[Row]) -> list[Row]:
    """The problems of accounts that the settings still name, so that correcting a typo clears its line."""
    problems: list[Row] = []
    for source in home.settings.sources:
        about = {"source": source.name, "simulated": source.simulated}
        try:
            named = set(accounts_of(source, home))
        except InputError as error:
            fault = {"given_as": source.accounts_file, "state": "unreadable", "problem": str(error)}
            problems.append({**about, **fault, "observed_at": utc_now()})
            continue
        own = (row for row in troubled if row["source"].casefold() == source.name.casefold())
        problems += [{**row, **about} for row in own if row["given_as"] in named]
    return problems
