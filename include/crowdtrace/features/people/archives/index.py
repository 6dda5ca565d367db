"""Archives on the web: listing captures from a CDX index (Wayback, Common Crawl, pywb), and downloading."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

from crowdtrace.core.errors import InputError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.time import BEGINNING, END, Window, to_instant
from crowdtrace.features.people.archives.job import Job, is_url, refuse_password
from crowdtrace.features.people.archives.records import MAX_RECORD_BYTES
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
_LARGEST_LISTING_BYTES = 2**27
# With waits that grow to a minute, these take about five minutes.
_ATTEMPTS_WHILE_BUSY = 11
_EXCLUSION = re.compile(
    rb"(?i)AccessControlException|Blocked Site Error|been\s+excluded\s+from\s+the\s+Wayback"
    rb"|displayed\s+due\s+to\s+robots\.txt"
)


class BadQueryError(FetchError):
    """HTTP 400, which is also an index's answer to a cursor that no longer fits it."""


class Page(NamedTuple):
    rows: list[Row]
    next_cursor: str | None
    # Why the rows are not all that the page should have.
    problem: str | None = None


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
    def is_common_crawl(self) -> bool:
        """Its listings never change."""
        return self.address.endswith(_CRAWL_LIST) or bool(re.search(r"/CC-MAIN-[\d-]+index$", self.address))

    @property
    def is_public(self) -> bool:
        return self.is_wayback or self.address.startswith(f"{_COMMON_CRAWL}/")

    @property
    def paces(self) -> tuple[float, float]:
        """Requests per second to the index, and for content. The Wayback Machine's are 80% of its limits."""
        if self.is_wayback:
            return 0.4, 8
        return (1, 1) if self.is_public else (5, 5)

    def location(self, pattern: str) -> str:
        return f"{self.address}?url={pattern}"

    def replay_url(self, timestamp: str, url: str) -> str:
        base = self.address.removesuffix(_WAYBACK_PATH) + "/web" if self.is_wayback else self.address[:-4]
        return f"{base}/{timestamp}id_/{url}"

    async def listings(self, client: HttpClient, window: Window) -> list[str]:
        """The addresses to ask. Common Crawl has one for each crawl."""
        if not self.address.endswith(_CRAWL_LIST):
            return [self.address]
        return await client.get(self.address, {}, lambda reply: _crawls(reply, window))

    async def page(self, client: HttpClient, address: str, pattern: str, window: Window, cursor: str) -> Page:
        """The first cursor is empty. The others are the Wayback Machine's keys, or NUMBER/COUNT."""
        # No filter on the status or type is sent: it would drop revisits, and what it drops is not counted.
        query = {"url": pattern, "output": "json"}
        if window.since != BEGINNING:
            query["from"] = f"{window.since:%Y%m%d%H%M%S}"
        if window.until != END:
            query["to"] = f"{window.until - timedelta.resolution:%Y%m%d%H%M%S}"
        if self.is_wayback:
            query |= {"showResumeKey": "true", "limit": str(_ROWS_PER_PAGE)}
            return await client.get(
                address, {**query, "resumeKey": cursor} if cursor else query, _wayback_page
            )
        query |= {"page": cursor.partition("/")[0]} if cursor else {"showNumPages": "true"}
        rows = await client.get(address, query, _line_rows, untrusted=self._is_elsewhere(address))
        if cursor:
            return Page(rows, page_after(cursor))
        if len(rows) == 1 and isinstance(count := rows[0].get("pages"), int):
            return Page([], page_after(f"-1/{count}"))
        # pywb with a plain index ignores all paging, and has sent the rows at once.
        cut = f"the index gives only {_PYWB_MOST_ROWS:,} rows; ask for fewer URLs or days at a time"
        return Page(rows, None, cut if len(rows) == _PYWB_MOST_ROWS else None)

    def _is_elsewhere(self, address: str) -> bool:
        return not f"{address}/".startswith(self.address.removesuffix(_CRAWL_LIST) + "/")


def page_after(cursor: str) -> str | None:
    """For an index whose pages have numbers."""
    number, count = map(int, cursor.split("/"))
    return f"{number + 1}/{count}" if number + 1 < count else None


def is_exclusion(body: bytes) -> bool:
    """Whether the archive's own reply says that it withholds a site."""
    return bool(_EXCLUSION.search(body))


def capture_time(row: Row) -> datetime:
    return datetime.strptime(str(row["timestamp"])[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def _wayback_page(reply: Reply) -> Page:
    _check_status(reply)
    match reply.json() if reply.body.strip() else []:
        case []:
            return Page([], None)
        case [list(header), *rows, [], [str(key)]]:
            return Page(_named(header, rows), key)
        case [list(header), *rows]:
            return Page(_named(header, rows), None)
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
    if not reply.body.startswith((b"[", b"{")) and is_exclusion(reply.body[: 2**18]):
        raise FetchError("the archive blocks this site, at its owner's wish or for its robots.txt")
    if reply.status != 200:
        raise (BadQueryError if reply.status == 400 else FetchError)(
            f"the index answered HTTP {reply.status}"
        )


@dataclass(frozen=True)
class _WaybackMeter:
    """The Wayback Machine counts the requests to its index apart, but shuts a client out of both."""

    allowance: Allowance
    suffix: str

    def admit(self, host: str, now: float, interval_seconds: float) -> float:
        return self.allowance.admit(host + self.suffix, now, interval_seconds)

    def pause(self, host: str, until: float) -> None:
        for suffix in ("", _WAYBACK_PATH):
            self.allowance.pause(host + suffix, until)

    def note_quota(self, host: str, remaining: int, resets_at: float, now: float) -> None:
        self.allowance.note_quota(host + self.suffix, remaining, resets_at, now)


@asynccontextmanager
async def index_clients(batch: Batch, job: Job, index: Index) -> AsyncIterator[tuple[HttpClient, HttpClient]]:
    """One for the index, and one for content."""
    index_pace, content_pace = index.paces
    if given := job.collection.requests_per_second:
        # A pace that suits pages must not take a public index past its own, lower limit.
        index_pace, content_pace = min(given, index_pace) if index.is_public else given, given
    throttled = (429, 503) if index.files else (429,)
    async with (
        _client(
            batch,
            index_pace,
            _WAYBACK_PATH if index.is_wayback else None,
            max_bytes=_LARGEST_LISTING_BYTES,
            throttled_statuses=throttled,
            attempts_while_busy=_ATTEMPTS_WHILE_BUSY,
        ) as lister,
        _client(
            batch,
            content_pace,
            "" if index.is_wayback else None,
            max_bytes=MAX_RECORD_BYTES,
            throttled_statuses=throttled,
        ) as fetcher,
    ):
        yield lister, fetcher


@asynccontextmanager
async def _client(
    batch: Batch, pace: float, wayback_suffix: str | None = None, **overrides: Any
) -> AsyncIterator[HttpClient]:
    settings, manifest = batch.home.settings, batch.manifest
    config = ClientConfig(
        pace,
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
        allowance = Allowance(ledger, batch.id, f"collection:{manifest.source}", manifest.run_id)
        meter = allowance if wayback_suffix is None else _WaybackMeter(allowance, wayback_suffix)
        async with HttpClient(meter, config) as client:
            yield client


def download(batch: Batch, job: Job, url: str, file: Path) -> None:
    async def fetch(draft: Path) -> int:
        pace = job.collection.requests_per_second or 1
        async with _client(batch, pace, max_bytes=_LARGEST_DOWNLOAD_BYTES) as client:
            options = RequestOptions({"Accept-Encoding": "identity"}, save_to=draft)
            return await client.get(url, {}, lambda reply: reply.status, options=options)

    with write_atomically(file) as draft:
        if (status := asyncio.run(fetch(draft))) != 200:
            raise FetchError(f"the server answered HTTP {status}")
