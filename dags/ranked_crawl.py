"""
### Ranked crawl

Fetches the likes, the comments and the comments' likes of the best-ranked posts, until the budget, the
deadline or the coverage target is reached. Accounts that were not harvested in the last day are harvested
first, from the same budget. Tick **Dry run** to see the cost first, in the log of `plan_crawl`.

- **Scheduled and manual runs** rank each account's whole history, or its study period.
- **A backfill** takes the best uncrawled posts of each day, and the budget applies to each day's run. One
  manual run over the whole period ranks better.
- **A red `audit`** means that the batch is held and nothing of it was published. The run's *Quality report*
  tab says why. Change the threshold in `crowdtrace.yaml` and clear the task, or release or reject the batch.
"""

from airflow.sdk import dag

from crowdtrace.features.posts import CrawlOptions
from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at


@dag(schedule=daily_at(hour=2), params=form(CrawlOptions), doc_md=__doc__, **DAG_DEFAULTS)
def ranked_crawl() -> None:
    to_harvest = plan.override(task_id="plan_harvest")("harvest")
    harvested = through_the_gate("harvest", to_harvest, publishes=["accounts", "posts"])
    # The crawl goes on when one source's harvest fails.
    to_crawl = plan.override(task_id="plan_crawl", trigger_rule="all_done")("crawl")
    harvested >> to_crawl
    crawled = through_the_gate("crawl", to_crawl, publishes=["comments", "likes"])
    [to_harvest, harvested, to_crawl, crawled] >> alert_failure.override(trigger_rule="one_failed")()


ranked_crawl()
