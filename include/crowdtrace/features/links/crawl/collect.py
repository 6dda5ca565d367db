"""Collecting a web crawl: fetch, stage the edition of its graph, and say why it stopped."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from filelock import Timeout

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.terminal import show_progress
from crowdtrace.core.text import counted
from crowdtrace.core.time import Clock, utc_now
from crowdtrace.features.links.crawl.crawl import Ending, Run
from crowdtrace.features.links.crawl.edition import Edition
from crowdtrace.features.links.crawl.folder import CrawlState, Limit, crawling, latest_crawl
from crowdtrace.features.links.crawl.history import History, opened
from crowdtrace.features.links.crawl.plan import CrawlJob
from crowdtrace.features.links.crawl.warc import last_warc_name
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Ledger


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
