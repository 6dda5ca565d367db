"""What a user asked of one run, from the command line or the trigger form, and the sources it covers."""

import json
import logging
from datetime import datetime, timedelta
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.time import Window
from crowdtrace.features.posts.options import CrawlOptions, RunKind
from crowdtrace.pipeline.stage import Run
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import scalar

log = logging.getLogger(__name__)

UNNAMED_SOURCE = "unnamed"


# A source that has once run with `budget_of`, and lacks it now, was given a budget of its own by the user.
_SAVED_WITH = """
SELECT arg_min(parameters, created_at) FILTER (json_exists(parameters, 'save_as')) FROM batches
WHERE lower(source) = lower(?) AND stage IN ('harvest', 'crawl')
HAVING NOT bool_or(json_exists(parameters, '$.settings.budget_of'))
"""


class RunOptions(CrawlOptions):
    """The options of a harvest, a crawl or a round of the watch, as its batches keep them."""

    poll_all: bool = False


class PlatformRun(BaseModel):
    id: str
    kind: RunKind
    started_at: AwareDatetime
    options: RunOptions

    @classmethod
    def of(cls, run: Run[Any]) -> Self | None:
        """None for a backfill's day that is outside the dates asked for."""
        options = RunOptions(**dict(run.options))
        if run.day is not None:
            if not (window := options.window & run.day):
                log.info("This day is outside the dates given in the form.")
                return None
            options = options.model_copy(update={"since": window.since, "until": window.until})
        return cls(id=run.id, kind=run.options.kind, started_at=run.started_at, options=options)

    @property
    def deadline(self) -> datetime | None:
        return self.started_at + timedelta(minutes=self.options.minutes) if self.options.minutes else None

    @property
    def dated(self) -> bool:
        return self.options.window != Window()

    def window(self, source: Source) -> Window:
        return self.options.window & source.window


def sources_of(home: Home, run: PlatformRun, warns: bool = True) -> list[Source]:
    """The run's sources, with its options in place of their settings."""
    record_budget_owners(home)
    options = run.options
    if any(account.strip() for account in options.accounts):
        chosen = [_typed_source(home, options)]
    elif options.save_as:
        raise InputError(f"There are no accounts to save as {options.save_as!r}.")
    elif options.source:
        chosen = [home.source(options.source)]
    else:
        chosen = [source for source in home.settings.sources if getattr(source, run.kind)]
    if not (chosen or warns):
        return []
    if not chosen and run.kind == "watch":
        log.warning("No source is watched. Give one `watch: true` in %s.", home.settings_file)
    elif not chosen:
        log.warning(
            "No source is set to %s. Add one under `sources:` in %s (`crowdtrace init` writes an example), "
            "or name some accounts in the trigger form or with --account.",
            run.kind,
            home.settings_file,
        )
    settings = {"coverage", "rank_by", "audit_share", "pool_accounts"}
    overrides = options.model_dump(include=settings, exclude_defaults=True)
    return [source.model_copy(update=overrides) for source in chosen]


def _typed_source(home: Home, options: RunOptions) -> Source:
    """Accounts given for this run. A source named beside them supplies its server, budget and settings."""
    name = options.save_as or UNNAMED_SOURCE
    model = home.source(options.source) if options.source else Source(name=name)
    source = model.model_copy(
        update={"accounts": options.accounts, "accounts_file": None, "topics": [], "languages": []}
    )
    if options.save_as and not options.dry_run:
        owner = (model.budget_of or model.name) if options.source else None
        own = {
            "name": name,
            "budget_of": owner,
            "harvest": True,
            "crawl": True,
            "watch": False,
            "paused": False,
        }
        return home.save_source(source.model_copy(update=own))
    return source


def record_budget_owners(home: Home) -> None:
    """Set `budget_of` in sources that `--save-as` wrote before that setting existed.

    A source's first batch names the source that it was saved from. One whose cap was edited keeps its own.
    """
    names = {source.name.casefold(): source.name for source in home.settings.sources}
    for source in home.settings.sources:
        if source.budget_of or not home.saved_file(source.name).exists():
            continue
        with reading(home) as con:
            first_run = json.loads(scalar(con, _SAVED_WITH, [source.name]) or "{}")
        owner = names.get(first_run.get("source", "").casefold(), source.name)
        if owner != source.name and first_run["settings"].get("requests_per_day") == source.requests_per_day:
            home.set_budget_owner(source.name, owner)
            log.info("%s was saved from %s, and shares its daily budget from now on.", source.name, owner)
