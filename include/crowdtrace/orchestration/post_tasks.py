"""The planning tasks of the harvest and the crawl. Each imports the library only when it runs."""

import logging
from typing import TYPE_CHECKING

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.orchestration.tasks import backfill_day, fail_without_retry, hand_out, this_run_id

if TYPE_CHECKING:
    from crowdtrace.features.posts.run import Run, RunKind

log = logging.getLogger(__name__)


@task
def plan_harvest(kind: "RunKind") -> list[str]:
    from crowdtrace.features.posts import harvest_plan

    with fail_without_retry():
        run = this_run(kind)
        get_current_context()["ti"].xcom_push("run", run.model_dump_json())
        return hand_out(batch.id for batch in harvest_plan.plan_harvest(Home.find(), run))


@task(trigger_rule="all_done")
def plan_crawl() -> list[str]:
    from crowdtrace.features.posts import crawl_plan
    from crowdtrace.features.posts.run import Run

    described = get_current_context()["ti"].xcom_pull("plan_harvest", key="run")
    if not described:
        raise AirflowSkipException("The run's options were refused. The log of plan_harvest says why.")
    run = Run.model_validate_json(described)
    with fail_without_retry():
        if run.options.dry_run:
            log.info("%s", crawl_plan.dry_run(Home.find(), run))
            return []
        return hand_out(batch.id for batch in crawl_plan.plan_crawl(Home.find(), run))


def this_run(kind: "RunKind") -> "Run":
    from crowdtrace.features.posts.run import Options, Run

    context = get_current_context()
    dag_run = context["dag_run"]
    run_id = this_run_id()
    options = Options(**context["params"])
    if (day := backfill_day()) is not None:
        window = options.window & day
        if not window:
            raise AirflowSkipException("This day is outside the dates given in the form.")
        options = options.model_copy(update={"since": window.since, "until": window.until})
        # Airflow repeats a backfill by clearing its runs. Each repeat has a budget of its own.
        run_id += f"#{dag_run.clear_number}" if dag_run.clear_number else ""
    return Run(id=run_id, kind=kind, started_at=dag_run.start_date or utc_now(), options=options)
