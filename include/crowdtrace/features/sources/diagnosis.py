"""Trying one source, for `doctor` and for the Test button.

Each of a feature's SOURCE_PROBES takes a source's connector and an account's id, and yields findings. A
source with only topics has no such id.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from crowdtrace.cli.toolkit import Finding
from crowdtrace.core.errors import CrowdtraceError, InputError, StopCollectingError
from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.accounts import named_by
from crowdtrace.platforms.protocol import Connector, HasHashtags, HasLists
from crowdtrace.platforms.registry import CONNECTORS, client_config_for, client_for, connector_for
from crowdtrace.store.ledger import Allowance, Ledger


def diagnose_source(home: Home, source: Source) -> Iterator[Finding]:
    if source.paused:
        yield "note", f"{source.name} is paused, so only runs that name it collect it."
    if source.budget_key not in {other.name.casefold() for other in home.settings.sources}:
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


def _diagnose_source(home: Home, source: Source) -> Iterator[Finding]:
    named, accounts = named_by(source, home), []
    for given in named.accounts:
        try:
            accounts.append(CONNECTORS[source.platform].parse_account(given))
        except InputError as error:
            yield "problem", f"{source.name}: {error}."
    if source.topics and not (source.watch or source.paused):
        topics = counted(len(source.topics), "topic")
        yield "note", f"{source.name}: only the watch collects its {topics}, and `watch` is off."
    if not (accounts or named.lists or source.topics):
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
            elif source.topics:
                await _run_probes(connector, None, findings)
            if source.topics and isinstance(connector, HasHashtags):
                await _try_hashtag(connector, source.topics[0], findings)


async def _try_hashtag(connector: HasHashtags, tag: str, findings: list[Finding]) -> None:
    try:
        page, _ = await connector.tagged(tag, None, utc_now())
    except FetchError as error:
        findings.append(("problem", f"{tag}: {error}."))
    else:
        findings.append(("ok", f"The timeline of {tag} answers, with {counted(page.counted, 'post')}."))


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
    await _run_probes(connector, profile.account_id, findings)


async def _run_probes(connector: Connector, account_id: str | None, findings: list[Finding]) -> None:
    for probe in offered("SOURCE_PROBES"):
        findings += [finding async for finding in probe(connector, account_id)]
