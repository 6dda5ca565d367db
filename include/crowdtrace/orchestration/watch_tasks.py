"""The deletion watch's own tasks. Like the others, each imports the library only when it runs."""

import logging
from datetime import timedelta
from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowFailException

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.orchestration.connections import connection_url
from crowdtrace.orchestration.post_tasks import this_run
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, fail_without_retry, hand_out

log = logging.getLogger(__name__)

# A scheduled round sends no request after this long, so that a slow server cannot hold up the next ones.
_ROUND_MINUTES = 15
# One round runs at a time, so a task that hangs holds up the watch for this long with each try.
WATCH_TIMEOUT = timedelta(minutes=_ROUND_MINUTES + 5)

WATCH_DAG: dict[str, Any] = {
    **DAG_DEFAULTS,
    "allowed_run_types": ["scheduled", "manual"],
    "max_active_runs": 1,
    # For a task that hangs where its own timeout cannot interrupt it.
    "dagrun_timeout": timedelta(hours=2),
    "default_args": {
        **DAG_DEFAULTS["default_args"],
        "retry_delay": timedelta(seconds=5),
        "execution_timeout": WATCH_TIMEOUT,
        # Ahead of any harvest or crawl that waits for a worker.
        "priority_weight": 1000,
    },
}


@task
def plan_watch() -> list[str]:
    from crowdtrace.features.deletions import plan

    with fail_without_retry():
        run = this_run("watch")
        options = (
            run.options
            if run.options.poll_all
            else run.options.model_copy(update={"minutes": _ROUND_MINUTES})
        )
        run = run.model_copy(update={"started_at": utc_now(), "options": options})
        return hand_out(batch.id for batch in plan.plan_watch(Home.find(), run))


@task(trigger_rule="all_done")
def plan_verdicts() -> list[str]:
    from crowdtrace.features.deletions import verdicts

    with fail_without_retry():
        return hand_out(batch.id for batch in verdicts.plan_verdicts(Home.find(), this_run("watch").id))


@task(trigger_rule="all_done", retries=0)
def send_alerts() -> None:
    with fail_without_retry():
        home = Home.find()
        if not home.settings.alerts:
            log.info("No alert is set. docs/alerts.md says how to add one to %s.", home.settings_file)
            return
        from crowdtrace.alerts import send

        outcome = send.send_alerts(home, connection_url)
    log.info("Alerts sent: %d.", outcome.sent)
    if outcome.problems:
        raise AirflowFailException(" ".join(outcome.problems))


# A rebuild cannot resume. Cut off at WATCH_TIMEOUT, that of a large store would begin anew in every round.
@task(trigger_rule="all_done", execution_timeout=timedelta(minutes=90))
def update_search() -> None:
    from crowdtrace.search.index import update_index

    with fail_without_retry():
        update_index(Home.find())
