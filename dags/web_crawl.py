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
- **A red `publish`** after a green `audit` says why no page could be fetched.
"""

from airflow.sdk import CronDataIntervalTimetable, dag

from crowdtrace.orchestration.tasks import DAG_DEFAULTS
from crowdtrace.orchestration.webcrawl_form import WEBCRAWL_FORM
from crowdtrace.orchestration.webcrawl_tasks import check_settings, each_crawl, plan_crawls

SUNDAYS = CronDataIntervalTimetable("0 1 * * 0", timezone="UTC")


@dag(schedule=SUNDAYS, params=WEBCRAWL_FORM, doc_md=__doc__, **DAG_DEFAULTS)
def web_crawl() -> None:
    batch_ids = plan_crawls()
    each_crawl(batch_ids)
    check_settings(batch_ids)


web_crawl()
