"""What `doctor` looks at."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from crowdtrace.alerts.destination import DeliveryError, Destination, NeedsAirflowError, place_of
from crowdtrace.alerts.settings import Alert, AlertSettings
from crowdtrace.core.errors import CrowdtraceError, InputError, StopCollectingError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.features.deletions.diagnosis import try_calls
from crowdtrace.net.errors import FetchError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.checks import check_thresholds
from crowdtrace.platforms.accounts import accounts_of
from crowdtrace.platforms.records import Profile
from crowdtrace.platforms.registry import (
    CONNECTORS,
    WITNESSES,
    client_config_for,
    client_for,
    connector_for,
    server_of,
)
from crowdtrace.store.connection import reading
from crowdtrace.store.ledger import Allowance, Ledger
from crowdtrace.store.schema import FORMAT_VERSION
from crowdtrace.store.sql import scalar

Finding = tuple[Literal["ok", "note", "problem"], str]


def diagnose(home: Home) -> Iterator[Finding]:
    check_thresholds(home)
    if home.settings.sources:
        yield "ok", f"The settings in {home.settings_file} are valid."
    else:
        yield "note", f"No source is set. `crowdtrace init` writes an example to {home.settings_file}."
    try:
        yield from _diagnose_store(home)
    except CrowdtraceError as error:
        yield "problem", str(error)
    names = {source.name.casefold() for source in home.settings.sources}
    for source in home.settings.sources:
        if source.budget_key not in names:
            cap = (
                "no daily cap"
                if source.requests_per_day is None
                else f"{source.requests_per_day:,} requests a day"
            )
            yield (
                "note",
                f"{source.name}: `budget_of` names {source.budget_of}, which is no source. It has {cap}.",
            )
        try:
            yield from _diagnose_source(home, source)
        except StopCollectingError as stop:
            yield "note", f"{source.name} was not tried, as {stop}."
        except CrowdtraceError as error:
            yield "problem", f"{source.name}: {error}"
    for alert in home.settings_of(AlertSettings).alerts:
        yield from _diagnose_alert(home, alert)


def _diagnose_alert(home: Home, alert: Alert) -> Iterator[Finding]:
    for name in alert.sources:
        try:
            home.source(name)
        except InputError as error:
            yield "problem", f"Alert {alert.name}: {error}"
    try:
        Destination(alert)
    except NeedsAirflowError as error:
        yield "note", f"Alert {alert.name} was not checked, as {error}."
    except DeliveryError as error:
        yield "problem", f"Alert {alert.name}: {error}."
    else:
        yield "ok", f"Alert {alert.name}: {place_of(alert)} holds a URL. `crowdtrace alerts --test` tries it."


def _diagnose_store(home: Home) -> Iterator[Finding]:
    with reading(home, wait_seconds=10) as con:
        posts = scalar(con, "SELECT count(*) FROM posts")
        held = scalar(con, "SELECT count(*) FROM batches WHERE state = 'held'")
    yield "ok", f"The store has format {FORMAT_VERSION}, and holds {posts:,} posts."
    if held:
        yield "note", f"Batches held by the quality gate: {held}. See `crowdtrace batches list`."
    if staged := Batch.unfinished(home):
        yield (
            "note",
            f"Batches under way or cut off: {len(staged)}. A later run finishes those that were cut off.",
        )


def _diagnose_source(home: Home, source: Source) -> Iterator[Finding]:
    accounts = []
    for given in accounts_of(source, home):
        try:
            accounts.append(CONNECTORS[source.platform].parse_account(given))
        except InputError as error:
            yield "problem", f"{source.name}: {error}."
    if not accounts:
        yield "problem", f"{source.name} names no usable account."
        return
    try:
        profile, tried = asyncio.run(_look_up(home, source, accounts[0]))
    except FetchError as error:
        yield "problem", f"{source.name}: {accounts[0]}: {error}."
        return
    yield (
        "ok",
        f"{source.name}: {server_of(source)} knows {accounts[0]}, the first of {len(accounts)} accounts.",
    )
    if profile.opted_out:
        yield (
            "note",
            f"{source.name}: {accounts[0]} has opted out of anonymous readers, and is not collected.",
        )
    yield from ((kind, f"{source.name}: For the watch, {finding}") for kind, finding in tried)


async def _look_up(home: Home, source: Source, account: str) -> tuple[Profile, list[Finding]]:
    manners = replace(client_config_for(source, home.settings), attempts=1, longest_wait_seconds=10)
    with Ledger(home) as ledger:
        name = f"doctor {source.name}"
        allowance = Allowance(ledger, name, source.name, name, requests_per_day=source.requests_per_day)
        async with client_for(source, allowance, manners) as client:
            profile = await connector_for(source, client).profile(account)
            if not source.watch:
                return profile, []
            witness = WITNESSES[source.platform](client, server_of(source), source)
            return profile, [finding async for finding in try_calls(witness, profile.account_id)]
