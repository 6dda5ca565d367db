"""What a check is."""

from collections.abc import Callable
from dataclasses import dataclass

from crowdtrace.core.settings import Severity
from crowdtrace.pipeline.batch import Batch, Bound, Unit


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    measure: str | Callable[[Batch], str]
    bound: Bound = "at most"
    threshold: float = 0
    unit: Unit = "rows"
    severity: Severity = "blocking"
    # The store's own guarantees rest on it, so neither a setting nor a release can waive it.
    essential: bool = False
    # Only a warning on backfills and imports.
    compares_runs: bool = False
    # SQL for a higher default threshold in small batches. A user's own threshold is always exact.
    leeway: str | None = None
    # The plan files that it reads. It does not apply to a batch that was staged without them.
    needs: tuple[str, ...] = ()

    def sql(self, batch: Batch) -> str:
        return self.measure if isinstance(self.measure, str) else self.measure(batch)
