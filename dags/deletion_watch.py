"""
### Deletion watch

Every five minutes, polls the timelines of the sources that have `watch: true`, keeps each post that it sees,
looks up those that have gone missing, and says who removed them. The *Deletions* page shows the results.

- **Observations and verdicts are separate batches.** What was seen is always published.
- **A red `verdicts.audit`** means that an account lost implausibly many posts at once. Its verdicts are held
  until you release or reject them on the run's *Quality report* tab. Polling goes on meanwhile.
- **A red `watch.publish`** means that no account could be polled. The time is recorded as a gap.
- **A red `send_alerts`** loses nothing: later rounds try again.
- There is **no backfill**, as the past cannot be polled.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import CronTriggerTimetable, dag

from crowdtrace.orchestration.batch_tasks import through_the_gate
from crowdtrace.orchestration.forms import WATCH_FORM
from crowdtrace.orchestration.watch_tasks import (
    WATCH_DAG,
    WATCH_TIMEOUT,
    plan_verdicts,
    plan_watch,
    send_alerts,
    update_search,
)

EVERY_FIVE_MINUTES = CronTriggerTimetable("*/5 * * * *", timezone="UTC", run_immediately=True)


@dag(schedule=EVERY_FIVE_MINUTES, params=WATCH_FORM, doc_md=__doc__, **WATCH_DAG)
def deletion_watch() -> None:
    observed = through_the_gate("watch", plan_watch(), collect_timeout=WATCH_TIMEOUT)
    planned = plan_verdicts()
    observed >> planned
    judged = through_the_gate("verdicts", planned, collecting=0)
    afterwards = [send_alerts(), update_search()]
    judged >> afterwards
    # Each step runs whatever became of the one before, and this makes the run fail all the same.
    [observed, judged, *afterwards] >> EmptyOperator(task_id="done", trigger_rule="none_failed")


deletion_watch()
