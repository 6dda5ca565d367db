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

from airflow.sdk import dag

from crowdtrace.features.evaluation import EvaluationOptions
from crowdtrace.orchestration.alert_tasks import alert_failure, send_alerts
from crowdtrace.orchestration.batch_tasks import conclude, plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at


@dag(schedule=daily_at(hour=6), params=form(EvaluationOptions), doc_md=__doc__, **DAG_DEFAULTS)
def nightly_evaluation() -> None:
    planned = plan.override(task_id="plan_studies")("evaluate")
    # A study keeps a core busy.
    studied = through_the_gate("study", planned, publishes=["evaluations"], collecting=2, checking=2)
    # It fails for a study that could not be planned, while the others go on.
    checked = conclude.override(task_id="check_plans")("plan_studies")
    planned >> checked
    # Regressions are sent whatever became of a study.
    alerted = send_alerts.override(trigger_rule="all_done")()
    studied >> alerted
    [checked, studied, alerted] >> alert_failure.override(trigger_rule="one_failed")()


nightly_evaluation()
