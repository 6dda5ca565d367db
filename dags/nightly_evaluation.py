"""
### Nightly evaluation

Measures, on your own data, what a ranked sample misses and how accurate each method is. The *Evaluation* page
shows the results, and recommends a policy and a budget for each account.

- **The log of each `publish`** says what its study found, and what it lacked. Too little data is no failure.
- **A backfill** takes the posts created by the end of each day, with their counts as of now, and sends no
  requests.
- **A red task** costs only its own study, whose earlier results stay.
- **A metric that regresses** is flagged and sent to your alerts. It is published all the same.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import dag

from crowdtrace.orchestration.evaluation_tasks import EVALUATION_FORM, check_plans, each_study, plan_studies
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at
from crowdtrace.orchestration.watch_tasks import send_alerts


@dag(schedule=daily_at(hour=6), params=EVALUATION_FORM, doc_md=__doc__, **DAG_DEFAULTS)
def nightly_evaluation() -> None:
    planned = plan_studies()
    studied, alerted = each_study(planned), send_alerts()
    studied >> alerted
    # Alerts are sent whatever became of a study, and this makes the run fail all the same.
    [check_plans(planned), studied, alerted] >> EmptyOperator(task_id="done", trigger_rule="none_failed")


nightly_evaluation()
