"""The form and the tasks of `nightly_evaluation`. Each task imports the library only when it runs."""

from datetime import date
from typing import Any

from airflow.sdk import Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from crowdtrace.core.home import Home
from crowdtrace.core.setting_types import Strict
from crowdtrace.features.evaluation.registry import STUDIES
from crowdtrace.orchestration.batch_tasks import through_the_gate
from crowdtrace.orchestration.tasks import backfill_day, fail_without_retry, hand_out, this_run_id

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
    from crowdtrace.features.evaluation import stages

    context = get_current_context()
    dag_run = context["dag_run"]
    with fail_without_retry():
        options = _Options(**context["params"])
        backfilled = backfill_day()
        day = options.night if backfilled is None else backfilled.since.date()
        # The next try, or repeat of the run, clears away what this one leaves.
        run_id = f"{this_run_id()}#{dag_run.clear_number}.{context['ti'].try_number}"
        batches, failures = stages.plan_each(Home.find(), run_id, options.studies or (), stages.night_of(day))
        context["ti"].xcom_push("failures", failures)
        return hand_out(batch.id for batch in batches)


@task
def check_plans(_: object) -> None:
    """Fails for a study that could not be planned, while the others go on."""
    if failures := get_current_context()["ti"].xcom_pull("plan_studies", key="failures"):
        raise AirflowFailException(" ".join(failures))


def each_study(batch_ids: Any) -> Any:
    # A study keeps a core busy.
    return through_the_gate("study", batch_ids, collecting=2, checking=2)
