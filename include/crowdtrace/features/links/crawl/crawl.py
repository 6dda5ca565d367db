"""One run of a crawl: many hosts at once, until the frontier is empty or a limit is reached."""

import asyncio
import logging
import math
from dataclasses import dataclass, field
from pathlib import Path

from crowdtrace.core.settings import Settings
from crowdtrace.core.time import Clock
from crowdtrace.features.links.crawl.capture import Entry
from crowdtrace.features.links.crawl.frontier import BLOGROLL_FILE, REDIRECTED
from crowdtrace.features.links.crawl.history import History
from crowdtrace.features.links.crawl.hosts import Hosts, HostScheduler
from crowdtrace.features.links.crawl.reading import MOST_HOPS
from crowdtrace.features.links.crawl.urls import site_of
from crowdtrace.features.links.crawl.visits import Visits
from crowdtrace.features.links.crawl.warc import Recorder
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.net.client import ClientConfig, HttpClient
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
