"""
### Web crawl

Crawls sites or blogrolls politely, saves the pages as WARC, and ranks who links to whom. The *Links* page
shows the graph and the crawl's errors. To begin, trigger a run with a name and an address.

- **Scheduled runs** crawl the `web_crawls` of `crowdtrace.yaml` anew each week, so that ranks can be
  compared. One that was cut off, or ran out of time, is continued instead.
- **A manual run** with the name of an earlier crawl fetches its pages anew. It goes on instead if that crawl
  was cut off, or if you raise the limit that stopped it. Tick *Again* to begin anew in any case.
- **The log of `collect`** has a line for each address that failed or was skipped.
- **A red `audit`** means that far fewer pages were fetched than last time, or that most were lost to
  errors. The earlier graph stays, and the run's *Quality report* tab lets you release the new one.
- **A red `publish`** after a green `audit` says why no page could be fetched, or why the graph was not
  ranked.
"""

from airflow.sdk import CronDataIntervalTimetable, dag

from crowdtrace.features.links import WebCrawlOptions
from crowdtrace.orchestration.alert_tasks import alert_failure
from crowdtrace.orchestration.batch_tasks import conclude, plan, through_the_gate
from crowdtrace.orchestration.forms import form
from crowdtrace.orchestration.tasks import DAG_DEFAULTS

SUNDAYS = CronDataIntervalTimetable("0 1 * * 0", timezone="UTC")


@dag(schedule=SUNDAYS, params=form(WebCrawlOptions), doc_md=__doc__, **DAG_DEFAULTS)
def web_crawl() -> None:
    planned = plan.override(task_id="plan_crawls")("webcrawl")
    crawled = through_the_gate("crawl", planned, publishes=["links", "node_scores"], collecting=2)
    # It fails for a crawl that could not be planned, while the others go on.
    checked = conclude.override(task_id="check_settings")("plan_crawls")
    planned >> checked
    [crawled, checked] >> alert_failure.override(trigger_rule="one_failed")()


web_crawl()
