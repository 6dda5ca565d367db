import asyncio
from contextlib import ExitStack

import pytest

from crowdtrace.net.client import ClientConfig, HttpClient, Reply
from crowdtrace.store.ledger import Allowance, Ledger
from tests.net.scripted import FakeClock, ScriptedServer, reply


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def ledger(home):
    with Ledger(home) as ledger:
        yield ledger


@pytest.fixture
def serve(clock):
    with ExitStack() as servers:
        yield lambda *steps: servers.enter_context(ScriptedServer(clock, steps or [reply()]))


@pytest.fixture
def fetch(ledger, clock):
    """Get the URLs through one new client, in turn or all at once, and return their JSON."""

    def fetch(*urls, at_once=False, untrusted=False, caps=None, requests_per_second=1000, **config):
        async def run():
            allowance = Allowance(ledger, "batch", "source", "run", **(caps or {}))
            async with HttpClient(allowance, ClientConfig(requests_per_second, **config), clock) as client:
                calls = (client.get(url, {}, Reply.json, untrusted=untrusted) for url in urls)
                if at_once:
                    return await asyncio.gather(*calls, return_exceptions=True)
                return [await call for call in calls]

        return asyncio.run(run())

    return fetch
