"""Collecting a web crawl: fetch from many hosts at once, stage the edition, and say why it stopped."""

import asyncio
import logging
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import Timeout

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.settings import Settings
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.text import counted
from crowdtrace.core.time import Clock, utc_now
from crowdtrace.features.links.crawl.capture import Entry
from crowdtrace.features.links.crawl.edition import Edition
from crowdtrace.features.links.crawl.folder import CrawlState, Limit, crawling, latest_crawl
from crowdtrace.features.links.crawl.frontier import BLOGROLL_FILE, REDIRECTED
from crowdtrace.features.links.crawl.history import History, opened
from crowdtrace.features.links.crawl.hosts import Hosts, HostScheduler
from crowdtrace.features.links.crawl.reading import MOST_HOPS
from crowdtrace.features.links.crawl.urls import site_of
from crowdtrace.features.links.crawl.visits import Visits
from crowdtrace.features.links.crawl.warc import Recorder, last_warc_name
from crowdtrace.features.links.options import CrawlJob
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.net.client import ClientConfig, HttpClient
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Ledger

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30.0
MAX_BYTES = 8 * 2**20


@dataclass
class Ending:
    requests: int = 0
    out_of_time: bool = False
    # Why each of these hosts was left for the next run.
    left_hosts: dict[str, str] = field(default_factory=dict)
    # Whether any of them only asks for a pause.
    paused: bool = False


class Run:
    def __init__(self, crawl: WebCrawl, history: History, ledger: Ledger, clock: Clock) -> None:
        self._crawl, self._history, self._clock = crawl, history, clock
        self._frontier = history.frontier
        self._hosts = Hosts(ledger, crawl.delay_seconds, clock)
        self._scheduler = HostScheduler(self._frontier.heads(), away=self._hosts.resting)
        self._frontier.on_offer = self._scheduler.offer
        self._ending = Ending()
        self._deadline = clock.now() + 60 * (crawl.minutes or math.inf)
        for host in self._hosts.resting:
            self._give_back(host)

    async def go(self, folder: Path, settings: Settings) -> Ending:
        config = ClientConfig(
            math.inf,
            settings.contact,
            settings.allow_private_addresses,
            timeout_seconds=TIMEOUT_SECONDS,
            max_bytes=MAX_BYTES,
        )
        recorder = Recorder(folder, self._crawl)
        async with HttpClient(self._hosts, config, self._clock) as client:
            visits = Visits(self._crawl, self._history, recorder, self._hosts, client, self._clock)
            tasks: dict[asyncio.Task[None], tuple[str, Entry]] = {}
            try:
                await self._dispatch(visits, tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        self._history.db.commit()
        self._ending.requests = self._hosts.requests
        return self._ending

    async def _dispatch(self, visits: Visits, tasks: dict[asyncio.Task[None], tuple[str, Entry]]) -> None:
        crawl, pages_under_way = self._crawl, 0
        while True:
            now = self._clock.now()
            # At the limit, the blogs that were fetched still get their blogroll files.
            least_score = (
                BLOGROLL_FILE if self._history.asked_in_all + pages_under_way >= crawl.max_pages else 0
            )
            has_room = len(tasks) < crawl.connections and now < self._deadline
            if has_room and (host := self._scheduler.take(now, least_score)):
                if entry := self._next_at(host):
                    tasks[asyncio.create_task(visits.visit(entry))] = host, entry
                    pages_under_way += not entry.is_blogroll_file
                continue
            waking = self._scheduler.next_waking()
            wait = max(min(waking, self._deadline) - now, 0) if waking is not None else None
            if tasks:
                done, _ = await asyncio.wait(
                    tasks, timeout=wait if has_room else None, return_when="FIRST_COMPLETED"
                )
                for task in done:
                    host, entry = tasks.pop(task)
                    task.result()
                    pages_under_way -= not entry.is_blogroll_file
                    self._give_back(host)
                self._history.db.commit()
            elif now >= self._deadline:
                more = self._scheduler.take(math.inf, least_score)
                self._ending.out_of_time = more is not None
                return
            elif wait is not None and self._scheduler.is_worth_waiting(least_score):
                await self._clock.sleep(wait)
            else:
                return

    def _next_at(self, host: str) -> Entry | None:
        best = self._frontier.best(host)
        if best and self._hosts.free_at(host) <= self._clock.now():
            entry, (minus_score, _, _) = best
            most = self._crawl.max_pages_per_site or math.inf
            # Redirects get extra room, or a move to https or www could use up a site's last page.
            most += MOST_HOPS if -minus_score >= REDIRECTED else 0
            if entry.is_blogroll_file or self._history.asked[site_of(entry.url)] < most:
                return entry
            self._frontier.hold_back(entry.url)
        self._give_back(host)
        return None

    def _give_back(self, host: str) -> None:
        best = self._frontier.best(host)
        if best and (why := self._hosts.why_left(host)):
            self._ending.left_hosts[host] = why
            self._ending.paused |= not self._hosts.is_failing(host)
            log.warning("%s %s, so it is left for the next run.", host, why)
        else:
            self._scheduler.give_back(host, best[1] if best else None, self._hosts.free_at(host))


def collect_crawl(batch: Batch, job: CrawlJob, clock: Clock) -> None:
    name = batch.manifest.source
    try:
        with crawling(batch.home, name, job.crawl_id):
            ending = _collect(batch, job, clock)
    except Timeout:
        raise CrowdtraceError(f"Another run is crawling {name}. Wait for it to end.") from None
    # Sealed only now that the WARC files, which its rows point to, have left this machine.
    batch.finish_collecting(*ending)


def _collect(batch: Batch, job: CrawlJob, clock: Clock) -> tuple[str, int, str | None]:
    """Crawl and stage, and return the note, the requests and the failure for the seal."""
    home, crawl = batch.home, WebCrawl(**batch.manifest.parameters)
    state = CrawlState(crawl_id=job.crawl_id, settings=crawl, run_id=batch.manifest.run_id, batch_id=batch.id)
    if job.rebuild and (latest := latest_crawl(home, crawl.name)):
        # A rebuild takes a crawl no further, and no further back.
        state = latest.model_copy(update={"crawl_id": job.crawl_id, "settings": crawl})
    state.save(home)
    folder = state.folder(home)
    # A rebuild cannot fetch damaged pages again, so it stops at them.
    with opened(folder, crawl, job.rebuild, None if job.rebuild else home) as history, Ledger(home) as ledger:
        history.begin_run(job.retry)
        # The planned name is too late if that file was torn by a kill, and has just been removed.
        earlier = min(name for name in (job.last_warc_name, last_warc_name(folder)) if name is not None)
        ending = Ending()
        if not job.rebuild:
            with show_progress(
                lambda: f"{crawl.name}: {history.asked_in_all:,} of at most {crawl.max_pages:,} pages"
            ):
                ending = asyncio.run(Run(crawl, history, ledger, clock).go(folder, home.settings))
            state.finished, state.stopped_by = not ending.out_of_time, _limits_met(crawl, history)
            state.left_hosts, state.paused = list(ending.left_hosts), ending.paused
        edition = Edition(batch, crawl, history, _observed_at(job, history, earlier))
        counts = edition.stage_graph(folder.relative_to(home.path).as_posix(), earlier)
        edition.stage_unreached(state.left_hosts)
        stop = "It was rebuilt from its WARC files." if job.rebuild else _why_stopped(crawl, history, ending)
    note = f"{_describe(crawl, counts)} {stop}"
    edition.stage_summary(job.crawl_id, note)
    state.save(home)
    failure = None
    if not counts["nodes"]:
        cause = (
            "No seed is a blog: none is WordPress or has a blogroll."
            if counts["pages"]
            else "No page could be fetched."
        )
        failure = f"{cause} {counts['first_problem'] or stop}"
        note += f" {cause} {counts['first_problem'] or ''}"
    return note.strip(), ending.requests, failure


def _observed_at(job: CrawlJob, history: History, earlier_warc_name: str) -> datetime:
    """An edition with no reply that the current one lacks keeps the current one's date."""
    if job.edition_at:
        newer = "SELECT 1 FROM pages WHERE warc_file > ? OR fetched_at > ? LIMIT 1"
        if not history.db.execute(
            newer, [earlier_warc_name, job.edition_at.astimezone(UTC).isoformat()]
        ).fetchone():
            return job.edition_at
    return utc_now()


def _limits_met(crawl: WebCrawl, history: History) -> list[Limit]:
    """The limits that the crawl would get further for raising."""
    queued, deep, crowded = history.db.execute(
        "SELECT max(state = 'queued'), max(state = 'waiting' AND depth > ?1), "
        "max(state = 'waiting' AND depth <= ?1) FROM addresses",
        [crawl.max_depth],
    ).fetchone()
    met: dict[Limit, bool] = {
        "max_pages": queued and history.asked_in_all >= crawl.max_pages,
        "max_depth": deep,
        "max_pages_per_site": crowded,
    }
    return [limit for limit, is_met in met.items() if is_met]


def _describe(crawl: WebCrawl, counts: dict[str, Any]) -> str:
    noun = "blog" if crawl.blogrolls else crawl.level
    pages, failed = counts["pages"] - counts["fetched"], counts["failed_earlier"]
    earlier = f" Earlier runs of this crawl gave {counted(pages, 'page')} and {counted(failed, 'failure')}."
    return (
        f"{counted(counts['fetched'], 'page')} fetched, {counts['failed']:,} failed and "
        f"{counts['skipped']:,} skipped.{earlier if pages or failed else ''} The graph has "
        f"{counted(counts['nodes'], noun)} with {counted(counts['links'], 'link')} among them, and "
        f"{counted(counts['other_nodes'], 'node')} kept but not ranked."
    )


def _why_stopped(crawl: WebCrawl, history: History, ending: Ending) -> str:
    left = dict(history.db.execute("SELECT state, count(*) FROM addresses GROUP BY 1"))
    queued, waiting = left.get("queued", 0), left.get("waiting", 0)
    sentences = []
    if queued and ending.out_of_time:
        sentences.append(f"Time ran out with {queued:,} in the frontier; the next run goes on from there.")
    elif queued and history.asked_in_all >= crawl.max_pages:
        sentences.append(f"It stopped at max_pages with {queued:,} in the frontier; raise that to go on.")
    elif queued and ending.paused:
        sentences.append(f"The frontier keeps {queued:,} for the next run; --again begins anew instead.")
    elif queued:
        sentences.append(f"The frontier keeps {queued:,}; --retry goes on from there.")
    else:
        sentences.append("The frontier is empty.")
    if waiting:
        sentences.append(f"Addresses past the limit of depth or of pages per site: {waiting:,}.")
    if queued and ending.left_hosts:
        some = "; ".join(f"{host} {why}" for host, why in list(ending.left_hosts.items())[:3])
        sentences.append(f"It left {counted(len(ending.left_hosts), 'host')} alone: {some}.")
    return " ".join(sentences)
