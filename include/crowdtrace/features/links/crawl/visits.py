"""One turn at a host: its robots.txt if that is not known, else its best address."""

import logging
import re
import string
from collections import Counter, OrderedDict
from dataclasses import dataclass, replace
from urllib.parse import quote

import httpx
from protego import Protego

from crowdtrace.core.time import Clock
from crowdtrace.features.links.crawl.capture import Capture, Entry, Failure, may_be_html
from crowdtrace.features.links.crawl.history import History
from crowdtrace.features.links.crawl.hosts import HostLeftError, Hosts
from crowdtrace.features.links.crawl.reading import REDIRECTS
from crowdtrace.features.links.crawl.scope import is_calendar, why_not
from crowdtrace.features.links.crawl.urls import canonical, host_of, origin_of, site_of
from crowdtrace.features.links.crawl.warc import Recorder
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.net.client import HttpClient, RequestOptions
from crowdtrace.net.errors import (
    FetchError,
    PrivateAddressError,
    StatusError,
    TooLargeError,
    TooSlowError,
    TransientError,
)

AGENT = "Crowdtrace"
# The RFC asks that at least 500 KiB be read.
_MOST_BYTES = 2**20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_AGENT_LINE = re.compile(r"(?im)^[ \t]*user[ -]?agent[ \t]*[: \t][ \t]*(\*?[a-z_-]*).*")

log = logging.getLogger(__name__)

_ROBOTS_SECONDS = 86400
_ROBOTS_REDIRECTS = 5
_ROBOTS_IN_MEMORY = 2000
_ANY_FILE = RequestOptions(follow_redirects=False)
_PAGE = RequestOptions(
    {"Accept": "text/html,application/xhtml+xml,*/*;q=0.1"},
    follow_redirects=False,
    wanted=lambda headers: may_be_html(headers.get("content-type", "")),
)
_PRIVATE = "private address"


@dataclass(frozen=True)
class Robots:
    rules: Protego

    @classmethod
    def parse(cls, content: bytes, agent: str = AGENT) -> "Robots":
        # A byte-order mark, even a partial one, would hide the first line from the parser.
        text = content[:_MOST_BYTES].lstrip(_BYTE_ORDER_MARK).decode("utf-8", "replace")

        def renamed(line: re.Match[str]) -> str:
            """Protego would take `Crowd` for us but not `Crowdtrace/1.0`, and copy each rule to each name."""
            name = line[1].lower()
            ours = name.lstrip("*") == agent.lower() != ""
            return f"User-agent: {AGENT if ours else '*' if name == '*' else 'other'}"

        return cls(Protego.parse(_AGENT_LINE.sub(renamed, "\n".join(text.splitlines()))))

    def allows(self, url: str) -> bool:
        return self.rules.can_fetch(url, AGENT)

    @property
    def delay_seconds(self) -> float:
        rate = self.rules.request_rate(AGENT)
        return max(
            self.rules.crawl_delay(AGENT) or 0, min(rate.seconds, 10**9) / rate.requests if rate else 0
        )


class Visits:
    def __init__(
        self,
        crawl: WebCrawl,
        history: History,
        recorder: Recorder,
        hosts: Hosts,
        client: HttpClient,
        clock: Clock,
    ) -> None:
        self._crawl, self._history, self._recorder = crawl, history, recorder
        self._hosts, self._client, self._clock = hosts, client, clock
        self._given = {*crawl.seeds, *(link for links in crawl.added_blogs.values() for link in links)}
        self._given_hosts = {_host_and_port(url) for url in self._given}
        self._robots: OrderedDict[str, tuple[Robots, float]] = OrderedDict()
        # Sites whose robots.txt could not be had in this run.
        self._closed: dict[str, Failure] = {}
        self._tries: Counter[str] = Counter()
        history.db.execute(
            "CREATE TABLE IF NOT EXISTS robots (origin TEXT PRIMARY KEY, content BLOB, at REAL)"
        )
        asked = history.db.execute("SELECT url FROM pages WHERE counts")
        self._calendar_pages = Counter(site_of(url) for (url,) in asked if self._is_calendar(url))

    async def visit(self, entry: Entry) -> None:
        """Settle the address, or leave it queued for the host's next turn."""
        url, origin = entry.url, origin_of(entry.url)
        calendar = self._is_calendar(url)
        if url not in self._given and not entry.is_blogroll_file and (reason := why_not(url)):
            return self._keep(self._unasked(entry, Failure("skipped", reason)))
        if calendar and self._calendar_pages[site_of(url)] >= (most := self._crawl.max_calendar_pages):
            failure = Failure("skipped", "a calendar", f"past its site's max_calendar_pages, which is {most}")
            return self._keep(self._unasked(entry, failure))
        if origin in self._closed:
            return self._keep(self._unasked(entry, self._closed[origin]))
        if not (robots := self._known_robots(origin)):
            return await self._learn_robots(origin)
        self._hosts.slow_down(host_of(url), robots.delay_seconds)
        if not robots.allows(url):
            return self._keep(self._unasked(entry, Failure("skipped", "refused by robots.txt")))
        capture = await self._fetch(entry, _ANY_FILE if entry.is_blogroll_file else _PAGE)
        if not self._will_retry(url, capture):
            self._calendar_pages[site_of(url)] += calendar
            self._keep(capture)
        return None

    def _is_calendar(self, url: str) -> bool:
        return url not in self._given and is_calendar(url, self._clock.moment().year)

    def _unasked(self, entry: Entry, failure: Failure) -> Capture:
        return Capture(entry, self._clock.moment(), failure=failure)

    def _keep(self, capture: Capture) -> None:
        finding = self._history.record(capture, self._recorder.save(capture))
        if finding.problem and finding.problem != "no blogroll file":
            detail = f" ({finding.detail})" if finding.detail else ""
            log.info(
                "%s %.300s: %s%s", finding.outcome.capitalize(), capture.entry.url, finding.problem, detail
            )

    async def _fetch(self, entry: Entry, options: RequestOptions) -> Capture:
        untrusted = _host_and_port(entry.url) not in self._given_hosts
        try:
            async with self._hosts.turn(host_of(entry.url)):
                reply = await self._client.get_once(entry.url, untrusted=untrusted, options=options)
        except HostLeftError:
            return self._unasked(
                entry, Failure("failed", "no reply", "The host asks for a long pause.", passing=True)
            )
        except FetchError as error:
            status = error.status if isinstance(error, StatusError) else None
            return Capture(entry, self._clock.moment(), status, failure=_failure_of(error))
        return Capture(entry, reply.received_at, reply.status, _as_ascii(reply.headers), reply.body)

    def _will_retry(self, url: str, capture: Capture) -> bool:
        host, failure = host_of(url), capture.failure
        failed = bool(failure and failure.passing)
        self._hosts.note_result(host, failed, refused=capture.status == 403)
        self._tries[url] += 1
        slow = failure and failure.problem == "too slow"
        if failed and self._tries[url] < (1 if slow else 5 if capture.status == 429 else 3):
            # With delays off, the site is the user's own.
            self._hosts.pause(
                host, self._clock.now() + 2 ** self._tries[url] * min(self._crawl.delay_seconds, 1)
            )
            return True
        del self._tries[url]
        return False

    def _known_robots(self, origin: str) -> Robots | None:
        if origin not in self._robots:
            query = "SELECT content, at FROM robots WHERE origin = ?"
            if not (row := self._history.db.execute(query, [origin]).fetchone()):
                return None
            self._robots[origin] = Robots.parse(row[0]), row[1]
            if len(self._robots) > _ROBOTS_IN_MEMORY:
                self._robots.popitem(last=False)
        self._robots.move_to_end(origin)
        robots, fetched_at = self._robots[origin]
        return robots if self._clock.now() - fetched_at <= _ROBOTS_SECONDS + robots.delay_seconds else None

    async def _learn_robots(self, origin: str) -> None:
        url = first = f"{origin}/robots.txt"
        for _ in range(_ROBOTS_REDIRECTS + 1):
            capture = await self._fetch(Entry(url, 0), _ANY_FILE)
            self._history.note_progress(self._recorder.save(capture, in_frontier=False))
            if capture.status not in REDIRECTS or not (onward := canonical(capture.location, url)):
                break
            url = onward
        if self._will_retry(first, capture):
            return
        if failure := capture.failure:
            problem = _PRIVATE if failure.problem == _PRIVATE else "robots.txt could not be read"
            self._closed[origin] = replace(failure, problem=problem, asked=False, passing=True)
            return
        # A file that is missing, forbidden or behind too many redirects allows everything.
        status = capture.status or 0
        if status >= 500:
            self._closed[origin] = Failure(
                "failed", "robots.txt could not be read", f"HTTP {status}", passing=True
            )
            return
        content = capture.body if 200 <= status < 300 else b""
        self._history.db.execute(
            "INSERT OR REPLACE INTO robots VALUES (?, ?, ?)", [origin, content, self._clock.now()]
        )
        self._robots.pop(origin, None)
        if robots := self._known_robots(origin):
            self._hosts.slow_down(host_of(first), robots.delay_seconds)


def _host_and_port(url: str) -> str:
    return origin_of(url).partition("//")[2]


def _failure_of(error: FetchError) -> Failure:
    if isinstance(error, PrivateAddressError):
        return Failure("skipped", _PRIVATE, str(error))
    kinds = ((TooLargeError, "too large"), (TooSlowError, "too slow"), (StatusError, "HTTP error"))
    passing = isinstance(error, TransientError)
    other = "no reply" if passing else "unusable reply"
    problem = next((problem for kind, problem in kinds if isinstance(error, kind)), other)
    return Failure("failed", problem, str(error)[:500], asked=True, passing=passing)


def _as_ascii(headers: httpx.Headers) -> list[tuple[str, str]]:
    """Escape headers so that they read back alike. Browsers escape a Location's bytes in this way too."""
    return [
        (name.decode("ascii"), quote(value, safe=string.punctuation + " ")) for name, value in headers.raw
    ]
