"""The tasks of `archive_co_mentions`. Like the others, each imports the library only when it runs."""

import logging
from dataclasses import asdict
from typing import Any

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.orchestration.batch_tasks import through_the_gate
from crowdtrace.orchestration.tasks import backfill_day, fail_without_retry, hand_out, this_run_id

log = logging.getLogger(__name__)


@task
def plan_shards() -> list[str]:
    from crowdtrace.features.people.archives.job import Options, Run
    from crowdtrace.features.people.archives.plan import plan_extraction

    context = get_current_context()
    dag_run = context["dag_run"]
    with fail_without_retry():
        # A box that is not ticked leaves the collection's own setting as it is.
        options = Options(**{name: value for name, value in context["params"].items() if value is not False})
        run_id = f"{this_run_id()}#{dag_run.clear_number}"
        run = Run(id=run_id, started_at=utc_now(), options=options, day=backfill_day())
        plan = plan_extraction(Home.find(), run)
        hand_out(plan.batch_ids)
    for problem in plan.problems:
        log.error("%s", problem)
    context["ti"].xcom_push("plan", asdict(plan))
    return plan.batch_ids


def each_shard(batch_ids: Any) -> Any:
    # One shard fills every core.
    return through_the_gate("extract", batch_ids, collecting=2, checking=1)


@task(trigger_rule="all_done")
def summarise() -> None:
    from crowdtrace.features.people import stages
    from crowdtrace.features.people.archives.plan import Plan

    described = get_current_context()["ti"].xcom_pull("plan_shards", key="plan")
    if not described:
        raise AirflowFailException("The run's options were refused. The log of plan_shards says why.")
    plan = Plan(**described)
    with fail_without_retry():
        for line in stages.conclude(Home.find(), plan):
            log.info("%s", line)
    if plan.problems:
        raise AirflowFailException(" ".join(plan.problems))
