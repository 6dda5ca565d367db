"""Collecting one index query, page by page: wait for a busy index, note what fails, and go on."""

import asyncio
import logging
from dataclasses import replace

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.text import counted, first_few
from crowdtrace.features.people.archives.fetching import Fetcher
from crowdtrace.features.people.archives.index import BadQueryError, Index, Page, index_clients, page_after
from crowdtrace.features.people.archives.job import Input, Job
from crowdtrace.features.people.archives.progress import Listing, Progress
from crowdtrace.features.people.archives.rows import Tally, collection_entry, file_entry, seal
from crowdtrace.net.client import HttpClient, is_busy
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Journal

log = logging.getLogger(__name__)

# After so many failures in a row, a listing is left for the next run, and so is the whole query.
_MOST_FAILED_PAGES, _MOST_FAILED_LISTINGS = 3, 5
_MOST_NAMED_FAILURES = 20
# The problem in the journal's rows of progress. The query's last row replaces them.
_UNDER_WAY = "it is under way"


def collect_index(batch: Batch, job: Job) -> None:
    with Journal(batch) as journal:
        last = None
        for last in journal.saved("archive_files"):  # noqa: B007
            pass
        # A kill between the last entry and the seal leaves nothing to do.
        if not last or last["problem"] == _UNDER_WAY:
            query = _Query(batch, job, journal, Progress.read(last["progress"] if last else job.progress))
            with show_progress(lambda: f"Fetched {counted(query.fetcher.fetched, 'capture')}."):
                asyncio.run(query.run())
        journal.write_rows()
    seal(batch)


class _Query:
    _lister: HttpClient
    _content_client: HttpClient

    def __init__(self, batch: Batch, job: Job, journal: Journal, progress: Progress) -> None:
        assert job.collection.cdx
        self._batch, self._job, self._journal, self._progress = batch, job, journal, progress
        self._index = Index.named(job.collection.cdx, job.collection.cdx_files)
        self._pattern = job.inputs[0].location
        self.fetcher = Fetcher(batch, job, journal, self._index)
        self._problems: list[str] = []
        # These count the pages that the next run will list again.
        self._unfinished, self._unfinished_captures = Tally(), 0

    async def run(self) -> None:
        self._journal.append(collection_entry(self._job, self._batch.manifest.created_at))
        if self._progress.listings:
            log.info("%s: going on from where the last run stopped.", self._pattern)
        async with index_clients(self._batch, self._job, self._index) as (self._lister, self._content_client):
            try:
                await self._walk_all()
            except (FetchError, StopCollectingError) as error:
                self._problems.insert(0, str(error))
        self._count_unfinished()
        failures = self.fetcher.failures
        # Other indexes grow, and one capture that is lost for good must not keep their new ones unlisted.
        goes_on = bool(self._problems or (failures and self._index.is_common_crawl))
        if failures:
            self._problems.append(f"{counted(failures, 'capture')} could not be fetched")
        self._save(
            self._unfinished.unused, first_few(self._problems, most=_MOST_NAMED_FAILURES) or None, goes_on
        )

    async def _walk_all(self) -> None:
        left = self._progress.left_of(await self._index.listings(self._lister, self._job.window))
        silent = 0
        for position, address in enumerate(left):
            if silent == _MOST_FAILED_LISTINGS:
                unasked = counted(len(left) - position, "crawl")
                raise FetchError(f"{silent} crawls in a row failed, so the run did not ask {unasked} more")
            silent = 0 if await self._walk(address) else silent + 1

    async def _walk(self, address: str) -> bool:
        """Take the pages that are new, and then those left unfinished. Return whether any was listed."""
        listing = self._progress.listings.setdefault(address, Listing())
        retries, remembered = list(listing.unfinished), {listing.cursor, *listing.unfinished} - {""}
        used: set[str] = set()
        failures, answered, is_stuck, is_stale = 0, False, False, False
        while failures < _MOST_FAILED_PAGES:
            is_new = listing.cursor is not None and not is_stuck
            if not (is_new or retries):
                break
            cursor = (listing.cursor or "") if is_new else retries.pop(0)
            try:
                if is_new and cursor in used:
                    is_stale = True
                    raise FetchError("the index goes round in a circle")
                used.add(cursor)
                page = await self._index.page(self._lister, address, self._pattern, self._job.window, cursor)
            except (FetchError, HostTroubleError) as error:
                if isinstance(error, HostTroubleError) and not is_busy(error.__cause__):
                    self._progress.note_failure(address)
                    raise
                self._note_failure(address, cursor, str(error))
                failures += 1
                is_stale |= isinstance(error, BadQueryError) and cursor in remembered
                if not is_new:
                    listing.unfinished.remove(cursor)
                    listing.unfinished.append(cursor)
                elif cursor and not self._index.is_wayback:
                    listing.unfinished.append(cursor)
                    listing.cursor = page_after(cursor)
                else:
                    # Only this page could tell which comes next.
                    is_stuck = True
                continue
            failures, answered = 0, True
            if is_new:
                listing.unfinished.append(cursor)
                listing.cursor = page.next_cursor
            await self._take(address, cursor, page, is_retry=not is_new)
        if is_stale:
            # These cursors lead nowhere, so the next run begins the listing anew.
            self._unfinished.add(listing.tally)
            self._unfinished_captures += listing.captures
            self._progress.listings[address] = Listing()
        return answered

    async def _take(self, address: str, cursor: str, page: Page, is_retry: bool) -> None:
        failures = self.fetcher.failures
        await self.fetcher.fetch(self._content_client, page.rows, is_retry)
        if page.problem:
            self._note_failure(address, cursor, page.problem)
        if page.problem or self.fetcher.failures > failures:
            self._count_unfinished()
            self._save({}, _UNDER_WAY)
            return
        listing, (tally, captures) = self._progress.listings[address], self.fetcher.take_counts()
        listing.unfinished.remove(cursor)
        listing.tally.add(replace(tally, unused={}))
        listing.captures += captures
        self._save(tally.unused, _UNDER_WAY)

    def _count_unfinished(self) -> None:
        tally, captures = self.fetcher.take_counts()
        self._unfinished.add(tally)
        self._unfinished_captures += captures

    def _note_failure(self, address: str, cursor: str, problem: str) -> None:
        self._progress.note_failure(address)
        place = [] if address == self._index.address else [address.rpartition("/")[2]]
        if cursor and not self._index.is_wayback:
            number, count = cursor.split("/")
            place.append(f"page {int(number) + 1} of {count}")
        self._problems.append(f"{', '.join(place)}: {problem}" if place else problem)
        log.warning("%s: %s. That is left for the next run.", self._pattern, self._problems[-1])

    def _save(self, unused: dict[str, int], problem: str | None, goes_on: bool = True) -> None:
        """The query's row counts all its runs, and `unused` is what this batch has not yet reported."""
        listings, total = self._progress.listings.values(), Tally()
        for tally in (self._unfinished, *(listing.tally for listing in listings)):
            total.add(tally)
        facts = {
            "captures": self._unfinished_captures + sum(listing.captures for listing in listings),
            "problem": problem,
            "progress": self._progress.as_text() if goes_on else None,
        }
        asked = Input(location=self._index.location(self._pattern))
        self._journal.append(file_entry(self._job, asked, replace(total, unused=unused), **facts))
