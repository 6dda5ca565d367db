"""What all DAGs' tasks have in common. They pass batch ids, never data.

Airflow parses this file often, so each task imports the library only when it runs.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable
from airflow.sdk.exceptions import AirflowFailException
from pydantic import ValidationError

from crowdtrace.core.deployment import STAGING
from crowdtrace.core.errors import CrowdtraceError, StoreError, describe_invalid, naming_a_full_disk
from crowdtrace.core.files import OWNER_ONLY_UMASK
from crowdtrace.core.home import usual_path
from crowdtrace.core.terminal import escape_log_records, printable_lines

log = logging.getLogger(__name__)

# With workers, every task that names no queue runs where the store is.
STORE_QUEUE = {"queue": "crowdtrace-store"} if os.environ.get(STAGING) else {}


def prepare_process(_context: object) -> None:
    """Each task has a process of its own, so this changes nothing for other DAGs."""
    os.umask(OWNER_ONLY_UMASK)
    escape_log_records()


DAG_DEFAULTS: dict[str, Any] = {
    # Early enough for any backfill.
    "start_date": datetime(2004, 1, 1, tzinfo=UTC),
    "catchup": False,
    "tags": ["crowdtrace"],
    "default_args": {
        "owner": "crowdtrace",
        "on_execute_callback": prepare_process,
        "retries": 2,
        "retry_delay": timedelta(seconds=15),
        "execution_timeout": timedelta(hours=6),
        **STORE_QUEUE,
    },
}


NO_BACKFILLS: list[Any] = ["scheduled", "manual"]


def daily_at(hour: int) -> CronDataIntervalTimetable:
    return CronDataIntervalTimetable(f"0 {hour} * * *", timezone="UTC")


def log_lines(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", line)


def with_defaults(**default_args: Any) -> dict[str, Any]:
    """`DAG_DEFAULTS`, with these defaults for the DAG's tasks."""
    return {**DAG_DEFAULTS, "default_args": {**DAG_DEFAULTS["default_args"], **default_args}}


@contextmanager
def fail_without_retry() -> Iterator[None]:
    """Fail at once, with the message, where a retry could only meet the same fault."""
    try:
        with naming_a_full_disk(usual_path()):
            yield
    except StoreError:
        raise
    except (CrowdtraceError, ValidationError) as error:
        message = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
        log.error("%s", message)
        raise AirflowFailException(printable_lines(message)) from None
