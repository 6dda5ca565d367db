"""Archives on the web: listing captures from a CDX index (Wayback, Common Crawl, pywb), and downloading."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from crowdtrace.core.errors import InputError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.time import BEGINNING, END, Window, to_instant
from crowdtrace.features.people.archives.job import Job, is_url, refuse_password
from crowdtrace.net.client import ClientConfig, HttpClient, Reply, RequestOptions
from crowdtrace.net.errors import FetchError, TransientError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Allowance, Ledger

_WAYBACK_PATH = "/cdx/search/cdx"
_CRAWL_LIST = "/collinfo.json"
_COMMON_CRAWL = "https://index.commoncrawl.org"
_ADDRESSES = {
    "wayback": f"https://web.archive.org{_WAYBACK_PATH}",
    "commoncrawl": _COMMON_CRAWL + _CRAWL_LIST,
}
_WAYBACK_NAMES = {"original": "url", "mimetype": "mime", "statuscode": "status"}
_ROWS_PER_PAGE = 5000
# pywb ends a plain index's answer here, and says nothing.
_PYWB_MOST_ROWS = 100_000

Row = dict[str, Any]

_LARGEST_DOWNLOAD_BYTES = 2**36


@dataclass(frozen=True)
class Index:
    address: str
    # Where the WARC files that the rows name are served. Without it, pages are replayed.
    files: str | None

    @classmethod
    def named(cls, name: str, files: str | None) -> Self:
        address = _ADDRESSES.get(re.sub(r"[ _-]", "", name.lower()), name).rstrip("/")
        if re.fullmatch(r"CC-MAIN-[\d-]+", name, re.IGNORECASE):
            address = f"{_COMMON_CRAWL}/{name.upper()}-index"
        if address.startswith(f"{_COMMON_CRAWL}/"):
            files = files or "https://data.commoncrawl.org"
        refuse_password(address)
        if not is_url(address) or not (files or address.endswith("/cdx")):
            raise InputError(
                f"{name!r} is no index. Give wayback, commoncrawl, a crawl such as CC-MAIN-2024-10, or an "
                "address that ends in /cdx. Any other address needs `cdx_files`, where its WARC files are."
            )
        return cls(address, files)

    @property
    def is_wayback(self) -> bool:
        return self.address.endswith(_WAYBACK_PATH)

    @property
    def paces(self) -> tuple[float, float]:
        """Requests per second to the index, and for content. The Wayback Machine's are 80% of its limits."""
        if self.is_wayback:
            return 0.4, 8
        return (1, 1) if urlsplit(self.address).hostname == "index.commoncrawl.org" else (5, 5)

    def location(self, pattern: str) -> str:
        return f"{self.address}?url={pattern}"

    def replay_url(self, timestamp: str, url: str) -> str:
        base = self.address.removesuffix(_WAYBACK_PATH) + "/web" if self.is_wayback else self.address[:-4]
        return f"{base}/{timestamp}id_/{url}"

    async def pages(self, client: HttpClient, pattern: str, window: Window) -> AsyncIterator[list[Row]]:
        # No filter on the status or type is sent: it would drop revisits, and what it drops is not counted.
        query = {"url": pattern, "output": "json"}
        if window.since != BEGINNING:
            query["from"] = f"{window.since:%Y%m%d%H%M%S}"
        if window.until != END:
            query["to"] = f"{window.until - timedelta.resolution:%Y%m%d%H%M%S}"
        if self.is_wayback:
            listings = [_by_resume_key(client, self.address, query)]
        elif self.address.endswith(_CRAWL_LIST):
            crawls = await client.get(self.address, {}, lambda reply: _crawls(reply, window))
            listings = [_by_number(client, address, query, self._is_elsewhere(address)) for address in crawls]
        else:
            listings = [_by_number(client, self.address, query, untrusted=False)]
        for listing in listings:
            async for rows in listing:
                yield rows

    def _is_elsewhere(self, address: str) -> bool:
        return not address.startswith(self.address.removesuffix(_CRAWL_LIST) + "/")


def capture_time(row: Row) -> datetime:
    return datetime.strptime(str(row["timestamp"])[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)


async def _by_resume_key(client: HttpClient, address: str, query: dict[str, str]) -> AsyncIterator[list[Row]]:
    query = {**query, "showResumeKey": "true", "limit": str(_ROWS_PER_PAGE)}
    used = set()
    while True:
        rows, key = await client.get(address, query, _wayback_rows)
        yield rows
        if key is None:
            return
        if key in used:
            raise FetchError("the index goes round in a circle")
        used.add(key)
        query["resumeKey"] = key


async def _by_number(
    client: HttpClient, address: str, query: dict[str, str], untrusted: bool
) -> AsyncIterator[list[Row]]:
    first = await client.get(address, {**query, "showNumPages": "true"}, _line_rows, untrusted=untrusted)
    if len(first) == 1 and isinstance(first[0].get("pages"), int):
        for page in range(first[0]["pages"]):
            yield await client.get(address, {**query, "page": page}, _line_rows, untrusted=untrusted)
        return
    # pywb with a plain index ignores all paging, and has sent the rows at once.
    yield first
    if len(first) == _PYWB_MOST_ROWS:
        raise FetchError(
            f"the index gives only {_PYWB_MOST_ROWS:,} rows; ask for fewer URLs or days at a time"
        )


def _wayback_rows(reply: Reply) -> tuple[list[Row], str | None]:
    _check_status(reply)
    match reply.json() if reply.body.strip() else []:
        case []:
            return [], None
        case [list(header), *rows, [], [str(key)]]:
            return _named(header, rows), key
        case [list(header), *rows]:
            return _named(header, rows), None
    raise FetchError("the reply is not that of a CDX index")


def _named(header: list[Any], rows: list[Any]) -> list[Row]:
    names = [_WAYBACK_NAMES.get(str(name), str(name)) for name in header]
    return [dict(zip(names, row, strict=False)) if isinstance(row, list) else {} for row in rows if row]


def _line_rows(reply: Reply) -> list[Row]:
    if reply.status == 404 and b"no captures found" in reply.body.lower():
        return []
    _check_status(reply)
    try:
        rows = [json.loads(line) for line in reply.json_text().split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise TransientError("the index's reply is cut short, or is not JSON") from error
    if not all(isinstance(row, dict) for row in rows):
        raise FetchError("the reply is not that of a CDX index")
    return rows


def _crawls(reply: Reply, window: Window) -> list[str]:
    def overlaps(crawl: Row) -> bool:
        dated = "from" in crawl and "to" in crawl
        return not dated or (
            to_instant(crawl["from"]) < window.until and to_instant(crawl["to"]) >= window.since
        )

    _check_status(reply)
    try:
        return [str(crawl["cdx-api"]) for crawl in reply.json() if overlaps(crawl)]
    except (TypeError, KeyError, ValueError) as error:
        raise FetchError("the reply is not a list of crawls") from error


def _check_status(reply: Reply) -> None:
    if b"AccessControlException" in reply.body[:2000] and not reply.body.startswith((b"[", b"{")):
        raise FetchError("the archive blocks this site, at its owner's wish or for its robots.txt")
    if reply.status != 200:
        raise FetchError(f"the index answered HTTP {reply.status}")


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
