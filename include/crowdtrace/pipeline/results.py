"""What an audit found."""

import json
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator

from crowdtrace.core.settings import Severity

Bound = Literal["at most", "at least"]
Unit = Literal["rows", "share", "hours"]


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


class CheckResult(BaseModel):
    check_name: str
    severity: Severity
    passed: bool
    observed: float
    bound: Bound
    threshold: float
    unit: Unit
    description: str
    # For a check on rows, each expectation's result. The store keeps them as JSON.
    expectations: Annotated[list[dict[str, Any]] | None, BeforeValidator(_from_json)] = None


class Audit(BaseModel):
    audited_at: AwareDatetime
    results: list[CheckResult]

    @property
    def blockers(self) -> list[CheckResult]:
        return [result for result in self.results if not result.passed and result.severity == "blocking"]
