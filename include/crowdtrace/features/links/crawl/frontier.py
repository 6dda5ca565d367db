"""Every address within a crawl's scope, and which comes next. It lies on disk, however large it grows."""

import sqlite3
from collections import deque
from collections.abc import Callable

from crowdtrace.features.links.crawl.capture import Entry
from crowdtrace.features.links.crawl.hosts import Place
from crowdtrace.features.links.crawl.urls import host_of, site_of
from crowdtrace.features.links.settings import WebCrawl

# Scores above any that keywords or in-links reach: a page that was begun is finished first.
SEED, REDIRECTED, BLOGROLL_FILE = 2**40, 2**41, 2**42
_REMEMBERED = 100_000
# An address, how much deeper it lies than the page that leads to it, and its score.
Lead = tuple[str, int, int]

SCHEMA = """
CREATE TABLE IF NOT EXISTS addresses (
    id INTEGER PRIMARY KEY, url TEXT UNIQUE, host TEXT, site TEXT, depth INT, score INT, hops INT,
    is_file INT, found_on TEXT,
    -- 'queued', 'done', or 'waiting' for a higher limit of depth or of pages per site.
    state TEXT
);
CREATE INDEX IF NOT EXISTS queue ON addresses (host, score DESC, depth, id) WHERE state = 'queued';
"""
_BEST = "FROM addresses WHERE host = {} AND state = 'queued' ORDER BY score DESC, depth, id LIMIT 1"


class Frontier:
    def __init__(self, db: sqlite3.Connection, crawl: WebCrawl, onward: Callable[[str], list[Lead]]) -> None:
        """`onward` gives where a finished address leads."""
        self._db, self._crawl, self._onward = db, crawl, onward
        self._counts_links = crawl.order == "in_links"
        # Most links are to addresses that were met a moment ago.
        self._recent: dict[str, tuple[int, int]] = {}
        self.on_offer: Callable[[str, Place], None] = lambda host, place: None

    def add(self, url: str, depth: int, score: int, found_on: str | None = None, hops: int = 0) -> None:
        met = self._recent.get(url)
        if met and met[0] <= depth and met[1] >= score and not self._counts_links:
            return
        if len(self._recent) >= _REMEMBERED:
            self._recent.clear()
        self._recent[url] = depth, score
        known = self._db.execute(
            "SELECT id, depth, score, state FROM addresses WHERE url = ?", [url]
        ).fetchone()
        if not known:
            host, state = host_of(url), self._state(depth)
            row = url, host, site_of(url), depth, score, hops, score == BLOGROLL_FILE, found_on, state
            number = self._db.execute(
                "INSERT INTO addresses VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row
            ).lastrowid
            if state == "queued":
                self.on_offer(host, (-score, depth, number or 0))
            return
        number, old_depth, old_score, state = known
        if score == BLOGROLL_FILE:
            self._db.execute("UPDATE addresses SET is_file = 1 WHERE id = ? AND state != 'done'", [number])
        score = old_score + score if self._counts_links and score < SEED else max(old_score, score)
        if state != "done" and score != old_score:
            self._move(url, number, old_depth, score)
        if depth < old_depth:
            self._bring_nearer(url, depth)

    def depth_of(self, url: str) -> int | None:
        row = self._db.execute("SELECT depth FROM addresses WHERE url = ?", [url]).fetchone()
        return int(row[0]) if row else None

    def best(self, host: str) -> tuple[Entry, Place] | None:
        row = self._db.execute(
            f"SELECT url, depth, is_file, hops, score, id {_BEST.format('?')}", [host]
        ).fetchone()
        return (Entry(row[0], row[1], bool(row[2]), row[3]), (-row[4], row[1], row[5])) if row else None

    def heads(self) -> dict[str, Place]:
        rows = self._db.execute(
            f"""SELECT a.host, -score, depth, id
            FROM (SELECT DISTINCT host FROM addresses WHERE state = 'queued') h
            JOIN addresses a ON id = (SELECT id {_BEST.format("h.host")})"""
        )
        return {row[0]: row[1:] for row in rows}

    def finish(self, url: str) -> None:
        self._db.execute("UPDATE addresses SET state = 'done' WHERE url = ?", [url])

    def queue_again(self, url: str) -> None:
        query = "SELECT id, depth, score FROM addresses WHERE url = ?"
        number, depth, score = self._db.execute(query, [url]).fetchone()
        self._move(url, number, depth, max(score, REDIRECTED))

    def hold_back(self, url: str) -> None:
        """Let the pages of this address's site wait."""
        self._db.execute(
            """UPDATE addresses SET state = 'waiting'
            WHERE host = ? AND state = 'queued' AND site = ? AND NOT is_file""",
            [host_of(url), site_of(url)],
        )

    def apply_limits(self) -> None:
        self._db.execute(
            """UPDATE addresses SET state = iif(depth <= :most, 'queued', 'waiting')
            WHERE state = iif(depth <= :most, 'waiting', 'queued')""",
            {"most": self._crawl.max_depth},
        )

    def _state(self, depth: int) -> str:
        return "queued" if depth <= self._crawl.max_depth else "waiting"

    def _move(self, url: str, number: int, depth: int, score: int) -> None:
        state = self._state(depth)
        self._db.execute(
            "UPDATE addresses SET depth = ?, score = ?, state = ? WHERE id = ?", [depth, score, state, number]
        )
        if state == "queued":
            self.on_offer(host_of(url), (-score, depth, number))

    def _bring_nearer(self, first: str, first_depth: int) -> None:
        """Lower the depth of a page and its successors, when a slow host reveals a shorter path to it."""
        nearer = deque([(first, first_depth)])
        while nearer:
            url, depth = nearer.popleft()
            query = "SELECT id, score, state FROM addresses WHERE url = ? AND depth > ?"
            if not (row := self._db.execute(query, [url, depth]).fetchone()):
                continue
            if row[2] == "done":
                self._db.execute("UPDATE addresses SET depth = ? WHERE id = ?", [depth, row[0]])
                nearer.extend((target, depth + step) for target, step, _ in self._onward(url))
            else:
                self._move(url, row[0], depth, row[1])
