"""The HTTP client as archives need it, and downloading a file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from crowdtrace.core.files import write_atomically
from crowdtrace.features.people.archives.job import Job
from crowdtrace.net.client import ClientConfig, HttpClient, RequestOptions
from crowdtrace.net.errors import FetchError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Allowance, Ledger

_LARGEST_DOWNLOAD_BYTES = 2**36


@asynccontextmanager
async def archive_client(batch: Batch, job: Job, pace: float, **overrides: Any) -> AsyncIterator[HttpClient]:
    settings, manifest = batch.home.settings, batch.manifest
    config = ClientConfig(
        job.collection.requests_per_second or pace,
        settings.contact,
        settings.allow_private_addresses,
        # An index can take long over a wide pattern.
        timeout_seconds=120,
        # The Wayback Machine shuts out a client that goes on sooner.
        throttled_seconds=60,
        **overrides,
    )
    with Ledger(batch.home) as ledger:
        # A source of the same name must not pay for these requests from its daily budget.
        meter = Allowance(ledger, batch.id, f"collection:{manifest.source}", manifest.run_id)
        async with HttpClient(meter, config) as client:
            yield client


def download(batch: Batch, job: Job, url: str, file: Path) -> None:
    async def fetch(draft: Path) -> int:
        async with archive_client(batch, job, 1, max_bytes=_LARGEST_DOWNLOAD_BYTES) as client:
            options = RequestOptions({"Accept-Encoding": "identity"}, save_to=draft)
            return await client.get(url, {}, lambda reply: reply.status, options=options)

    with write_atomically(file) as draft:
        if (status := asyncio.run(fetch(draft))) != 200:
            raise FetchError(f"the server answered HTTP {status}")
