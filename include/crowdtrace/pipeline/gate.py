"""Auditing a sealed batch with Great Expectations. This needs neither the store nor the network."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from crowdtrace.core.settings import CheckSetting
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.check import COLUMNS, EVERY_TABLE, Check, Expect
from crowdtrace.pipeline.checks import check_thresholds
from crowdtrace.pipeline.expectations import (
    MOST_EXAMPLES,
    SLICE_ROWS,
    Finding,
    RowPlace,
    count_failing_rows,
    judge,
    slices,
    validate,
)
from crowdtrace.pipeline.results import Audit, CheckResult
from crowdtrace.pipeline.user_suites import run_suites
from crowdtrace.store.schema import staged_columns
from crowdtrace.store.sql import Connection, identifier, literal, scalar
from crowdtrace.store.tables import Table, merged_tables


def run_checks(batch: Batch, checks: Sequence[Check]) -> Audit:
    """Also stages the first rows that failed each check, as `failed_rows`."""
    check_thresholds(batch.home)
    checks = [check for check in checks if all(batch.plan_file(name).exists() for name in check.needs)]
    with batch.connect(only=_tables_in_sql(checks)) as con:
        if _is_large(batch):
            # To keep their order, DuckDB would stream the rows on one core.
            con.execute("SET preserve_insertion_order = false")
        con.execute("SET VARIABLE collect_failed = ?", [bool(batch.seal and batch.seal.failure)])
        checks = [check for check in checks if not (check.unless and scalar(con, f"SELECT {check.unless}"))]
        figures = [(check, scalar(con, check.measure)) for check in checks if isinstance(check.measure, str)]
        measured = [_result(con, batch, check, figure) for check, figure in figures if figure is not None]
        on_rows = [*_check_rows(con, batch, checks), *run_suites(con, batch)]
        _stage_failed_rows(
            con, batch, {result.check_name: rows for result, rows in on_rows if not result.passed}
        )
    return Audit(audited_at=utc_now(), results=[*(result for result, _ in on_rows), *judge(measured)])


def _is_large(batch: Batch) -> bool:
    return batch.seal is not None and sum(batch.seal.row_counts.values()) > SLICE_ROWS


def _tables_in_sql(checks: Sequence[Check]) -> set[str]:
    texts = [f"{check.leeway} {check.unless}" for check in checks]
    for check in checks:
        measure = check.measure
        texts += (
            [measure] if isinstance(measure, str) else [sql for e in measure for sql in e.derived.values()]
        )
    return set(re.findall(r"\w+", " ".join(texts)))


def _check_rows(
    con: Connection, batch: Batch, checks: Sequence[Check]
) -> Iterator[tuple[CheckResult, list[RowPlace]]]:
    findings = {c.name: [Finding(e) for e in c.measure] for c in checks if not isinstance(c.measure, str)}
    # Each query is read once, for all the expectations on its rows.
    readers: dict[str, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for name, found in findings.items():
        for finding in found:
            if rows := _rows_for(con, batch, finding.expected):
                readers[rows][name].append(finding)
    failing, seen = Counter[str](), Counter[str]()
    for rows, by_check in readers.items():
        together = [finding for found in by_check.values() for finding in found]
        for frame in slices(con, f"SELECT {_columns(together)}, _table, _row FROM {rows}"):
            before = {id(finding): finding.failing_rows for finding in together}
            validate(frame, together)
            for name, found in by_check.items():
                failed = [(f.expected, more) for f in found if (more := f.failing_rows - before[id(f)])]
                if len(failed) > 1:
                    failing[name] += count_failing_rows(frame, [expected for expected, _ in failed])
                elif failed:
                    failing[name] += failed[0][1]
                seen[name] += len(frame)
    for check in checks:
        if check.name in findings and (seen[check.name] or check.unit == "rows"):
            name, at_most = check.name, check.bound == "at most"
            counted = failing[name] if at_most else seen[name] - failing[name]
            result = _result(con, batch, check, counted / (seen[name] if check.unit == "share" else 1))
            result.passed = (operator.le if at_most else operator.ge)(result.observed, result.threshold)
            result.expectations = [finding.as_json() for finding in findings[name] if finding.figures]
            yield result, list(dict.fromkeys(row for finding in findings[name] for row in finding.examples))


def _columns(findings: Sequence[Finding]) -> str:
    selected = {}
    for expected in (finding.expected for finding in findings):
        for name in filter(None, map(expected.kwargs.get, ("column", "column_A", "column_B"))):
            selected[name] = expected.derived.get(name, identifier(name))
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in selected.items())


def _rows_for(con: Connection, batch: Batch, expected: Expect) -> str | None:
    """SQL for the rows to which the expectation applies, each with its `_table` and `_row`."""
    counts = batch.seal.row_counts if batch.seal else {}
    if expected.table not in (EVERY_TABLE, COLUMNS):
        if (name := expected.table) not in counts:
            return None
        return f"(SELECT *, '{name}' AS _table FROM {batch.rows(name, numbered=True)})"
    tables = [table for table in merged_tables().values() if batch.has_file(table.name)]
    if not tables:
        return None
    if expected.table == COLUMNS:
        parts = [_column_types(batch, table) for table in tables]
    elif expected.type.endswith("unique") and _is_large(batch):
        parts = [_ids(batch, table, only_colliding=True) for table in tables]
        return f"({' UNION ALL '.join(parts)} ORDER BY id)"
    else:
        parts = [_ids(batch, table) for table in tables]
    return f"({' UNION ALL '.join(parts)})"


def _ids(batch: Batch, table: Table, only_colliding: bool = False) -> str:
    """Rows with the same id must meet in one slice. In a large batch, only those whose hash recurs can."""
    parts = [
        f"coalesce(chr(1) || {name}, '')" if name in table.optional_key else f"nullif({name}::VARCHAR, '')"
        for name in table.key
    ]
    rows, key = batch.rows(table.name, numbered=True), ", ".join(table.key)
    recurring = f"WHERE hash({key}) IN (SELECT hash({key}) FROM {rows} GROUP BY 1 HAVING count(*) > 1)"
    joined = " || chr(31) || ".join([literal(table.name), *parts])
    return f"""SELECT {joined} AS id, observed_at, '{table.name}' AS _table, _row
        FROM {rows} {recurring if only_colliding else ""}"""


def _column_types(batch: Batch, table: Table) -> str:
    types = ", ".join(f"'{name}': {literal(kind)}" for name, kind in staged_columns(table.name).items())
    return f"""SELECT column_type AS staged_type, MAP {{{types}}}[column_name] AS store_type,
        '{table.name}' AS _table, -1 AS _row FROM (DESCRIBE FROM {batch.rows_file_sql(table.name)})"""


def _result(con: Connection, batch: Batch, check: Check, observed: float) -> CheckResult:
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


def _stage_failed_rows(con: Connection, batch: Batch, failed: Mapping[str, list[RowPlace]]) -> None:
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for check_name, rows in failed.items():
        for table, row in rows[:MOST_EXAMPLES]:
            places[check_name, table].append(row)
    queries = [
        f"""SELECT {literal(check_name)} AS check_name, '{table}' AS table_name, to_json(failed) AS record
        FROM (SELECT * EXCLUDE (_row) FROM {batch.rows(table, numbered=True)} WHERE _row IN {rows}) failed"""
        for (check_name, table), rows in places.items()
    ]
    if queries or batch.has_file("failed_rows"):
        batch.write_rows(con, "failed_rows", " UNION ALL ".join(queries) or "SELECT '' AS check_name LIMIT 0")
