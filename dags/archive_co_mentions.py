"""
### Archive co-mentions

Reads web archives (WARC, ARC, WET and WACZ) and stores each sentence that names two people close together.
The *People* page draws the graphs. To begin, trigger a run with only the path of a folder.

- **Scheduled runs** read what is new in the `collections` of `crowdtrace.yaml`.
- **Manual runs** read everything that they are given, whatever its capture dates, unless you give dates.
- **A backfill** takes the captures of each day. Each file is read once for all the days.
- **The log of `summarise`** says what each collection holds, and what dates its archives span.
- **A red `audit`** means that too many records are damaged, and nothing of that shard was published. The
  run's *Quality report* tab gives the file and offset of each, and lets you release the good ones.
- **A red `publish`** after a green `audit` names what could not be read. The rest is published.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import dag

from crowdtrace.orchestration.archive_tasks import each_shard, plan_shards, summarise
from crowdtrace.orchestration.forms import ARCHIVE_FORM
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at

# The first web archives are of 1996.
SINCE_THE_WEB = {**DAG_DEFAULTS, "start_date": DAG_DEFAULTS["start_date"].replace(year=1990)}


@dag(schedule=daily_at(hour=4), params=ARCHIVE_FORM, doc_md=__doc__, **SINCE_THE_WEB)
def archive_co_mentions() -> None:
    extracted = each_shard(plan_shards())
    summary = summarise()
    extracted >> summary
    # The summary is given whatever became of a shard, and this makes the run fail all the same.
    [extracted, summary] >> EmptyOperator(task_id="done", trigger_rule="none_failed")


archive_co_mentions()
