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

from airflow.sdk import dag

from crowdtrace.features.people import ArchiveOptions
from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import conclude, plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, daily_at

# The first web archives are of 1996.
SINCE_THE_WEB = {**DAG_DEFAULTS, "start_date": DAG_DEFAULTS["start_date"].replace(year=1990)}


@dag(schedule=daily_at(hour=4), params=form(ArchiveOptions), doc_md=__doc__, **SINCE_THE_WEB)
def archive_co_mentions() -> None:
    shards = plan.override(task_id="plan_shards")("extract")
    # One shard fills every core.
    extracted = through_the_gate("extract", shards, ["captures", "co_mentions"], collecting=2, checking=1)
    # The summary is given whatever became of a shard.
    summary = conclude.override(task_id="summarise", trigger_rule="all_done")("plan_shards")
    extracted >> summary
    [shards, extracted, summary] >> alert_failure.override(trigger_rule="one_failed")()


archive_co_mentions()
