"""
### Deletion watch

Every five minutes, catches up on Bluesky's streams and polls the timelines of the sources that have
`watch: true`. It keeps each post that it sees, looks up those that have gone missing, and says who removed
them. The *Deletions* page shows the results.

- **A stream that fails** only warns. Polls take over, and the next round goes on where it stopped.
- **Observations and verdicts are separate batches.** What was seen is always published.
- **A red `verdicts.audit`** means that an account lost implausibly many posts at once. Its verdicts are held
  until you release or reject them on the run's *Quality report* tab. Polling goes on meanwhile.
- **A red `watch.publish`** means that no account could be polled. The time is recorded as a gap.
- **A red `send_alerts`** loses nothing: later rounds try again.
- There is **no backfill**, as the past cannot be polled.
"""

from datetime import timedelta

from airflow.sdk import CronTriggerTimetable, dag

from crowdtrace.features.deletions import ROUND_MINUTES, WatchOptions
from crowdtrace.orchestration.alert_tasks import alert_failure, alert_timeout, send_alerts
from crowdtrace.orchestration.batch_tasks import plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.maintenance_tasks import update_search
from crowdtrace.orchestration.tasks import NO_BACKFILLS, with_defaults

# One round runs at a time, so a task that hangs holds up the watch for this long with each try.
TIMEOUT = timedelta(minutes=ROUND_MINUTES + 5)


@dag(
    schedule=CronTriggerTimetable("*/5 * * * *", timezone="UTC", run_immediately=True),
    params=form(WatchOptions),
    doc_md=__doc__,
    allowed_run_types=NO_BACKFILLS,
    max_active_runs=1,
    # For a task that hangs where its own timeout cannot interrupt it.
    dagrun_timeout=timedelta(hours=2),
    on_failure_callback=alert_timeout,
    # Its tasks go ahead of any harvest or crawl that waits for a worker.
    **with_defaults(execution_timeout=TIMEOUT, retry_delay=timedelta(seconds=5), priority_weight=1000),
)
def deletion_watch() -> None:
    to_read = plan.override(task_id="plan_stream")("stream")
    streamed = through_the_gate("stream", to_read, publishes=["posts"], collect_timeout=TIMEOUT)
    # From here on, each step runs whatever became of the one before.
    to_poll = plan.override(task_id="plan_watch", trigger_rule="all_done")("watch")
    streamed >> to_poll
    observed = through_the_gate("watch", to_poll, publishes=["posts"], collect_timeout=TIMEOUT)
    to_judge = plan.override(task_id="plan_verdicts", trigger_rule="all_done")("verdicts")
    observed >> to_judge
    judged = through_the_gate("verdicts", to_judge, publishes=["deletions"], collecting=0)
    afterwards = [step.override(trigger_rule="all_done")() for step in (send_alerts, update_search)]
    judged >> afterwards
    steps = [to_read, streamed, to_poll, observed, to_judge, judged, *afterwards]
    steps >> alert_failure.override(trigger_rule="one_failed")()


deletion_watch()
