"""Fetching the captures that one page of an index lists, and that the collection lacks."""

import asyncio
import json
import random
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from urllib.parse import quote

from backports import zstd

from crowdtrace.core.errors import InputError
from crowdtrace.core.time import to_instant
from crowdtrace.features.people.archives import frames
from crowdtrace.features.people.archives.index import Index, Row, capture_time, is_exclusion
from crowdtrace.features.people.archives.job import Job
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
from crowdtrace.features.people.archives.rows import REPEATED, RowMaker, Tally, set_aside
from crowdtrace.features.people.archives.stream import Place, Stream, ZstdStream
from crowdtrace.features.people.collections import ALREADY_STORED
from crowdtrace.net.bodies import GZIP_MAGIC, ZSTD_START, unpack
from crowdtrace.net.client import HttpClient, Reply, RequestOptions, is_busy
from crowdtrace.net.errors import FetchError, HostTroubleError, TooLargeError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Entry, Journal

_AT_ONCE = 4
# After so many captures in a row that a busy host did not serve, it is left alone.
_MOST_REFUSALS = 5
_KEPT_DICTIONARIES = 8
_INTERIM = ("100", "102", "103")
# Any reply with this header is a capture, even a 429 or a 5xx.
_MEMENTO = "memento-datetime"
_REPLAY = RequestOptions(raw=True, follow_redirects=False, is_replayed=lambda headers: _MEMENTO in headers)


@dataclass(frozen=True)
class _Listed:
    url: str
    captured_at: datetime
    row: Row


class Fetcher:
    def __init__(self, batch: Batch, job: Job, journal: Journal, index: Index) -> None:
        self._journal, self._index = journal, index
        self._location = index.location(job.inputs[0].location)
        self._maker = RowMaker(job)
        self._listed: set[tuple[str, object]] = set()
        self._dictionaries: dict[str, zstd.ZstdDict] = {}
        self._dictionary_lock = asyncio.Lock()
        with batch.connect() as con:
            self._stored = {moment_name(*row) for row in con.execute("FROM planned_known").fetchall()}
        saved = [moment_name(row["url"], to_instant(row["captured_at"])) for row in journal.saved("captures")]
        self._saved, self.fetched = set(saved), len(saved)
        self.failures = self._refusals = self._held = 0

    @property
    def tally(self) -> Tally:
        return self._maker.tally

    def take_counts(self) -> tuple[Tally, int]:
        """The records since the last call, and how many of them the collection will hold."""
        counts = self.tally, self._held
        self._maker.tally, self._held = Tally(), 0
        return counts

    async def fetch(self, client: HttpClient, rows: list[Row], is_retry: bool) -> None:
        wanted = [listed for row in rows if (listed := self._sift(row))]
        if is_retry:
            # A stretch of captures that always fail must not end each run at the same place.
            random.shuffle(wanted)
        waiting = iter(wanted)

        async def work() -> None:
            for listed in waiting:
                await self._fetch(client, listed)

        # Each worker ends by itself when the host turns us away, so no reply that was paid for is lost.
        for outcome in await asyncio.gather(*(work() for _ in range(_AT_ONCE)), return_exceptions=True):
            if outcome:
                raise outcome

    def _sift(self, row: Row) -> _Listed | None:
        """Count the row, unless its page is to be fetched."""
        try:
            listed = _Listed(tidy_url(str(row["url"])), capture_time(row), row)
            if self._index.files and not (row["filename"] and int(row["offset"]) >= 0 < int(row["length"])):
                raise ValueError
        except (KeyError, TypeError, ValueError):
            damage = Damage(Place(0), "its row in the index is incomplete", json.dumps(row))
            self._keep(self._maker.rows(damage, self._location, None))
            return None
        name, status = moment_name(listed.url, listed.captured_at), str(row.get("status", "-"))
        try:
            self._maker.wants(listed.url, listed.captured_at)
            # A revisit has no status. A record whose reply follows a 1xx may be listed with that one.
            if status not in ("200", "-") and not (self._index.files and status in _INTERIM):
                raise UnusedError(status_reason(status))
            if not may_be_text(str(row.get("mime", ""))):
                raise UnusedError(NOT_TEXT)
            # A replay is asked for by URL and second alone, so rows that share those give one page.
            key = name, row.get("digest") if self._index.files else None
            if key in self._listed:
                raise UnusedError(REPEATED)
            self._listed.add(key)
            if name in self._stored:
                self._held += 1
                raise UnusedError(ALREADY_STORED)
            if name not in self._saved:
                return listed
            self._held += 1
        except UnusedError as unused:
            self.tally.leave(str(unused))
        self.tally.records += 1
        return None

    async def _fetch(self, client: HttpClient, listed: _Listed) -> None:
        try:
            await (self._from_file if self._index.files else self._from_replay)(client, listed)
            self._refusals = 0
        except TooLargeError as error:
            self._leave("too large to fetch", listed, str(error))
        except (FetchError, HostTroubleError, InputError) as error:
            if isinstance(error, HostTroubleError):
                self._refusals += 1
                if not is_busy(error.__cause__) or self._refusals >= _MOST_REFUSALS:
                    raise
            self.failures += 1
            self._leave("could not be fetched", listed, str(error))

    async def _from_file(self, client: HttpClient, listed: _Listed) -> None:
        offset, length = int(listed.row["offset"]), int(listed.row["length"])
        url = f"{self._index.files}/{quote(str(listed.row['filename']))}"
        stored = await _range(client, url, offset, length)
        file, size = BytesIO(stored), len(stored)
        if ZSTD_START.match(stored):
            dictionary = await self._dictionary(client, url) if frames.needs_dictionary(stored) else None
            stream: Stream = ZstdStream(file, size, dictionary)
        else:
            stream = Stream(file, size, packed=stored.startswith(GZIP_MAGIC))
        for item in read_records(stream, size, size):
            self._keep(self._maker.rows(item, url, Place(offset)))

    async def _dictionary(self, client: HttpClient, url: str) -> zstd.ZstdDict | None:
        async with self._dictionary_lock:
            if url not in self._dictionaries:
                if not (length := frames.dictionary_bytes(await _range(client, url, 0, frames.HEADER_BYTES))):
                    return None
                if len(self._dictionaries) >= _KEPT_DICTIONARIES:
                    del self._dictionaries[next(iter(self._dictionaries))]
                stored = await _range(client, url, frames.HEADER_BYTES, length)
                self._dictionaries[url] = frames.load_dictionary(stored, length)
            return self._dictionaries[url]

    async def _from_replay(self, client: HttpClient, listed: _Listed) -> None:
        url = self._index.replay_url(f"{listed.captured_at:%Y%m%d%H%M%S}", listed.url)
        reply = await client.get(url, {}, _as_it_is, options=_REPLAY)
        served_at = http_date(reply.headers.get(_MEMENTO, ""))
        digest = str(listed.row.get("digest", "")).strip("-")
        is_same = sha1_digest(reply.body) == digest
        # A reply with no date is the archive's own, unless its content shows otherwise.
        if _MEMENTO not in reply.headers and not (is_same and reply.status == 200):
            if _is_notice(reply):
                self._leave("excluded by the archive", listed, url)
                return
            # pywb can be set to send no dates.
            if reply.status >= 400 or (reply.status == 200 and self._index.is_wayback):
                raise FetchError(f"the archive answered HTTP {reply.status}, with no capture")
        warc = {"warc-payload-digest": digest}
        # pywb dates a revisit by the page that it repeats, so the content must show that it is the same.
        as_asked = served_at == listed.captured_at if served_at else reply.status == 200
        if not as_asked and not is_same:
            if listed.row.get("mime") != "warc/revisit" or reply.status != 200:
                self._leave("the archive offered another capture instead", listed, url)
                return
            warc["warc-type"] = "revisit"
        http = {name: reply.headers.get(name, "") for name in ("content-type", "content-encoding")}
        http["last-modified"] = reply.headers.get("x-archive-orig-last-modified", "")
        capture = Capture(listed.url, listed.captured_at, warc, str(reply.status), http, reply.body)
        self._keep(self._maker.rows(capture, url, None))

    def _leave(self, reason: str, listed: _Listed, detail: str) -> None:
        self.tally.records += 1
        self._keep(set_aside(reason, moment_name(listed.url, listed.captured_at), detail))

    def _keep(self, entry: Entry | None) -> None:
        if entry:
            self.fetched += "captures" in entry.rows
            self._held += "captures" in entry.rows
            self._journal.append(entry)


async def _range(client: HttpClient, url: str, offset: int, length: int) -> bytes:
    headers = {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
    reply = await client.get(url, {}, _as_it_is, options=RequestOptions(headers, raw=True))
    if reply.status != 206 or not reply.body:
        raise FetchError(f"the server answered HTTP {reply.status} to a request for a range")
    return reply.body


def _is_notice(reply: Reply) -> bool:
    with suppress(FetchError):
        body = unpack(reply.body, reply.headers.get("content-encoding", ""), MAX_RECORD_BYTES)
        return is_exclusion(body.content)
    return False


def _as_it_is(reply: Reply) -> Reply:
    return reply
