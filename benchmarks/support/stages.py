"""Running one stage of any pipeline as its tasks do, with a stopwatch on each step."""

import gc
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions.plan import plan_watch
from crowdtrace.features.deletions.round import collect_round
from crowdtrace.features.deletions.verdicts import plan_verdicts
from crowdtrace.features.evaluation import stages as evaluation
from crowdtrace.features.imports.graphs.stage import GraphImport, stage_graph
from crowdtrace.features.imports.stages import stage_import
from crowdtrace.features.links import stages as webcrawl
from crowdtrace.features.links.crawl import plan as web_plan
from crowdtrace.features.links.ranking.rank import collect_ranking, plan_ranking
from crowdtrace.features.people import stages as archives
from crowdtrace.features.people.archives import job as archive_job
from crowdtrace.features.people.archives.plan import plan_extraction
from crowdtrace.features.posts import stages as posts
from crowdtrace.features.posts.crawl_plan import plan_crawl
from crowdtrace.features.posts.harvest_plan import plan_harvest
from crowdtrace.features.posts.run import Options, Run, RunKind
from crowdtrace.pipeline.batch import Batch, Stage
from crowdtrace.pipeline.gate import audit, publish
from crowdtrace.tabular.options import ImportOptions

# The others plan and collect in one step.
_COLLECTORS: dict[Stage, Callable[[Batch], None]] = {
    "harvest": posts.collect,
    "crawl": posts.collect,
    "watch": collect_round,
    "extract": archives.collect,
    "webcrawl": webcrawl.collect,
    "rank": collect_ranking,
    "evaluate": evaluation.collect,
}


@dataclass
class Timing:
    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    rows: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def of(self, step: str) -> Iterator[None]:
        # A task has a process of its own, so it never pays for the garbage of another.
        gc.collect()
        started, cpu_before = time.perf_counter(), time.process_time()
        yield
        self.seconds[step] = self.seconds.get(step, 0) + time.perf_counter() - started
        self.cpu_seconds[step] = self.cpu_seconds.get(step, 0) + time.process_time() - cpu_before


def run_stage(folder: Path, stage: Stage, given: Any) -> Timing:
    """`given` is the stage's source, file, graph, study or settings."""
    timing = Timing()
    with timing.of("plan" if stage in _COLLECTORS else "collect"):
        batches = _plan(Home(folder), stage, given)
    assert batches, f"The {stage} stage had nothing to do."
    for batch in batches:
        if stage in _COLLECTORS:
            with timing.of("collect"):
                _COLLECTORS[stage](batch)
        with timing.of("audit"):
            audit(batch)
        with timing.of("publish"):
            publish(batch)
        assert batch.seal
        assert not batch.seal.failure, batch.seal.failure
        timing.rows.update(batch.seal.row_counts)
    return timing


def _plan(home: Home, stage: Stage, given: Any) -> list[Batch]:
    run_id = f"benchmark/{uuid.uuid4()}"

    def run(kind: RunKind) -> Run:
        options = Options(source=given, poll_all=kind == "watch")
        return Run(id=run_id, kind=kind, started_at=utc_now(), options=options)

    def extraction() -> list[Batch]:
        options = archive_job.Options(paths=[str(given)], processes=1)
        plan = plan_extraction(home, archive_job.Run(id=run_id, started_at=utc_now(), options=options))
        return [Batch(home, batch_id) for batch_id in plan.batch_ids]

    def graph() -> list[Batch]:
        _, batch = stage_graph(home, run_id, GraphImport(given, ImportOptions()))
        return [batch] if batch else []

    plans: dict[Stage, Callable[[], list[Batch]]] = {
        "harvest": lambda: plan_harvest(home, run("harvest")),
        "crawl": lambda: plan_crawl(home, run("crawl")),
        "watch": lambda: plan_watch(home, run("watch")),
        "verdicts": lambda: plan_verdicts(home, run_id),
        "import": lambda: [stage_import(home, run_id, "posts", given, ImportOptions()).batch],
        "extract": extraction,
        "webcrawl": lambda: [web_plan.plan_crawl(home, given["name"], web_plan.Request.of(given), run_id)],
        "graph": graph,
        "rank": lambda: [plan_ranking(home, given, run_id)],
        "evaluate": lambda: [evaluation.plan(home, run_id, given, evaluation.night_of(None))],
    }
    return plans[stage]()
