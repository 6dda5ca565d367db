"""What `doctor` looks at.

Each of a feature's SOURCE_PROBES takes a source's connector and an account's id, and yields findings.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from crowdtrace.alerts.send import DeliveryError, Destination, NeedsAirflowError
from crowdtrace.alerts.settings import Alert, AlertSettings
from crowdtrace.alerts.state import AlertState
from crowdtrace.cli.toolkit import Finding
from crowdtrace.core.damaged import list_damaged
from crowdtrace.core.errors import CrowdtraceError, InputError, StopCollectingError, StoreError
from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.net.errors import FetchError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.checks import check_thresholds
from crowdtrace.pipeline.clock_errors import find_clock_error
from crowdtrace.pipeline.repair import recount, spent_today
from crowdtrace.platforms.accounts import named_by
from crowdtrace.platforms.protocol import Connector, HasLists
from crowdtrace.platforms.registry import (
    CONNECTORS,
    client_config_for,
    client_for,
    connector_for,
)
from crowdtrace.store.connection import reading
from crowdtrace.store.erasure_register import Register
from crowdtrace.store.ledger import Allowance, Ledger, check_ledger
from crowdtrace.store.schema import FORMAT_VERSION
from crowdtrace.store.sql import scalar


def diagnose(home: Home) -> Iterator[Finding]:
    try:
        yield from _diagnose_files_and_clock(home)
    except StoreError as error:
        yield "problem", str(error)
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
            per_day = source.requests_per_day
            cap = "no daily cap" if per_day is None else f"{per_day:,} requests a day"
            missing = f"`budget_of` names {source.budget_of}, which is no source"
            yield "note", f"{source.name}: {missing}. It has {cap}."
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
        yield "ok", f"Alert {alert.name}: {alert.place} holds a URL. `crowdtrace alerts --test` tries it."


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
    named, accounts = named_by(source, home), []
    for given in named.accounts:
        try:
            accounts.append(CONNECTORS[source.platform].parse_account(given))
        except InputError as error:
            yield "problem", f"{source.name}: {error}."
    if not (accounts or named.lists):
        yield "problem", f"{source.name} names no usable account."
        return
    findings: list[Finding] = []
    asyncio.run(_try_source(home, source, accounts, named.lists, findings))
    yield from ((kind, f"{source.name}: {finding}") for kind, finding in findings)


async def _try_source(
    home: Home, source: Source, accounts: list[str], lists: list[str], findings: list[Finding]
) -> None:
    config = replace(client_config_for(source, home.settings), attempts=1, longest_wait_seconds=10)
    with Ledger(home) as ledger:
        name = f"doctor {source.name}"
        allowance = Allowance(ledger, name, source.name, name, requests_per_day=source.requests_per_day)
        async with client_for(source, allowance, config) as client:
            connector = connector_for(source, client)
            members = [name for address in lists for name in await _try_list(connector, address, findings)]
            if accounts:
                await _try_account(connector, accounts[0], f"the first of {len(accounts)} accounts", findings)
            elif members:
                await _try_account(connector, members[0], "a member of a list", findings)


async def _try_list(connector: Connector, address: str, findings: list[Finding]) -> list[str]:
    """Return the members on its first page."""
    assert isinstance(connector, HasLists)
    try:
        page = await connector.members(await connector.find_list(address), None)
    except FetchError as error:
        findings.append(("problem", f"{address}: {error}."))
        return []
    count = len(page.items) if page.total is None else page.total
    findings.append(("ok" if count else "note", f"{address} has {counted(count, 'member')}."))
    return [member.account_id for member in page.items]


async def _try_account(connector: Connector, account: str, role: str, findings: list[Finding]) -> None:
    try:
        profile = await connector.profile(account)
    except FetchError as error:
        findings.append(("problem", f"{account}: {error}."))
        return
    server = connector.base_url or (profile.server and profile.server.host)
    findings.append(("ok", f"{server} knows {account}, {role}."))
    if profile.opted_out:
        findings.append(("note", f"{account} has opted out of anonymous readers, and is not collected."))
    elif profile.moved_to:
        findings.append(("note", f"{account} has moved to {profile.moved_to}."))
    for probe in offered("SOURCE_PROBES"):
        findings += [finding async for finding in probe(connector, profile.account_id)]


def _diagnose_files_and_clock(home: Home) -> Iterator[Finding]:
    # Opening the ledger, the batches and the alerts' state sets aside those that are damaged.
    check_ledger(home)
    Batch.readable(home)
    if home.settings_of(AlertSettings).alerts:
        with AlertState(home):
            pass
    for folder, reason in list_damaged(home).items():
        yield "note", f"Set aside in {folder}: {reason} Delete that folder once you have no use for it."
    try:
        Register(home)
    except CrowdtraceError as error:
        yield "problem", str(error)
    try:
        with reading(home, wait_seconds=10) as con:
            clock_error, spent = find_clock_error(con), spent_today(con)
    except StoreError:
        # The check of the store reports it.
        return
    if clock_error:
        remedy = "the next run" if clock_error.was_fast else "`crowdtrace maintain --trust-clock`"
        yield "problem", f"{clock_error}. Check the clock. If it is right, {remedy} sets those dates back."
    recount(home, spent)
    with Ledger(home) as ledger:
        capped = [source.name for source in home.settings.sources if source.requests_per_day is not None]
        waiting = [name for name in capped if ledger.is_uncounted(utc_now().date(), name)]
    for name in waiting:
        yield (
            "problem",
            f"{name}: today's requests were lost with the ledger, so it sends none until 00:00 UTC. To go on "
            "sooner, take out its `requests_per_day` for today.",
        )
