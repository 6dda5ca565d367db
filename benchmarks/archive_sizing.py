"""What extracting 2 billion pages would take, from each step's measured cost on real news pages.

The pages are repeated, and repeats compress. So the size of the store has two bounds: as measured, and with
every value stored at its full length. A publish reads the keys that its collection already has, so its time
is measured on a simulated collection as that grows, and extended as a straight line.
"""

import argparse
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.extract_pages import NEWS, repeat_news
from benchmarks.support.large_store import PAIRS, LargeStore
from benchmarks.support.stages import run_stage
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.people.archives.plan import SHARD_BYTES
from crowdtrace.pipeline.runner import publish
from crowdtrace.store.connection import reading

PAGES = 2_000_000_000
CORES_PER_WORKER = 8


@dataclass(frozen=True)
class Extraction:
    """Each figure is for one page."""

    archive_bytes: float
    co_mentions: float
    worker_seconds: float
    least_stored_bytes: float
    most_stored_bytes: float


def extract(folder: Path, copies: int) -> Extraction:
    # This loads the libraries and the model, and makes the store.
    run_stage(folder, "extract", repeat_news(folder / "first.warc.gz", 1))
    home, file = Home(folder), repeat_news(folder / "news.warc.gz", copies)
    before = home.store_file.stat().st_size
    timing = run_stage(folder, "extract", file)
    with reading(home) as con:
        tables = [con.table(table).to_arrow_table() for table in ("captures", "co_mentions")]
    pages = timing.rows["captures"]
    print(f"{pages:,} real pages, {timing.rows['co_mentions']:,} co-mentions")
    return Extraction(
        archive_bytes=file.stat().st_size / pages,
        co_mentions=timing.rows["co_mentions"] / pages,
        worker_seconds=(timing.cpu_seconds["collect"] + timing.cpu_seconds["audit"]) / pages,
        least_stored_bytes=(home.store_file.stat().st_size - before) / pages,
        most_stored_bytes=sum(table.nbytes for table in tables) / tables[0].num_rows,
    )


def publishing_line(folder: Path, shard_pages: int, shards: int) -> statistics.LinearRegression:
    """The seconds that publishing a shard takes, by the number of pages in its collection."""
    store, seconds = LargeStore(Home(folder), shards * shard_pages * PAIRS, utc_now()), {}
    for stored in range(0, shards * shard_pages, shard_pages):
        batch = store.extract(range(stored, stored + shard_pages))
        started = time.perf_counter()
        publish(batch)
        seconds[stored] = time.perf_counter() - started
    # The first one also makes the store.
    del seconds[0]
    line = statistics.linear_regression(list(seconds), list(seconds.values()))
    print(
        f"Publishing a shard of {shard_pages:,} simulated pages: {line.intercept:.2f} s, and "
        f"{line.slope * 1e6:.3f} s for each million in the collection, up to {max(seconds):,}"
    )
    return line


def report(page: Extraction, line: statistics.LinearRegression) -> None:
    shards, core_hours = page.archive_bytes * PAGES / SHARD_BYTES, page.worker_seconds * PAGES / 3600
    print(
        f"{1 / page.worker_seconds:.0f} pages per CPU-second. For {PAGES:,} pages:\n"
        f"  {page.archive_bytes * PAGES / 1e12:.0f} TB of WARC in {shards:,.0f} shards\n"
        f"  {page.co_mentions * PAGES / 1e9:.1f} billion co-mentions, and a store of "
        f"{page.least_stored_bytes * PAGES / 1e12:.2f} to {page.most_stored_bytes * PAGES / 1e12:.2f} TB\n"
        f"  {core_hours:,.0f} core-hours"
    )
    for workers in (1, 4, 16):
        hours = core_hours / (workers * CORES_PER_WORKER)
        print(f"  reading, with {workers} workers of {CORES_PER_WORKER} cores: {hours:,.0f} hours")
    for homes in (1, 20):
        hours = shards * (line.intercept + line.slope * PAGES / homes / 2) / 3600
        print(f"  publishing, into {homes} homes: {hours:,.0f} hours in all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=100, help="of the news pages")
    parser.add_argument("--shards", type=int, default=40, help="how many simulated shards are published")
    options = parser.parse_args()
    if not NEWS.exists():
        sys.exit(f"There is no {NEWS}. Set CROWDTRACE_TEST_DATA.")
    with TemporaryDirectory() as real, TemporaryDirectory() as simulated:
        page = extract(Path(real), options.copies)
        line = publishing_line(Path(simulated), round(SHARD_BYTES / page.archive_bytes), options.shards)
    report(page, line)


if __name__ == "__main__":
    main()
