"""The form and the tasks of `store_maintenance`. Each task imports the library only when it runs."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import conf, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from crowdtrace.core.home import Home
from crowdtrace.core.setting_types import Strict
from crowdtrace.orchestration.forms import tick_box
from crowdtrace.orchestration.tasks import DAG_DEFAULTS, fail_without_retry

log = logging.getLogger(__name__)

MAINTENANCE_DAG: dict[str, Any] = {
    **DAG_DEFAULTS,
    "allowed_run_types": ["scheduled", "manual"],
    "max_active_runs": 1,
    # A task that hangs where its own timeout cannot interrupt it must not cost the next night.
    "dagrun_timeout": timedelta(hours=23),
}
MAINTENANCE_FORM = {
    "dry_run": tick_box(
        "Dry run", "Only count what the retention periods would remove. The log of `expire` has the counts."
    ),
}


class _Options(Strict):
    dry_run: bool = False


@task
def clear() -> None:
    from crowdtrace.maintenance.clearing import clear_batches, clear_logs
    from crowdtrace.orchestration.launcher import DAG_IDS

    with _unless_dry_run() as home:
        _say([clear_logs(home, Path(conf.get("logging", "base_log_folder") or "").expanduser(), DAG_IDS)])
        _say([clear_batches(home)])


@task(trigger_rule="all_done")
def back_up() -> None:
    from crowdtrace.maintenance import backups

    with _unless_dry_run() as home:
        _say(backups.back_up(home))


# Nothing is removed on a night without its backup.
@task(trigger_rule="none_failed")
def expire() -> None:
    from crowdtrace.privacy.retention import apply_retention

    with fail_without_retry():
        _say(apply_retention(Home.find(), _is_dry_run()))


@task(trigger_rule="all_done")
def snapshot() -> None:
    from crowdtrace.maintenance.steps import renew_snapshot

    with _unless_dry_run() as home:
        _say(renew_snapshot(home))


@task
def check_freshness() -> None:
    from crowdtrace.maintenance.steps import report_freshness
    from crowdtrace.pipeline.repair import repair

    with _unless_dry_run() as home:
        repair(home)
        _say(report_freshness(home))


@contextmanager
def _unless_dry_run() -> Iterator[Home]:
    with fail_without_retry():
        if _is_dry_run():
            raise AirflowSkipException("This is a dry run.")
        yield Home.find()


def _is_dry_run() -> bool:
    return _Options(**get_current_context()["params"]).dry_run


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", line)
