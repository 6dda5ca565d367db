"""A crawl's state: what became of each address, and what that adds to the frontier.

It is a SQLite file that follows from the WARC files and the settings, and is made anew from them at need.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from crowdtrace.core.files import flush
from crowdtrace.core.home import Home
from crowdtrace.features.links.crawl import frontier
from crowdtrace.features.links.crawl.capture import Capture, Entry, Finding, media_type
from crowdtrace.features.links.crawl.frontier import BLOGROLL_FILE, REDIRECTED, SEED, Frontier, Lead
from crowdtrace.features.links.crawl.reading import read
from crowdtrace.features.links.crawl.scope import Scope
from crowdtrace.features.links.crawl.urls import host_of, site_of
from crowdtrace.features.links.crawl.warc import Saved, is_whole_up_to, replay, warc_files
from crowdtrace.features.links.settings import WebCrawl

_FORMAT = 3
_MOST_COOKIE_TRIES = 2
# With other values of these, the same pages lead to another state.
_READING = {
    *("seeds", "blogrolls", "scope", "include", "exclude", "order", "keywords"),
    *("fields", "blogroll_selector", "added_blogs"),
}
_SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    url TEXT PRIMARY KEY, status INT, outcome TEXT, problem TEXT, detail TEXT, redirects_to TEXT, title TEXT,
    content_type TEXT, bytes INT, wordpress TEXT, blog TEXT, fetched_at TEXT, warc_file TEXT, record_id TEXT,
    -- Whether it counts towards the limits of pages, and whether asking again might help.
    counts INT, passing INT,
    dropped TEXT, fields TEXT, blogroll_files TEXT, links TEXT, follow INT, front_page TEXT
);
CREATE TABLE IF NOT EXISTS progress (settings TEXT, warc_file TEXT, length INT);
CREATE TABLE IF NOT EXISTS seed_sites (site TEXT PRIMARY KEY);
-- Pages that would lead further if a seed turned out to redirect to this host.
CREATE TABLE IF NOT EXISTS fenced (host TEXT, url TEXT, PRIMARY KEY (host, url)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS cookie_redirects (url TEXT PRIMARY KEY) WITHOUT ROWID;
-- Addresses that a loop of redirects led back to with a cookie, and the redirect that closed the loop.
CREATE TABLE IF NOT EXISTS asked_again (url TEXT PRIMARY KEY, times INT, closed_by TEXT) WITHOUT ROWID;
"""


class History:
    def __init__(self, db: sqlite3.Connection, crawl: WebCrawl) -> None:
        self.db, self._crawl = db, crawl
        self.frontier = Frontier(db, crawl, self._onward)
        self._scope = Scope(crawl)
        self._scope.sites.update(site for (site,) in db.execute("SELECT site FROM seed_sites"))
        self.asked: Counter[str] = Counter()
        self.asked_in_all = 0

    def record(self, capture: Capture, saved: Saved) -> Finding:
        url, failure = capture.entry.url, capture.failure
        finding = read(capture, self._crawl)
        if finding.redirects_to and capture.header("set-cookie"):
            self.db.execute("INSERT OR IGNORE INTO cookie_redirects VALUES (?)", [url])
        loops_to = finding.redirects_to if self._leads_back(url, finding.redirects_to) else None
        if loops_to:
            finding = Finding("failed", "redirect loop", redirects_to=loops_to)
        counts = not capture.entry.is_blogroll_file and (failure is None or failure.asked)
        row = (
            *(url, capture.status, finding.outcome, finding.problem, finding.detail, finding.redirects_to),
            *(finding.title, media_type(capture.header("content-type")) or None),
            *(None if failure else len(capture.body), finding.wordpress, finding.blog),
            *(capture.fetched_at.isoformat(), saved.file, saved.record_id, counts),
            bool(failure and failure.passing),
            json.dumps(+finding.dropped),
            None if finding.fields is None else json.dumps(finding.fields, ensure_ascii=False),
            *(
                "\n".join(finding.blogroll_files),
                "\n".join(finding.links),
                finding.follow,
                finding.front_page,
            ),
        )
        self.db.execute(f"INSERT OR REPLACE INTO pages VALUES ({', '.join('?' * len(row))})", row)
        if (depth := self.frontier.depth_of(url)) is None:
            # Today's settings would not have led here.
            self.frontier.add(url, depth := capture.entry.depth, 0)
        self.frontier.finish(url)
        self._follow(capture.entry, finding, depth)
        self.asked[site_of(url)] += counts
        self.asked_in_all += counts
        self.note_progress(saved)
        self._reopen_loop(url)
        if loops_to and self._ask_again_with_cookie(loops_to, closed_by=url):
            return Finding("redirect", redirects_to=loops_to)
        return finding

    def _ask_again_with_cookie(self, first: str, closed_by: str) -> bool:
        """A site may send a visitor round to the same address, only to see the cookie that it has set."""
        loop = [first]
        while loop[-1] != closed_by and (onward := self._redirect_of(loop[-1])):
            loop.append(onward)
        query = "SELECT 1 FROM cookie_redirects WHERE url = ?"
        if not any(self.db.execute(query, [url]).fetchone() for url in loop):
            return False
        (times,) = self.db.execute("SELECT times FROM asked_again WHERE url = ?", [first]).fetchone() or (0,)
        if times >= _MOST_COOKIE_TRIES:
            return False
        self.db.execute("INSERT OR REPLACE INTO asked_again VALUES (?, ?, ?)", [first, times + 1, closed_by])
        # The next reply replaces this one, and the address counts once towards the limits.
        counted = self.db.execute("UPDATE pages SET counts = 0 WHERE url = ? AND counts", [first]).rowcount
        self.asked[site_of(first)] -= counted
        self.asked_in_all -= counted
        self.frontier.queue_again(first)
        return True

    def _reopen_loop(self, url: str) -> None:
        """Once an address no longer leads round, the redirect back to it is a plain one."""
        row = self.db.execute("SELECT closed_by FROM asked_again WHERE url = ?", [url]).fetchone()
        if row and not self._leads_back(row[0], url):
            self.db.execute(
                "UPDATE pages SET outcome = 'redirect', problem = NULL "
                "WHERE url = ? AND problem = 'redirect loop' AND redirects_to = ?",
                [row[0], url],
            )

    def note_progress(self, saved: Saved) -> None:
        self.db.execute("UPDATE progress SET warc_file = ?, length = ?", [saved.file, saved.length])

    def begin_run(self, retry: bool) -> None:
        if retry:
            self.db.execute(
                "UPDATE addresses SET state = 'queued' WHERE url IN (SELECT url FROM pages WHERE passing)"
            )
            self.db.execute("DELETE FROM pages WHERE passing")
        self.frontier.apply_limits()
        self.asked = Counter(site_of(url) for (url,) in self.db.execute("SELECT url FROM pages WHERE counts"))
        self.asked_in_all = self.asked.total()
        self.db.commit()

    def _follow(self, entry: Entry, finding: Finding, depth: int) -> None:
        if finding.outcome == "redirect" and depth == 0 and not entry.is_blogroll_file:
            target = finding.redirects_to
            while target:
                self._take_in(site_of(target))
                target = self._redirect_of(target)
        fenced: set[str] = set()
        hops = entry.hops + 1 if finding.redirects_to else 0
        for target, step, score in self._leads(entry.url, entry.is_blogroll_file, finding, fenced):
            self.frontier.add(target, depth + step, score, entry.url, hops)
        if fenced:
            self.db.executemany(
                "INSERT OR IGNORE INTO fenced VALUES (?, ?)", ((h, entry.url) for h in fenced)
            )

    def _leads(self, url: str, is_file: bool, finding: Finding, fenced: set[str]) -> Iterator[Lead]:
        """What the scope lets the crawl follow from here. `fenced` gains the hosts that keep it from more."""
        scope = self._scope
        if finding.outcome == "redirect" and (target := finding.redirects_to):
            if scope.follows_redirect(target):
                yield target, 0, BLOGROLL_FILE if is_file else REDIRECTED
            else:
                fenced.add(host_of(target))
        if not finding.follow:
            return
        for file in finding.blogroll_files:
            if not scope.excludes(file):
                yield file, 0, BLOGROLL_FILE
        if finding.front_page and not scope.excludes(finding.front_page):
            yield finding.front_page, 0, REDIRECTED
        page = self._owner(url) if is_file else url
        to_any_site = scope.is_open_from(page)
        for link, text in finding.links.items():
            if not scope.allows(link):
                continue
            if to_any_site or scope.is_inside(link):
                yield link, 1, scope.score(link, text)
            else:
                fenced.add(host_of(link))
        if fenced and not scope.is_inside(page):
            fenced.add(host_of(page))

    def _take_in(self, site: str) -> None:
        """Bring a site into scope because a seed redirects to it, and follow links that were fenced off."""
        if site in self._scope.sites:
            return
        query = "SELECT url FROM fenced WHERE host = ?"
        for (url,) in self.db.execute(query, [site.partition("/")[0]]).fetchall():
            depth = self.frontier.depth_of(url) or 0
            self._scope.sites.discard(site)
            followed = set(self._onward(url))
            self._scope.sites.add(site)
            for target, step, score in self._onward(url):
                if (target, step, score) not in followed:
                    self.frontier.add(target, depth + step, score, url)
        self._scope.sites.add(site)
        self.db.execute("INSERT INTO seed_sites VALUES (?)", [site])

    def _owner(self, file: str) -> str:
        """The page that named a blogroll file, which may lie on another site."""
        query = "SELECT found_on FROM addresses WHERE url = ? AND is_file AND found_on IS NOT NULL"
        # An address is found on one that was known before it, so this ends.
        while row := self.db.execute(query, [file]).fetchone():
            file = row[0]
        return file

    def _redirect_of(self, url: str) -> str | None:
        query = "SELECT redirects_to FROM pages WHERE url = ? AND outcome = 'redirect'"
        row = self.db.execute(query, [url]).fetchone()
        return str(row[0]) if row else None

    def _leads_back(self, url: str, target: str | None) -> bool:
        while target and target != url:
            target = self._redirect_of(target)
        return target == url

    def _onward(self, url: str) -> list[Lead]:
        """Where a finished address leads. The texts of its links are no longer known."""
        outcome, target, files, links, follow, front_page, is_file = self.db.execute(
            """SELECT outcome, redirects_to, blogroll_files, links, follow, front_page, is_file
            FROM pages JOIN addresses USING (url) WHERE url = ?""",
            [url],
        ).fetchone()
        finding = Finding(outcome, redirects_to=target, follow=follow, front_page=front_page)
        finding.links, finding.blogroll_files = dict.fromkeys(links.split(), ""), files.split()
        return list(self._leads(url, is_file, finding, set()))


@contextmanager
def opened(folder: Path, crawl: WebCrawl, anew: bool, home: Home | None = None) -> Iterator[History]:
    """The state, brought up to date with the WARC files. Given a home, a damaged one is set aside there."""
    # A name that begins with a dot is passed over when the folder is read as an archive.
    file = folder / ".frontier.sqlite"
    settings = f"{_FORMAT} {crawl.model_dump_json(include=_READING)}"
    if anew or not _is_usable(file, settings):
        for part in folder.glob(f"{file.name}*"):
            part.unlink()
    with closing(sqlite3.connect(file)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -64000;"
        )
        db.executescript(frontier.SCHEMA + _SCHEMA)
        history = History(db, crawl)
        if not db.execute("SELECT 1 FROM progress").fetchone():
            db.execute("INSERT INTO progress VALUES (?, '', 0)", [settings])
            for seed in crawl.seeds:
                history.frontier.add(seed, 0, SEED)
            for blog, links in crawl.added_blogs.items():
                for link in links:
                    history.frontier.add(link, 1, 0, blog)
        _catch_up(history, warc_files(folder), home)
        yield history
    # The rows that are staged next point into these files.
    flush(*warc_files(folder), folder)


def _is_usable(file: Path, settings: str) -> bool:
    try:
        with closing(sqlite3.connect(file)) as db:
            if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                return False
            row = db.execute("SELECT settings, warc_file, length FROM progress").fetchone()
    except sqlite3.DatabaseError:
        return False
    if not row or row[0] != settings:
        return False
    # After a power cut, the WARC file may lack what the state already has.
    return not row[1] or is_whole_up_to(file.with_name(row[1]), row[2])


def _catch_up(history: History, files: list[Path], home: Home | None) -> None:
    last_file, length = history.db.execute("SELECT warc_file, length FROM progress").fetchone()
    for file in files:
        if file.name >= last_file:
            for capture, saved in replay(
                file, length if file.name == last_file else 0, file == files[-1], home
            ):
                history.record(capture, saved)
        history.db.commit()
