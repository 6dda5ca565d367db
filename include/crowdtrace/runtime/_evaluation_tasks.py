"""The form and the tasks of `nightly_evaluation`. Each task imports the library only when it runs."""

import logging
from datetime import UTC, date
from typing import Any

from airflow.sdk import Param, chain, get_current_context, task, task_group
from airflow.sdk.exceptions import AirflowFailException

from crowdtrace._home import Home
from crowdtrace._setting_types import Strict
from crowdtrace.evaluation._registry import STUDIES
from crowdtrace.runtime._tasks import audit, explained, this_run_id, working_on

log = logging.getLogger(__name__)

EVALUATION_FORM = {
    "studies": Param(
        None,
        type=["null", "array"],
        title="Studies",
        description="Leave it empty for all of them.",
        examples=list(STUDIES),
        items={"type": "string", "enum": list(STUDIES)},
    ),
    "night": Param(
        None,
        type=["null", "string"],
        format="date",
        title="Night",
        description="Use only the posts created by the end of this UTC day. A backfill uses its own days.",
    ),
}


class _Options(Strict):
    studies: list[str] | None = None
    night: date | None = None


@task
def plan_studies() -> list[str]:
    from crowdtrace.evaluation import _steps

    context = get_current_context()
    dag_run = context["dag_run"]
    with explained():
        options = _Options(**context["params"])
        day = options.night
        if dag_run.run_type == "backfill" and dag_run.data_interval_start:
            day = dag_run.data_interval_start.astimezone(UTC).date()
        # The next try, or repeat of the run, clears away what this one leaves.
        run_id = f"{this_run_id()}#{dag_run.clear_number}.{context['ti'].try_number}"
        batches, failures = _steps.plan_each(Home.find(), run_id, options.studies or (), _steps.night_of(day))
    context["ti"].xcom_push("failures", failures)
    return [batch.id for batch in batches]


@task
def check_plans(_: object) -> None:
    """Fails for a study that could not be planned, while the others go on."""
    if failures := get_current_context()["ti"].xcom_pull("plan_studies", key="failures"):
        raise AirflowFailException(" ".join(failures))


# A study keeps a core busy, and a long backfill must leave workers for the watch.
@task(map_index_template="{{ source }}", max_active_tis_per_dag=2)
def collect(batch_id: str) -> None:
    from crowdtrace.evaluation import _steps

    with working_on(batch_id) as batch:
        _steps.collect(batch)


@task(map_index_template="{{ source }}", trigger_rule="all_done", max_active_tis_per_dag=2)
def publish(batch_id: str) -> None:
    from crowdtrace.evaluation import _steps

    with working_on(batch_id) as batch:
        log.info("%s", _steps.publish(batch))


def each_study(batch_ids: Any) -> Any:
    @task_group(group_id="study")
    def steps(batch_id: str) -> None:
        chain(collect(batch_id), audit.override(max_active_tis_per_dag=2)(batch_id), publish(batch_id))

    return steps.expand(batch_id=batch_ids)
