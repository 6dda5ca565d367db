"""Collecting one index query: list its captures, and fetch the pages that the collection lacks."""

import asyncio
import json
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from urllib.parse import quote

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.text import counted
from crowdtrace.core.time import to_instant
from crowdtrace.features.people.archives.index import Index, Row, archive_client, capture_time
from crowdtrace.features.people.archives.job import Input, Job
from crowdtrace.features.people.archives.pages import (
    NOT_TEXT,
    Capture,
    UnusedError,
    http_date,
    may_be_text,
    moment_name,
    sha1_digest,
    status_reason,
    tidy_url,
)
from crowdtrace.features.people.archives.records import MAX_RECORD_BYTES, Damage, read_records
from crowdtrace.features.people.archives.rows import (
    REPEATED,
    RowMaker,
    collection_entry,
    file_entry,
    seal,
    set_aside,
)
from crowdtrace.features.people.archives.stream import GZIP_MAGIC, Place, Stream
from crowdtrace.features.people.collections import ALREADY_STORED
from crowdtrace.net.client import HttpClient, Reply, RequestOptions
from crowdtrace.net.errors import FetchError, TooLargeError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Entry, Journal

_AT_ONCE = 4
_LARGEST_LISTING_BYTES = 2**27
_SLOW_DOWN = (429, 503)


@dataclass(frozen=True)
class _Listed:
    url: str
    captured_at: datetime
    row: Row


def collect_index(batch: Batch, job: Job) -> None:
    with Journal(batch) as journal:
        # A kill between the last entry and the seal leaves nothing to do.
        if not any(journal.saved("archive_files")):
            query = _Query(batch, job, journal)
            with show_progress(lambda: f"Fetched {counted(query.captures, 'capture')}."):
                asyncio.run(query.run())
        journal.write_rows()
    seal(batch)


class _Query:
    def __init__(self, batch: Batch, job: Job, journal: Journal) -> None:
        assert job.collection.cdx
        self._batch, self._job, self._journal = batch, job, journal
        self._index = Index.named(job.collection.cdx, job.collection.cdx_files)
        self._pattern = job.inputs[0].location
        self._maker = RowMaker(job)
        self._failures = self._known = 0
        self._listed: set[tuple[str, object]] = set()
        with batch.connect() as con:
            self._stored = {moment_name(*row) for row in con.execute("FROM planned_known").fetchall()}
        saved = [moment_name(row["url"], to_instant(row["captured_at"])) for row in journal.saved("captures")]
        self._saved, self.captures = set(saved), len(saved)

    async def run(self) -> None:
        batch, job = self._batch, self._job
        self._journal.append(collection_entry(job, batch.manifest.created_at))
        index_pace, content_pace = self._index.paces
        overrides = {"throttled_statuses": _SLOW_DOWN if self._index.files else (429,)}
        problem = None
        async with (
            archive_client(batch, job, index_pace, max_bytes=_LARGEST_LISTING_BYTES, **overrides) as lister,
            archive_client(batch, job, content_pace, max_bytes=MAX_RECORD_BYTES, **overrides) as fetcher,
        ):
            try:
                async for rows in self._index.pages(lister, self._pattern, job.window):
                    await self._fetch_all(fetcher, [listed for row in rows if (listed := self._sift(row))])
            except (FetchError, StopCollectingError) as error:
                problem = str(error)
        if self._failures and not problem:
            problem = f"{counted(self._failures, 'capture')} could not be fetched"
        asked = Input(location=self._index.location(self._pattern))
        self._journal.append(
            file_entry(job, asked, self._maker.tally, captures=self.captures + self._known, problem=problem)
        )

    def _sift(self, row: Row) -> _Listed | None:
        """Count the row, unless its page is to be fetched."""
        try:
            listed = _Listed(tidy_url(str(row["url"])), capture_time(row), row)
            if self._index.files and not (row["filename"] and int(row["offset"]) >= 0 < int(row["length"])):
                raise ValueError
        except (KeyError, TypeError, ValueError):
            damage = Damage(Place(0), "its row in the index is incomplete", json.dumps(row))
            self._keep(self._maker.rows(damage, self._index.location(self._pattern), None))
            return None
        name, status = moment_name(listed.url, listed.captured_at), str(row.get("status", "-"))
        try:
            self._maker.wants(listed.url, listed.captured_at)
            # A revisit has no status.
            if status not in ("200", "-"):
                raise UnusedError(status_reason(status))
            if not may_be_text(str(row.get("mime", ""))):
                raise UnusedError(NOT_TEXT)
            # A replay is asked for by URL and second alone, so rows that share those give one page.
            key = name, row.get("digest") if self._index.files else None
            if key in self._listed:
                raise UnusedError(REPEATED)
            self._listed.add(key)
            if name in self._stored:
                self._known += 1
                raise UnusedError(ALREADY_STORED)
            if name not in self._saved:
                return listed
        except UnusedError as unused:
            self._maker.tally.leave(str(unused))
        self._maker.tally.records += 1
        return None

    async def _fetch_all(self, client: HttpClient, wanted: list[_Listed]) -> None:
        waiting = iter(wanted)

        async def work() -> None:
            for listed in waiting:
                await self._fetch(client, listed)

        # Each worker ends by itself when the host turns us away, so no reply that was paid for is lost.
        for outcome in await asyncio.gather(*(work() for _ in range(_AT_ONCE)), return_exceptions=True):
            if outcome:
                raise outcome

    async def _fetch(self, client: HttpClient, listed: _Listed) -> None:
        try:
            await (self._from_file if self._index.files else self._from_replay)(client, listed)
        except FetchError as error:
            too_large = isinstance(error, TooLargeError)
            self._failures += not too_large
            self._leave("too large to fetch" if too_large else "could not be fetched", listed, str(error))

    async def _from_file(self, client: HttpClient, listed: _Listed) -> None:
        offset, length = int(listed.row["offset"]), int(listed.row["length"])
        url = f"{self._index.files}/{quote(str(listed.row['filename']))}"
        options = RequestOptions(
            {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}, raw=True
        )
        reply = await client.get(url, {}, _as_it_is, options=options)
        if reply.status != 206 or not reply.body:
            raise FetchError(f"the server answered HTTP {reply.status} to a request for a range")
        size = len(reply.body)
        for item in read_records(
            Stream(BytesIO(reply.body), size, packed=reply.body.startswith(GZIP_MAGIC)), size, size
        ):
            self._keep(self._maker.rows(item, url, Place(offset)))

    async def _from_replay(self, client: HttpClient, listed: _Listed) -> None:
        url = self._index.replay_url(f"{listed.captured_at:%Y%m%d%H%M%S}", listed.url)
        reply = await client.get(url, {}, _as_it_is, options=RequestOptions(raw=True, follow_redirects=False))
        served_at = http_date(reply.headers.get("memento-datetime", ""))
        # An error with a date is the one that was archived. Without one, it is the archive's own.
        if reply.status >= 400 and not served_at:
            raise FetchError(f"the archive answered HTTP {reply.status}")
        digest = str(listed.row.get("digest", "")).strip("-")
        warc = {"warc-payload-digest": digest}
        # pywb dates a revisit by the page that it repeats, so the content must show that it is the same.
        as_asked = served_at == listed.captured_at if served_at else reply.status == 200
        if not as_asked and sha1_digest(reply.body) != digest:
            if listed.row.get("mime") != "warc/revisit" or reply.status != 200:
                self._leave("the archive offered another capture instead", listed, url)
                return
            warc["warc-type"] = "revisit"
        http = {name: reply.headers.get(name, "") for name in ("content-type", "content-encoding")}
        http["last-modified"] = reply.headers.get("x-archive-orig-last-modified", "")
        capture = Capture(listed.url, listed.captured_at, warc, str(reply.status), http, reply.body)
        self._keep(self._maker.rows(capture, url, None))

    def _leave(self, reason: str, listed: _Listed, detail: str) -> None:
        self._maker.tally.records += 1
        self._keep(set_aside(reason, moment_name(listed.url, listed.captured_at), detail))

    def _keep(self, entry: Entry | None) -> None:
        if entry:
            self.captures += "captures" in entry.rows
            self._journal.append(entry)


def _as_it_is(reply: Reply) -> Reply:
    return reply
