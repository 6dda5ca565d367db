"""What a study is, and how it records what it finds.

A study has a batch of its own each night, so its failure costs no other. A table of its own needs the columns
`night`, `study`, `observed_at` and `batch_id`, and a key in `tables.py` that begins with the first two.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Protocol, Self

import polars as pl

from crowdtrace.core.time import END
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection, literal

# The subject of what concerns a study as a whole.
ALL = "all"


@dataclass(frozen=True)
class Night:
    day: date
    # Asked for by date, as in a backfill. Any other night takes all that the store holds.
    dated: bool

    @property
    def end(self) -> datetime:
        return datetime.combine(self.day + timedelta(days=1), time(), UTC)

    @property
    def until(self) -> datetime:
        """Only what was created before this counts."""
        return self.end if self.dated else END

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls(date.fromisoformat(batch.manifest.parameters["night"]), batch.manifest.parameters["dated"])


class Findings:
    """A study's rows. The night, the study and the time are added to each when they are staged."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.night = Night.of(batch)
        self._rows: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
        self._frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._gaps: set[tuple[str, str]] = set()

    def metric(
        self,
        subject: str,
        metric: str,
        value: float,
        *,
        basis: str,
        simulated: bool,
        interval: tuple[float, float] | None = None,
    ) -> None:
        low, high = (float(interval[0]), float(interval[1])) if interval else (None, None)
        figure = {"subject": subject, "metric": metric, "value": float(value), "low": low, "high": high}
        self.add("evaluation_metrics", [{**figure, "basis": basis, "simulated": simulated}])

    def share(
        self, subject: str, metric: str, hits: int, trials: int, *, basis: str, simulated: bool
    ) -> None:
        """Record a share with Wilson's interval, which holds at 0 and 100%. No trials give no share."""
        from scipy.stats import binomtest

        if trials:
            interval = binomtest(hits, trials).proportion_ci(method="wilson")
            self.metric(subject, metric, hits / trials, basis=basis, simulated=simulated, interval=interval)

    def missing(self, what: str, subject: str = ALL) -> None:
        """Say in whole sentences what could not be measured, why, and what would let it."""
        if (subject, what) not in self._gaps:
            self._gaps.add((subject, what))
            self.add("evaluation_gaps", [{"subject": subject, "missing": what}])

    def add(self, table: str, rows: Iterable[Mapping[str, Any]] | pl.DataFrame) -> None:
        if isinstance(rows, pl.DataFrame):
            self._frames[table].append(rows)
        else:
            self._rows[table] += rows

    def rows(self, table: str) -> list[Mapping[str, Any]]:
        return self._rows[table]

    def stage(self, con: Connection, note: str) -> None:
        self.add(
            "evaluations", [{"posts_before": self.night.end if self.night.dated else None, "note": note}]
        )
        manifest = self.batch.manifest
        stamp = (
            f"DATE '{self.night.day}' AS night, {literal(manifest.source)} AS study, "
            f"TIMESTAMPTZ '{manifest.created_at}' AS observed_at"
        )
        for table in {*self._rows, *self._frames}:
            frames = [*self._frames[table], pl.DataFrame(self._rows[table], infer_schema_length=None)]
            if filled := [frame for frame in frames if frame.height]:
                con.register("found", pl.concat(filled, how="diagonal_relaxed", rechunk=True))
                self.batch.write_rows(con, table, f"SELECT {stamp}, * FROM found")


class Study(Protocol):
    def plan(self, con: Connection, batch: Batch, night: Night) -> None:
        """Copy what the study needs out of the store, which `con` reads, with `batch.write_plan`."""

    def collect(self, con: Connection, findings: Findings) -> str:
        """Compute from the batch alone, where `con` has a view `planned_NAME` of each plan file.

        Return what was found in plain sentences, with a line for each paragraph. Too little data is no error:
        call `findings.missing`.
        """
