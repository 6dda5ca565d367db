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

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import dag

from crowdtrace.orchestration.batch_tasks import through_the_gate
from crowdtrace.orchestration.forms import CRAWL_FORM
from crowdtrace.orchestration.post_tasks import plan_crawl, plan_harvest
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at


@dag(schedule=daily_at(hour=2), params=CRAWL_FORM, doc_md=__doc__, **DAG_DEFAULTS)
def ranked_crawl() -> None:
    harvested = through_the_gate("harvest", plan_harvest("crawl"))
    planned = plan_crawl()
    harvested >> planned
    crawled = through_the_gate("crawl", planned)
    # The crawl goes on when one source's harvest fails, and this makes the run fail all the same.
    [harvested, crawled] >> EmptyOperator(task_id="done", trigger_rule="none_failed")


ranked_crawl()
