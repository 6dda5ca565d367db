"""A stage's steps as tasks. Each calls the runner, and `collect` and `audit` run on any worker."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, chain, conf, get_current_context, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.home import Home
from crowdtrace.core.time import Window, utc_now
from crowdtrace.orchestration.tasks import STORE_QUEUE, fail_without_retry, log_lines

if TYPE_CHECKING:
    from crowdtrace.pipeline.batch import Batch
    from crowdtrace.pipeline.stage import Run

log = logging.getLogger(__name__)

_ANY_WORKER = conf.get("operators", "default_queue")


@task
def plan(stage: str) -> list[str]:
    with fail_without_retry():
        return _plan(stage, Home.find(), _this_run())


@task
def plan_upload() -> list[str]:
    """What the upload holds decides the stage."""
    from crowdtrace.features.imports import find_upload

    with fail_without_retry():
        home, run = Home.find(), _this_run()
        stage, options = find_upload(home, run.options.upload).stage_for(run.options)
        return _plan(stage, home, replace(run, options=options))


@task(map_index_template="{{ source }}", queue=_ANY_WORKER)
def collect(batch_id: str) -> None:
    from crowdtrace.orchestration.connections import connection_token
    from crowdtrace.pipeline import runner
    from crowdtrace.platforms.tokens import reading_connections

    with _on_any_worker(batch_id) as batch, reading_connections(connection_token):
        runner.collect(batch)


@task(map_index_template="{{ source }}", queue=_ANY_WORKER)
def audit(batch_id: str) -> None:
    from crowdtrace.pipeline import runner

    with _on_any_worker(batch_id) as batch:
        report = runner.audit(batch)
        log.info(
            "Quality report: %s/crowdtrace/quality/%s", conf.get("api", "base_url", fallback=""), batch_id
        )
        if report and report.blockers:
            raise runner.held_error(batch)


@task(map_index_template="{{ source }}")
def publish(batch_id: str) -> None:
    from crowdtrace.pipeline import runner
    from crowdtrace.pipeline.batch import Batch

    with fail_without_retry():
        batch = Batch(Home.find(), batch_id)
        _label(batch_id, batch)
        log_lines(runner.publish(batch).report())


@task
def conclude(plan_task: str) -> None:
    """Ends the stage, and fails for whatever could not be planned."""
    from crowdtrace.pipeline.stage import stage_named

    if not (planned := get_current_context()["ti"].xcom_pull(plan_task, key="plan")):
        raise AirflowSkipException(f"Nothing was planned. The log of {plan_task} says why.")
    stage, notes, problems = planned
    with fail_without_retry():
        log_lines(stage_named(stage).conclude(Home.find(), notes, problems))
        if problems:
            raise CrowdtraceError(" ".join(problems))


def through_the_gate(
    name: str,
    batch_ids: Any,
    publishes: Sequence[str],
    collecting: int = 3,
    checking: int | None = None,
    collect_timeout: timedelta = timedelta(hours=24),
    reads_the_home: bool = False,
) -> Any:
    """Collect, audit and publish each batch by itself, so that one source's failure stops no other.

    Each table that it `publishes` is an Asset, which other DAGs can be scheduled on.

    A long backfill must leave room for the watch. So each worker is `collecting` only so many of the batches
    at once, and `checking` so many. Batches that their plan has filled need no collecting: give 0.
    A `collect` that times out is retried, and goes on where it was. One that `reads_the_home` runs
    beside the store, as other workers do not have the home's files.
    """
    workers = _workers()
    outlets = [Asset(f"crowdtrace.{table}", f"crowdtrace://store/{table}") for table in publishes]
    tasks = [
        audit.override(max_active_tis_per_dag=checking and checking * workers),
        # It runs after a failed audit too, to record the batch as held: `audit` cannot reach the store.
        publish.override(max_active_tis_per_dag=checking, trigger_rule="all_done", outlets=outlets),
    ]
    if collecting:
        tasks.insert(
            0,
            collect.override(
                max_active_tis_per_dag=collecting * workers,
                execution_timeout=collect_timeout,
                **(STORE_QUEUE if reads_the_home else {}),
            ),
        )

    @task_group(group_id=name)
    def steps(batch_id: str) -> None:
        chain(*(step(batch_id) for step in tasks))

    return steps.expand(batch_id=batch_ids)


def _plan(stage: str, home: Home, run: "Run[Any]") -> list[str]:
    from crowdtrace.pipeline import runner
    from crowdtrace.pipeline.stage import stage_named
    from crowdtrace.pipeline.workers import hand_out

    planned = runner.plan(stage_named(stage), home, run)
    for problem in planned.problems:
        log.error("%s", problem)
    get_current_context()["ti"].xcom_push("plan", [stage, planned.notes, planned.problems])
    return hand_out(home, (batch.id for batch in planned.batches))


def _this_run() -> "Run[Any]":
    from crowdtrace.orchestration.dag_list import dag_options
    from crowdtrace.pipeline.stage import Run

    context = get_current_context()
    dag_run = context["dag_run"]
    options = dag_options()[dag_run.dag_id](**context["params"])
    run_id, started_at = f"{dag_run.dag_id}/{dag_run.run_id}", dag_run.start_date or utc_now()
    if dag_run.run_type != "backfill" or not dag_run.data_interval_start:
        return Run(run_id, options, started_at, "scheduled" if dag_run.run_type == "scheduled" else "manual")
    # The whole UTC day, at whatever hour the DAG runs, so that all DAGs' backfills agree.
    midnight = dag_run.data_interval_start.astimezone(UTC).replace(hour=0)
    # Airflow repeats a backfill by clearing its runs. Each repeat has a budget of its own.
    run_id += f"#{dag_run.clear_number}" if dag_run.clear_number else ""
    return Run(run_id, options, started_at, "backfill", Window(midnight, midnight + timedelta(days=1)))


@contextmanager
def _on_any_worker(batch_id: str) -> Iterator["Batch"]:
    from crowdtrace.pipeline.workers import checkout

    with fail_without_retry(), checkout(Home.find(), batch_id) as batch:
        _label(batch_id, batch)
        if batch is None:
            raise AirflowSkipException(
                f"Batch {batch_id} is decided, so workers have no copy. See `publish`."
            )
        yield batch


def _label(batch_id: str, batch: "Batch | None") -> None:
    source = batch.manifest.source if batch and batch.is_staged() else batch_id
    get_current_context()["source"] = source  # type: ignore[typeddict-unknown-key]


def _workers() -> int:
    given = os.environ.get("CROWDTRACE_WORKERS", "").strip() or "1"
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"CROWDTRACE_WORKERS must be a whole number from 1 up, and is {given!r}.")
    return int(given)
