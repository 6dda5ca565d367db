"""The tasks of `web_crawl`. Like the others, each imports the library only when it runs."""

import logging
from typing import Any

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.orchestration.batch_tasks import through_the_gate, working_on
from crowdtrace.orchestration.tasks import fail_without_retry, hand_out, this_run_id

log = logging.getLogger(__name__)


@task
def plan_crawls() -> list[str]:
    from crowdtrace.features.links.crawl.plan import Request, names_to_crawl, plan_crawl, recover_crawls

    context = get_current_context()
    dag_run = context["dag_run"]
    if dag_run.run_type == "backfill":
        raise AirflowSkipException("The past cannot be crawled. For that, see archive_co_mentions.")
    batch_ids, problems = [], []
    with fail_without_retry():
        home, request = Home.find(), Request.of(dict(context["params"]), dag_run.run_type == "scheduled")
        cut_off = recover_crawls(home, this_run_id())
        if not (names := names_to_crawl(home, request)):
            log.info("Nothing to crawl. Give addresses in the form, or add `web_crawls` to crowdtrace.yaml.")
        for name in names:
            try:
                batch_ids.append(plan_crawl(home, name, request, this_run_id(), cut_off).id)
            except InputError as error:
                if len(names) == 1:
                    raise
                problems.append(f"{name}: {error}")
        hand_out(batch_ids)
    context["ti"].xcom_push("problems", problems)
    return batch_ids


@task
def check_settings(_: object) -> None:
    """Fails for a crawl that could not be planned, while the others go on."""
    if problems := get_current_context()["ti"].xcom_pull("plan_crawls", key="problems"):
        raise AirflowFailException(" ".join(problems))


@task(map_index_template="{{ source }}")
def rank(batch_id: str) -> None:
    from crowdtrace.features.links.ranking import rank

    with working_on(batch_id) as batch:
        log.info("%s", rank.rank(batch.home, batch.manifest.source, this_run_id()))


def each_crawl(batch_ids: Any) -> Any:
    return through_the_gate("crawl", batch_ids, collecting=2, afterwards=[rank])
