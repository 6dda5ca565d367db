"""Auditing a sealed batch with Great Expectations. This needs neither the store nor the network."""

import logging
import re

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import CheckSetting
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Audit, Batch, CheckResult, Unit
from crowdtrace.pipeline.check import Check
from crowdtrace.pipeline.checks import CHECKS, SUITES
from crowdtrace.store.sql import Connection, scalar


def check_thresholds(home: Home) -> None:
    """Refuse a `quality` setting that would silently do nothing."""
    for name, setting in home.settings.quality.items():
        place = f"{home.settings_file}: quality.{name}"
        if name not in CHECKS:
            adjustable = ", ".join(check.name for check in CHECKS.values() if not check.essential)
            raise InputError(f"{place}: there is no such check. The checks are: {adjustable}.")
        if CHECKS[name].essential:
            raise InputError(f"{place}: the store depends on this check, so it cannot be changed.")
        if CHECKS[name].unit == "share" and not 0 <= (setting.threshold or 0) <= 1:
            raise InputError(f"{place}: give a share from 0 to 1, or a percentage such as 5%.")


def run_checks(batch: Batch) -> Audit:
    check_thresholds(batch.home)
    checks = SUITES[batch.manifest.stage]
    named = {word for check in checks for word in re.findall(r"\w+", f"{check.sql(batch)} {check.leeway}")}
    with batch.connect(only=named) as con:
        con.execute("SET VARIABLE collect_failed = ?", [bool(batch.seal and batch.seal.failure)])
        measured = [_measure(con, batch, check) for check in checks]
    judged = judge([result for result in measured if result])
    return Audit(audited_at=utc_now(), results=judged)


def fixed_threshold(home: Home, check: Check) -> float:
    """The threshold of a check that has no leeway."""
    own = home.settings.quality.get(check.name, CheckSetting()).threshold
    return check.threshold if own is None else own


def format_measure(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{round(value * 100, 2):g}%"
    return f"{value:,.0f}" if unit == "rows" else f"{round(value, 1):g} h"


def describe(result: CheckResult) -> str:
    observed, threshold = (
        format_measure(value, result.unit) for value in (result.observed, result.threshold)
    )
    return f"{result.description}: {observed}, expected {result.bound} {threshold} ({result.check_name})"


def _measure(con: Connection, batch: Batch, check: Check) -> CheckResult | None:
    if not all(batch.plan_file(name).exists() for name in check.needs):
        return None
    observed = scalar(con, check.sql(batch))
    if observed is None:
        return None
    own = batch.home.settings.quality.get(check.name, CheckSetting())
    threshold = own.threshold
    if threshold is None:
        threshold = max(check.threshold, scalar(con, check.leeway)) if check.leeway else check.threshold
    softened = check.compares_runs and batch.manifest.historical
    return CheckResult(
        check_name=check.name,
        description=check.description,
        severity="warning" if softened else own.severity or check.severity,
        observed=observed,
        bound=check.bound,
        threshold=threshold,
        unit=check.unit,
        passed=False,
    )


def judge(results: list[CheckResult]) -> list[CheckResult]:
    """Have Great Expectations say which of these measurements have `passed`."""
    # It would put 200 lines of its own above ours in a task's log.
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    # Importing Great Expectations takes seconds, which only an audit should pay.
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types import base

    # A file context breaks under concurrent tasks, and its reports show collected text unescaped.
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    suite = gx.ExpectationSuite(name="batch")
    for result in results:
        suite.add_expectation(
            gx.expectations.ExpectColumnMaxToBeBetween(
                column=result.check_name,
                min_value=result.threshold if result.bound == "at least" else None,
                max_value=result.threshold if result.bound == "at most" else None,
            )
        )
    measurements = pd.DataFrame({result.check_name: [result.observed] for result in results})
    asset = context.data_sources.add_pandas("staging").add_dataframe_asset("measurements")
    frame = asset.add_batch_definition_whole_dataframe("batch").get_batch({"dataframe": measurements})
    passed = {}
    for outcome in frame.validate(suite).results:
        # An expectation that crashes reports a failure, but no value.
        if outcome.expectation_config is None or "observed_value" not in outcome.result:
            raise CrowdtraceError(f"Great Expectations could not run a check: {outcome.exception_info}")
        passed[outcome.expectation_config.kwargs["column"]] = bool(outcome.success)
    return [result.model_copy(update={"passed": passed[result.check_name]}) for result in results]
