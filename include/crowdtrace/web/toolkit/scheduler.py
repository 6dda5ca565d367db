"""What pages ask of Airflow. Whoever mounts the app puts a Scheduler in `request.state.scheduler`."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any, Literal, Protocol

from fastapi import Depends, Request

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.text import counted


class SchedulerError(CrowdtraceError):
    """Airflow has refused something, or did not answer."""


@dataclass(frozen=True)
class Progress:
    """How far a DAG's run, or a backfill, has come."""

    dag_id: str
    # None for a backfill, which has a run for each day.
    run_id: str | None
    state: Literal["queued", "running", "success", "failed"]
    conf: dict[str, Any]
    asked_at: datetime
    # Airflow's own page about it, below Airflow's address.
    path: str
    # Of its tasks, or of a backfill's days.
    done: int
    total: int
    # What is running now, or why it failed.
    remark: str = ""

    @property
    def is_over(self) -> bool:
        return self.state in ("success", "failed")


def describe_backfill(first: date, last: date, waiting: int, succeeded: int, failed: int) -> str:
    """Airflow silently passes over a day whose own run is under way, or is not yet due."""
    said = [f"{first} to {last}.", *[f"{counted(failed, 'day')} failed."] * bool(failed)]
    # A long backfill's runs take minutes to make, so until it is over a day may only be late.
    if not waiting and (lacking := (last - first).days + 1 - succeeded - failed) > 0:
        said.append(f"Airflow made no run for {counted(lacking, 'day')}, as when a day has one under way.")
    return " ".join(said)


class Scheduler(Protocol):
    """It acts as the visitor, so Airflow's roles decide and its audit log names them."""

    def start(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> None:
        """Also resumes the DAG. Asking again for a run that exists changes nothing."""

    def backfill(self, dag_id: str, first: date, last: date, conf: dict[str, Any]) -> None:
        """Also resumes the DAG."""

    def runs(self, run_id_start: str) -> list[Progress]:
        """The latest few, of any DAG."""

    def last_backfill(self, dag_id: str) -> Progress | None: ...

    def is_paused(self, dag_id: str) -> bool: ...

    def resume(self, dag_id: str) -> None: ...

    def may_edit_connection(self, connection_id: str) -> bool: ...

    def keep_token(self, connection_id: str, token: str, description: str) -> None:
        """In a new Connection."""

    def read_token(self, connection_id: str) -> str | None:
        """For sending it to its server, never for a page."""

    def delete_connection(self, connection_id: str) -> None: ...


def _if_any(request: Request) -> Scheduler | None:
    return getattr(request.state, "scheduler", None)


def _required(request: Request) -> Scheduler:
    if scheduler := _if_any(request):
        return scheduler
    raise SchedulerError("This needs Airflow, and these pages are served without it.")


CurrentScheduler = Annotated[Scheduler, Depends(_required)]
SchedulerIfAny = Annotated[Scheduler | None, Depends(_if_any)]
