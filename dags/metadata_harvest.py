"""
### Metadata harvest

Fetches each account's posts with their like, comment, repost and quote counts. This is cheap: one request
per account and one per 100 posts. `ranked_crawl` ranks by these counts.

- **Scheduled and manual runs** fetch all that is new, and read recent posts' counts again.
- **A backfill** fetches the posts created on each day, with their counts as of now.
- **A red `audit`** means that the batch is held and nothing of it was published. The run's *Quality report*
  tab says why. Change the threshold in `crowdtrace.yaml` and clear the task, or release or reject the batch.
"""

from airflow.sdk import dag

from crowdtrace.features.posts import HarvestOptions
from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at


@dag(schedule=daily_at(hour=0), params=form(HarvestOptions), doc_md=__doc__, **DAG_DEFAULTS)
def metadata_harvest() -> None:
    planned = plan.override(task_id="plan_harvest")("harvest")
    harvested = through_the_gate("harvest", planned, publishes=["accounts", "posts"])
    [planned, harvested] >> alert_failure.override(trigger_rule="one_failed")()


metadata_harvest()
