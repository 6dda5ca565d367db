"""What a stage is. The runner takes every stage's batches through the same steps:

plan ──► collect ──► audit ──► publish

Every run loads all stages, so a stage imports its heavy modules inside its methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel

from crowdtrace.core.errors import CrowdtraceError, InputError, StoreError
from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.core.time import Clock, Window, utc_now
from crowdtrace.pipeline.batch import Batch, Seal
from crowdtrace.pipeline.check import Check
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, scalar
from crowdtrace.store.tables import Column

Options = TypeVar("Options", bound=BaseModel, covariant=True)
Job = TypeVar("Job")


@dataclass(frozen=True)
class Run(Generic[Options]):
    """One command, or one run of a DAG."""

    id: str
    options: Options
    started_at: datetime = field(default_factory=utc_now)
    trigger: Literal["command", "manual", "scheduled", "backfill"] = "command"
    # The UTC day that a backfill's run is for.
    day: Window | None = None
    # A command that goes on with the run of a killed one.
    resumed: bool = False


@dataclass
class Plan(Generic[Options]):
    """What a run is to do in one stage. A retried plan begins with the batches of its earlier tries."""

    stage: str
    home: Home
    run: Run[Options]
    batches: list[Batch] = field(default_factory=list)
    # These fail the run at its end, and stop no batch.
    problems: list[str] = field(default_factory=list)
    # What `Stage.conclude` needs to know. It must fit in JSON.
    notes: dict[str, Any] = field(default_factory=dict)
    # The ids of the batches that were unfinished before recovery.
    interrupted: frozenset[str] = frozenset()

    def has(self, source: str) -> bool:
        """Whether an earlier try of this run has planned the source."""
        if any(batch.manifest.source.casefold() == source.casefold() for batch in self.batches):
            return True
        # A resumed command does not repeat its finished sources; a DAG run that a user clears does.
        if not self.run.resumed:
            return False
        with reading(self.home) as con:
            query = "SELECT 1 FROM batches WHERE (run_id, stage, source) = (?, ?, ?)"
            return bool(scalar(con, query, [self.run.id, self.stage, source]))

    @contextmanager
    def new_batch(self, source: str, job: BaseModel | None = None, **manifest: Any) -> Iterator[Batch]:
        """The block copies out of the store whatever `collect` and the checks will need."""
        described = {"source": source, "run_id": self.run.id, **manifest}
        described["job"] = job.model_dump(mode="json") if job else {}
        with Batch.planning(self.home, self.stage, **described) as batch:
            yield batch
        self.batches.append(batch)


@dataclass(frozen=True)
class Pace:
    """How `collect` may use time."""

    clock: Clock = field(default_factory=Clock)
    # A command collects its batches in turn, so each gets only this share of the time to the deadline.
    time_share: float = 1


class Stage(ABC, Generic[Options, Job]):
    name: ClassVar[str]
    # What pages call it, if not its name.
    title: ClassVar[str | None] = None
    # What a user may ask of a run. Flags and trigger forms are made from it.
    options: type[Options]
    # The DAG whose trigger form those options are.
    dag_id: ClassVar[str | None] = None
    checks: ClassVar[tuple[Check, ...]]
    # Whose abandoned batches are published before this stage is planned.
    recovers: ClassVar[Literal["own", "all", "none"]] = "own"
    # Whether rejecting a batch rules against its content, so that no run puts the same forward again.
    rejection_is_final: ClassVar[bool] = False
    # Which part of its source's daily budget the stage spends, if any. A lost ledger is recounted by this.
    budget: ClassVar[Literal["general", "reserved"] | None] = None
    # The columns of each plan file, by the file's name, for erasing. Numbers and times need not be listed.
    plan_files: ClassVar[Mapping[str, Sequence[Column]]] = {}
    # An erasure seals an unfinished batch that names the person, if a later run does what the batch has left
    # undone. This says what becomes of its rows so far. With None, only a batch with a journal is sealed.
    when_cut_short: ClassVar[Literal["keep rows", "drop rows"] | None] = None
    # Whether a batch's `source` may be a person's name and not one from the settings, so erasing cleans it.
    source_may_name_person: ClassVar[bool] = False
    # SQL that is true of a row of `batches` if erasing has left nothing in that held batch to decide on.
    emptied_by_erasure: ClassVar[str] = "false"

    @abstractmethod
    def job(self, batch: Batch) -> Job:
        """What `plan` told `collect`, read from the batch's manifest."""

    @abstractmethod
    def plan(self, plan: Plan[Any]) -> None:
        """Add a batch for each piece of work that the plan lacks. Only this step may read the store."""

    def collect(self, batch: Batch, job: Job, pace: Pace) -> None:
        """Write the batch's rows, and seal it. A stage that seals its batches in `plan` needs none."""
        raise CrowdtraceError(f"Batch {batch.id} was cut off while it was planned. Run it again.")

    def before_publishing(self, batch: Batch) -> None:
        """Fetch what the batch's rows point to."""

    def refusal(self, con: Connection, batch: Batch) -> str | None:
        """Inside the transaction: why the store can no longer take the batch, which is then rejected."""
        return None

    def before_merge(self, con: Connection, batch: Batch, seal: Seal) -> None:
        """Inside the transaction, while the store is still as it was."""

    def after_merge(self, con: Connection, batch: Batch, seal: Seal) -> None:
        """Inside the transaction, once the batch's rows are in their tables."""

    def follow_up(self, batch: Batch) -> Iterable[str]:
        """After the commit, however the batch got there. A retry repeats it, so it must be idempotent."""
        return ()

    def clean_up(self, batch: Batch) -> None:
        """Once the batch is published, released or rejected."""

    def set_clock_back(self, con: Connection) -> None:
        """Undo what a fast clock did, beyond the times in columns. See `clock_errors._set_back`."""

    def describe(self, batch: Batch, seal: Seal, state: str) -> str:
        return f"{batch.label}: {seal.note} Batch {batch.id} is {state}."

    def failure(self, batch: Batch, seal: Seal) -> str | None:
        """Why the run fails although the batch is published."""
        return seal.failure and f"Nothing could be collected for {batch.label}. {seal.failure.rstrip('.')}."

    def problems(self, batch: Batch) -> str | None:
        """SQL for the `name` and the `problem` of each account or file that the batch could not read."""
        return None

    def conclude(self, home: Home, notes: dict[str, Any], problems: list[str]) -> Iterable[str]:
        """End a run, whatever became of its batches. This may add to the `problems`."""
        return ()


AnyStage = Stage[Any, Any]


def all_stages() -> dict[str, AnyStage]:
    return {stage.name: stage for stage in offered("STAGES")}


def stage_named(name: str) -> AnyStage:
    if name not in all_stages():
        raise InputError(f"This Crowdtrace has no stage {name!r}. A newer release may have planned it.")
    return all_stages()[name]


@contextmanager
def noting_failure(problems: list[str], prefix: str = "") -> Iterator[None]:
    """One batch's or source's failure stops no other, unless the store itself is out of reach."""
    try:
        yield
    except StoreError:
        raise
    except CrowdtraceError as error:
        problems.append(f"{prefix}{error}")
