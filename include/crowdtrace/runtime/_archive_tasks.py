"""The tasks of `archive_co_mentions`. Like the others, each imports the library only when it runs."""

import logging
from dataclasses import asdict
from datetime import UTC, timedelta
from typing import Any

from airflow.sdk import chain, get_current_context, task, task_group
from airflow.sdk.exceptions import AirflowFailException

from crowdtrace._home import Home
from crowdtrace._time import Window, utc_now
from crowdtrace.runtime._tasks import audit, explained, this_run_id, working_on

log = logging.getLogger(__name__)


@task
def plan_shards() -> list[str]:
    from crowdtrace.archives._job import Options, Run
    from crowdtrace.archives._plan import plan_extraction

    context = get_current_context()
    dag_run = context["dag_run"]
    day = None
    if dag_run.run_type == "backfill" and dag_run.data_interval_start:
        midnight = dag_run.data_interval_start.astimezone(UTC).replace(hour=0)
        day = Window(midnight, midnight + timedelta(days=1))
    with explained():
        # A box that is not ticked leaves the collection's own setting as it is.
        options = Options(**{name: value for name, value in context["params"].items() if value is not False})
        run_id = f"{this_run_id()}#{dag_run.clear_number}"
        plan = plan_extraction(Home.find(), Run(id=run_id, started_at=utc_now(), options=options, day=day))
    for problem in plan.problems:
        log.error("%s", problem)
    context["ti"].xcom_push("plan", asdict(plan))
    return plan.batch_ids


# One shard fills every core, and the deletion watch needs workers too.
@task(map_index_template="{{ source }}", max_active_tis_per_dag=2)
def collect(batch_id: str) -> None:
    from crowdtrace.archives import _steps

    with working_on(batch_id) as batch:
        _steps.collect(batch)


@task(map_index_template="{{ source }}", trigger_rule="all_done", max_active_tis_per_dag=1)
def publish(batch_id: str) -> None:
    from crowdtrace.archives import _steps

    with working_on(batch_id) as batch:
        log.info("%s", _steps.publish(batch))


def each_shard(batch_ids: Any) -> Any:
    @task_group(group_id="extract")
    def steps(batch_id: str) -> None:
        chain(collect(batch_id), audit.override(max_active_tis_per_dag=1)(batch_id), publish(batch_id))

    return steps.expand(batch_id=batch_ids)


@task(trigger_rule="all_done")
def summarise() -> None:
    from crowdtrace.archives import _steps
    from crowdtrace.archives._plan import Plan

    described = get_current_context()["ti"].xcom_pull("plan_shards", key="plan")
    if not described:
        raise AirflowFailException("The run's options were refused. The log of plan_shards says why.")
    plan = Plan(**described)
    with explained():
        for line in _steps.conclude(Home.find(), plan):
            log.info("%s", line)
    if plan.problems:
        raise AirflowFailException(" ".join(plan.problems))
