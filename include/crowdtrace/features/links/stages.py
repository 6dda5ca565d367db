"""The web crawl, and the ranking that follows each new edition of a graph."""

from collections.abc import Iterable

from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.features.links import checks, tables
from crowdtrace.features.links.crawl.folder import download_crawl, unshare_if_finished
from crowdtrace.features.links.editions import drop_continued_editions, find_edition
from crowdtrace.features.links.options import CrawlJob, RankJob, RankOptions, WebCrawlOptions
from crowdtrace.pipeline.batch import Batch, Seal
from crowdtrace.pipeline.runner import run_stages
from crowdtrace.pipeline.stage import Job, Options, Pace, Plan, Run, Stage
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, scalar, use_low_memory


class EditionStage(Stage[Options, Job]):
    """A stage whose batch is an edition of a link graph."""

    def follow_up(self, batch: Batch) -> Iterable[str]:
        return rank_if_unranked(batch.home, batch.manifest.source, batch.manifest.run_id)


class WebCrawlStage(EditionStage[WebCrawlOptions, CrawlJob]):
    name = "webcrawl"
    title = "Web crawl"
    options = WebCrawlOptions
    dag_id = "web_crawl"
    checks = checks.WEB_CRAWL
    plan_files = tables.WEB_CRAWL_PLAN

    def job(self, batch: Batch) -> CrawlJob:
        return CrawlJob.model_validate(batch.manifest.job)

    def plan(self, plan: Plan[WebCrawlOptions]) -> None:
        from crowdtrace.features.links.crawl.plan import plan_crawls

        plan_crawls(plan)

    def collect(self, batch: Batch, job: CrawlJob, pace: Pace) -> None:
        from crowdtrace.features.links.crawl.crawl import collect_crawl

        collect_crawl(batch, job, pace.clock)

    def before_publishing(self, batch: Batch) -> None:
        download_crawl(batch.home, batch.manifest.source)

    def before_merge(self, con: Connection, batch: Batch, seal: Seal) -> None:
        use_low_memory(con, batch.home)

    def after_merge(self, con: Connection, batch: Batch, seal: Seal) -> None:
        if "edition_pages" in seal.row_counts:
            drop_continued_editions(con, batch)

    def follow_up(self, batch: Batch) -> Iterable[str]:
        return () if batch.seal and batch.seal.failure else super().follow_up(batch)

    def clean_up(self, batch: Batch) -> None:
        unshare_if_finished(batch.home, batch.manifest.source)


class Rank(Stage[RankOptions, RankJob]):
    name = "rank"
    title = "Ranking"
    options = RankOptions
    checks = checks.RANK
    plan_files = tables.RANK_PLAN

    def job(self, batch: Batch) -> RankJob:
        return RankJob.model_validate(batch.manifest.job)

    def plan(self, plan: Plan[RankOptions]) -> None:
        from crowdtrace.features.links.ranking.rank import plan_ranking

        plan_ranking(plan)

    def collect(self, batch: Batch, job: RankJob, pace: Pace) -> None:
        from crowdtrace.features.links.ranking.rank import collect_ranking

        with show_progress(lambda: f"Ranking {batch.manifest.source}"):
            collect_ranking(batch, job)

    def describe(self, batch: Batch, seal: Seal, state: str) -> str:
        return seal.note if state == "published" else f"{seal.note} Batch {batch.id} is {state}."


STAGES = (WEB_CRAWL, RANK) = (WebCrawlStage(), Rank())


def rank_if_unranked(home: Home, graph: str, run_id: str) -> Iterable[str]:
    with reading(home) as con:
        edition = find_edition(con, graph)
        if not edition or scalar(con, "SELECT 1 FROM rankings WHERE graph = ?", [edition["graph"]]):
            return ()
    return run_stages(home, [RANK], Run(run_id, RankOptions(graph=graph)))
