"""The tasks that every stage's batches go through. `collect` and `audit` run on any worker."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from airflow.sdk import chain, conf, get_current_context, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.orchestration.tasks import fail_without_retry

if TYPE_CHECKING:
    from crowdtrace.pipeline.batch import Batch

log = logging.getLogger(__name__)

# Each stage's two functions, by name, since a task loads only its own.
_POSTS = ("features.posts.stages:collect", "features.posts.stages:publish")
_WATCH = ("features.deletions.round:collect_round", "features.posts.stages:publish")
_STEPS = {
    "harvest": _POSTS,
    "crawl": _POSTS,
    "watch": _WATCH,
    "verdicts": _WATCH,
    "extract": ("features.people.stages:collect", "features.people.stages:publish"),
    "webcrawl": ("features.links.stages:collect", "features.links.stages:publish"),
    "evaluate": ("features.evaluation.stages:collect", "features.evaluation.stages:publish"),
}
_ANY_WORKER = conf.get("operators", "default_queue")


@task(map_index_template="{{ source }}", queue=_ANY_WORKER)
def collect(batch_id: str) -> None:
    from crowdtrace.orchestration.connections import connection_token
    from crowdtrace.platforms.tokens import reading_connections

    with _borrowing(batch_id) as batch, reading_connections(connection_token):
        resolve_name(f"crowdtrace.{_STEPS[batch.manifest.stage][0]}")(batch)


@task(map_index_template="{{ source }}", queue=_ANY_WORKER)
def audit(batch_id: str) -> None:
    from crowdtrace.pipeline import gate

    with _borrowing(batch_id) as batch:
        report = gate.audit(batch)
        log.info(
            "Quality report: %s/crowdtrace/quality/%s", conf.get("api", "base_url", fallback=""), batch_id
        )
        if report.blockers:
            raise gate.held_error(batch, report)


# It runs after a failed audit too, to record the batch as held: `audit` itself cannot reach the store.
@task(map_index_template="{{ source }}", trigger_rule="all_done")
def publish(batch_id: str) -> None:
    with working_on(batch_id) as batch:
        log.info("%s", resolve_name(f"crowdtrace.{_STEPS[batch.manifest.stage][1]}")(batch))


def through_the_gate(
    name: str,
    batch_ids: Any,
    collecting: int = 3,
    checking: int | None = None,
    afterwards: Sequence[Any] = (),
    collect_timeout: timedelta = timedelta(hours=24),
) -> Any:
    """Collect, audit and publish each batch by itself, so that one source's failure stops no other.

    A long backfill must leave room for the watch. So each worker is `collecting` only so many of the batches
    at once, and `checking` so many. Batches that their plan has filled need no collecting: give 0.
    A `collect` that times out is retried, and goes on where it was.
    """
    workers = _workers()
    tasks = [
        *(
            [collect.override(max_active_tis_per_dag=collecting * workers, execution_timeout=collect_timeout)]
            if collecting
            else []
        ),
        audit.override(max_active_tis_per_dag=checking and checking * workers),
        publish.override(max_active_tis_per_dag=checking),
        *afterwards,
    ]

    @task_group(group_id=name)
    def steps(batch_id: str) -> None:
        chain(*(step(batch_id) for step in tasks))

    return steps.expand(batch_id=batch_ids)


@contextmanager
def working_on(batch_id: str) -> Iterator["Batch"]:
    """For tasks that run where the store is."""
    from crowdtrace.pipeline.batch import Batch

    with fail_without_retry():
        batch = Batch(Home.find(), batch_id)
        _label(batch.manifest.source)
        yield batch


@contextmanager
def _borrowing(batch_id: str) -> Iterator["Batch"]:
    from crowdtrace.cluster.workers import borrowing

    with fail_without_retry(), borrowing(Home.find(), batch_id) as batch:
        _label(batch.manifest.source if batch else batch_id)
        if batch is None:
            raise AirflowSkipException(f"Batch {batch_id} is published or given up, so workers have no copy.")
        yield batch


def _label(source: str) -> None:
    get_current_context()["source"] = source  # type: ignore[typeddict-unknown-key]


def _workers() -> int:
    given = os.environ.get("CROWDTRACE_WORKERS", "").strip() or "1"
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"CROWDTRACE_WORKERS must be a whole number from 1 up, and is {given!r}.")
    return int(given)
