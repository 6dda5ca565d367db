"""Four readers browse every page of a large store over HTTP: first while it is idle, then while it is busy.

The store has 10M simulated posts, likes and co-mentions. While it is busy, another process publishes a batch
every 10 seconds: a round of the watch, a crawl and an extraction in turn. No reader may get an error, the
publishes must keep their pace, and the 95th percentile of the replies may be three times the idle one.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import httpx

from benchmarks.support.large_store import CRAWLED_EVERY, SOURCE, LargeStore
from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import publish
from crowdtrace.search.index import update_index
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import records, scalar
from crowdtrace.web.toolkit.navigation import all_pages

READERS, EVERY_SECONDS, MOST_RATIO = 4, 10, 3
# Half of a round's posts are new, and the others have new counts.
ROUND_POSTS, CRAWLED_POSTS, EXTRACTED_PAGES = 5000, 400, 10_000


@dataclass(frozen=True)
class Reply:
    page: str
    seconds: float
    error: str | None


def addresses(home: Home) -> dict[str, str]:
    """Every page and tab, and the filters that take another way through the store."""
    key = "SELECT platform, account_id AS account, post_id AS post"
    with reading(home) as con:
        crawled, deleted = (
            records(con, f"{key} FROM {table} LIMIT 1")[0] for table in ("likes", "deletions")
        )
        batch = scalar(con, "SELECT max(batch_id) FROM batches")
        node = records(con, "SELECT graph, node FROM node_scores ORDER BY place LIMIT 1")[0]
    tabs = ("rates", "gaps", "events", "reposts", "edits")
    pages = {
        **{page.slug: page.slug for page in all_pages()},
        **{f"deletions, {tab}": f"deletions/{tab}" for tab in tabs},
        "posts of an account": "posts?account=user7.sandbox.test&policy=comments",
        "posts of a source, uncrawled": f"posts?source={SOURCE}&state=uncrawled&page=3",
        "a post": f"posts/post?{urlencode(crawled)}",
        "a deletion": f"deletions/post?{urlencode(deleted)}",
        "deletions, searched": "deletions?q=北京+budget",
        "trending in a month": "trending?window=month&mute=town",
        "a person": "people?person=Person+Number+100",
        "an edge": "people/edge?edge=Person+Number+1&edge=Person+Number+100",
        "people, names": "people/names?typed=number+12",
        "people, collection": "people/collection",
        "a node": f"links/node?{urlencode(node)}",
        "evaluation, report": "evaluation/report",
        "a batch": f"quality/{batch}",
    }
    return dict(sorted(pages.items(), key=lambda entry: entry[1]))


@contextmanager
def serving(home: Home) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.support.page_server"]
    environment = {**os.environ, "CROWDTRACE_HOME": str(home.path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        assert server.stdout
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/"
        finally:
            server.kill()


def browse(url: str, pages: dict[str, str], laps: int, seed: int) -> list[Reply]:
    """Open every page `laps` times, in an order that the seed decides, with no pause."""
    draw, replies = random.Random(seed), []
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        for page in (page for _ in range(laps) for page in draw.sample(list(pages), len(pages))):
            started = time.perf_counter()
            try:
                status = client.get(pages[page]).status_code
                error = None if status == 200 else f"HTTP {status}"
            except httpx.HTTPError as failure:
                error = repr(failure)
            replies.append(Reply(page, time.perf_counter() - started, error))
    return replies


def browse_together(url: str, pages: dict[str, str], laps: int) -> list[Reply]:
    with ThreadPoolExecutor(READERS) as readers:
        visits = readers.map(lambda seed: browse(url, pages, laps, seed), range(READERS))
        return [reply for replies in visits for reply in replies]


def stage_batches(store: LargeStore, count: int) -> list[Batch]:
    """Beforehand, since collecting and auditing are the workers' part and never open the store."""
    with reading(store.home) as con:
        posts, captures = (scalar(con, f"SELECT count(*) FROM {table}") for table in ("posts", "captures"))
    batches: list[Batch] = []
    while len(batches) < count:
        posts, captures = posts + ROUND_POSTS // 2, captures + EXTRACTED_PAGES
        batches += [
            store.watch(range(posts - ROUND_POSTS, posts)),
            store.crawl(range(posts - CRAWLED_POSTS * CRAWLED_EVERY, posts, CRAWLED_EVERY)),
            store.extract(range(captures - EXTRACTED_PAGES, captures)),
        ]
    return batches


def publish_one(folder: Path, batch_id: str) -> None:
    publish(Batch(Home(folder), batch_id))


def browse_while_busy(
    url: str, pages: dict[str, str], laps: int, batches: list[Batch]
) -> tuple[list[Reply], list[float]]:
    """The replies, and how long after it was due each batch was in the store."""
    delays: list[float] = []
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer,
        ThreadPoolExecutor(1) as background,
    ):
        writer.submit(publish_one, batches[0].home.path, batches[0].id).result()
        browsing, due = background.submit(browse_together, url, pages, laps), time.monotonic()
        for batch in batches[1:]:
            writer.submit(publish_one, batch.home.path, batch.id).result()
            delays.append(time.monotonic() - due)
            due += EVERY_SECONDS
            if wait([browsing], max(due - time.monotonic(), 0)).done:
                return browsing.result(), delays
    sys.exit("The batches ran out before the readers were done.")


def p95(replies: list[Reply]) -> float:
    return statistics.quantiles([reply.seconds for reply in replies], n=20)[-1]


def report(pages: dict[str, str], idle: list[Reply], busy: list[Reply], delays: list[float]) -> bool:
    print(f"{'Median seconds':32}  idle  busy")
    for page in pages:
        medians = (
            statistics.median(r.seconds for r in replies if r.page == page) for replies in (idle, busy)
        )
        print(f"  {page:30}", *(f"{median:5.2f}" for median in medians))
    for label, replies in (("Idle", idle), ("Busy", busy)):
        seconds = [reply.seconds for reply in replies]
        errors = [f"\n  {reply.page}: {reply.error}" for reply in replies if reply.error]
        print(
            f"{label}: {len(replies)} replies, median {statistics.median(seconds):.2f} s, p95 "
            f"{p95(replies):.2f} s, slowest {max(seconds):.2f} s, {len(errors)} errors{''.join(errors)}"
        )
    print(
        f"{len(delays)} publishes, done {statistics.median(delays):.1f} s after they were due at the median "
        f"and {max(delays):.1f} s at most (limit {2 * EVERY_SECONDS})"
    )
    ratio = p95(busy) / p95(idle)
    print(f"p95 is {ratio:.2f} times that of the idle store (at most {MOST_RATIO})")
    # One batch may wait for another, but they must not pile up.
    return ratio <= MOST_RATIO and max(delays) <= 2 * EVERY_SECONDS and not any(r.error for r in idle + busy)


def measure(folder: Path, rows: int, laps: int) -> bool:
    home = Home(folder)
    store = LargeStore.kept_in(home, rows)
    print(f"{update_index(home):,} simulated posts; load average {os.getloadavg()[0]:.1f}", flush=True)
    pages = addresses(home)
    with serving(home) as url:
        # The server loads its libraries on first use.
        browse(url, pages, 1, seed=0)
        started = time.monotonic()
        idle = browse_together(url, pages, laps)
        batches = stage_batches(store, int(MOST_RATIO * (time.monotonic() - started) / EVERY_SECONDS) + 3)
        try:
            busy, delays = browse_while_busy(url, pages, laps, batches)
        finally:
            for batch in batches:
                batch.discard()
    return report(pages, idle, busy, delays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a folder in which the store is kept for the next run")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of posts, of likes and of co-mentions")
    parser.add_argument("--laps", type=int, default=1, help="how often each reader opens each page")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if not measure(options.store or Path(folder), options.rows, options.laps):
            sys.exit("A limit was missed.")


if __name__ == "__main__":
    main()
