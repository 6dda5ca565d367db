"""The Quality page: every batch, its report, and the decision on one that is held.

Each of a feature's REPORT_PANELS takes the request, the home and a batch's row. For a batch of that feature
it may return a Panel, whose template extends report.html.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import AfterValidator, BaseModel, Field, PositiveInt

from crowdtrace.core.errors import BatchHeldError, CrowdtraceError, InputError
from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.posts import PlatformStage
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.check import validation_json
from crowdtrace.pipeline.checks import EMPTY_BATCHES
from crowdtrace.pipeline.results import CheckResult
from crowdtrace.pipeline.stage import all_stages, stage_named
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, first_column, records, scalar
from crowdtrace.web.pages.report_queries import Report, read_report
from crowdtrace.web.toolkit.charts import (
    COUNT_AXIS,
    DAY_BAR_WIDTH_MS,
    TIME_AXIS,
    Chart,
    chart,
    day_axis,
    label,
    trace,
)
from crowdtrace.web.toolkit.context import CurrentHome, CurrentVisitor, Parameters
from crowdtrace.web.toolkit.downloads import AskedDownload, asked_table
from crowdtrace.web.toolkit.hiding import hide_records
from crowdtrace.web.toolkit.navigation import Routine
from crowdtrace.web.toolkit.paging import Paged, Row, matching, read_page
from crowdtrace.web.toolkit.posted import posted_as
from crowdtrace.web.toolkit.render import Panel, link, render

_CONDITIONS = {
    "source": "lower(source) = lower($source)",
    "batch": "batch_id = $batch",
    "stage": "stage = $stage",
    "state": "state = $state",
    # A repeated backfill adds #N to the id of its run.
    "run": "run_id = $run OR starts_with(run_id, $run || '#')",
}
_TREND_BATCHES = 300


class BatchFilters(Parameters):
    source: str | None = None
    stage: Annotated[str, AfterValidator(lambda name: stage_named(name).name)] | None = None
    state: Literal["held", "staged", "published", "released", "rejected"] | None = None
    run: str | None = None
    batch: str | None = None
    check: str | None = None
    page: PositiveInt = 1


@dataclass(frozen=True)
class BatchList:
    batches: Paged
    # How many published batches of each routine the list and the charts leave out.
    routine: list[tuple[Routine, int]]
    states: dict[str, int]
    sources: list[str]
    per_day: list[Row]
    # The names of the checks that the chosen batches took, the most failed first.
    checks: list[str]
    check: str | None
    trend: list[Row]


def read_batches(con: Connection, staged: list[Batch], filters: BatchFilters, first_day: date) -> BatchList:
    _gather(con, staged)
    condition, parameters = matching(_CONDITIONS, dict(filters))
    con.execute(f"CREATE TEMP TABLE chosen AS FROM every_batch WHERE {condition}", parameters)
    routines = () if filters.stage or filters.run else offered("ROUTINES")
    left_out = [(routine, _leave_out(con, routine)) for routine in routines]
    order = "state = 'held' DESC, state = 'staged' DESC, created_at DESC, batch_id"
    batches = read_page(con, "FROM chosen", order, {}, filters.page, 20)
    results = records(
        con,
        "FROM quality_results WHERE list_contains(?::VARCHAR[], batch_id) ORDER BY severity, check_name",
        [[row["batch_id"] for row in batches.rows]],
    )
    for row in batches.rows:
        row["checks"] = [result for result in results if result["batch_id"] == row["batch_id"]]
    checks = first_column(
        con,
        """SELECT check_name FROM quality_results SEMI JOIN chosen USING (batch_id) GROUP BY 1
        ORDER BY count(*) FILTER (NOT passed AND severity = 'blocking') DESC,
            count(*) FILTER (NOT passed) DESC, check_name != 'set_aside_share', 1""",
    )
    check = filters.check if filters.check in checks else next(iter(checks), None)
    return BatchList(
        batches=batches,
        routine=left_out,
        states=dict(con.execute("SELECT state, count(*) FROM every_batch GROUP BY 1").fetchall()),
        sources=first_column(con, "SELECT DISTINCT source FROM every_batch ORDER BY 1"),
        per_day=records(
            con,
            """SELECT created_at::DATE AS day,
                if(state = 'published' AND collected_nothing, 'empty', state) AS state, count(*) AS batches
            FROM chosen
            WHERE created_at::DATE >= ? GROUP BY 1, 2 ORDER BY 1""",
            [first_day],
        ),
        checks=checks,
        check=check,
        trend=records(
            con,
            f"""SELECT quality_results.*, source, simulated, created_at
            FROM quality_results JOIN chosen USING (batch_id)
            WHERE check_name = ? ORDER BY created_at DESC LIMIT {_TREND_BATCHES}""",
            [check],
        )[::-1],
    )


def list_reports(filters: BatchFilters, table: str) -> ExportQuery:
    condition, parameters = matching(_CONDITIONS, dict(filters))
    query = f"FROM {table} SEMI JOIN (FROM batches WHERE {condition}) USING (batch_id) ORDER BY batch_id"
    return ExportQuery(table, query, parameters, (table,), filters.asked)


def _gather(con: Connection, staged: list[Batch]) -> None:
    """Put the batches that the store does not know yet beside those it does."""
    fields = {"stage", "source", "run_id", "simulated", "created_at"}
    con.execute(
        f"""CREATE TEMP TABLE every_batch AS
        SELECT batch_id, stage, source, state, run_id, simulated, created_at, requests, note,
            batch_id IN {EMPTY_BATCHES} AS collected_nothing
        FROM batches
        UNION ALL BY NAME
        SELECT *, 'staged' AS state FROM (
            SELECT unnest(?::STRUCT(
                batch_id VARCHAR, stage VARCHAR, source VARCHAR, run_id VARCHAR, simulated BOOLEAN,
                created_at TIMESTAMPTZ
            )[], recursive := true)
        ) ANTI JOIN batches USING (batch_id)""",
        [[{"batch_id": batch.id, **batch.manifest.model_dump(include=fields)} for batch in staged]],
    )


def _leave_out(con: Connection, routine: Routine) -> int:
    """Drop the routine's published batches from `chosen`, unless they are all there is."""
    usual = "list_contains($stages::VARCHAR[], stage) AND state = 'published' AND NOT collected_nothing"
    query = f"DELETE FROM chosen WHERE {usual} AND EXISTS (FROM chosen WHERE NOT ({usual}))"
    return int(scalar(con, query, {"stages": list(routine.stages)}))


_STATE_TONES = {
    "published": "good",
    "empty": "series-2",
    "released": "warn",
    "held": "bad",
    "rejected": "neutral",
    "staged": "series-1",
}
_STATE_NAMES = {"staged": "Not finished", "empty": "Nothing collected"}
_UNIT_AXES = {
    "rows": COUNT_AXIS,
    "share": {"tickformat": ".1~%", "rangemode": "tozero"},
    "hours": {"ticksuffix": " h", "hoverformat": ".1f", "rangemode": "tozero"},
}


def states_chart(per_day: list[Row], first: date, last: date) -> Chart | None:
    bars = [
        trace(
            "bar",
            _STATE_NAMES.get(state, state.title()),
            days,
            tone=tone,
            width=DAY_BAR_WIDTH_MS,
        )
        for state, tone in _STATE_TONES.items()
        if (days := [(row["day"], row["batches"]) for row in per_day if row["state"] == state])
    ]
    return chart(bars, day_axis(first, last), COUNT_AXIS, barmode="stack", hovermode="x unified")


def trend_chart(results: list[Row]) -> Chart | None:
    if not results:
        return None
    limit = trace(
        "scatter",
        f"Expected {results[-1]['bound']}",
        [(row["created_at"], row["threshold"]) for row in results],
        tone="neutral",
        mode="lines" if len(results) > 1 else "markers",
        line={"dash": "dash", "shape": "hvh", "width": 1.5},
    )
    dots = [
        trace(
            "scatter",
            name,
            [(row["created_at"], row["observed"]) for row in rows],
            tone=tone,
            mode="markers",
            marker={"size": 9, "symbol": symbol},
            text=[label(row["source"], row["simulated"]) for row in rows],
        )
        for name, passed, tone, symbol in (("Passed", True, "good", "circle"), ("Failed", False, "bad", "x"))
        if (rows := [row for row in results if row["passed"] == passed])
    ]
    first, last = results[0]["created_at"], results[-1]["created_at"]
    # Around a single batch, Plotly would count milliseconds.
    margin = max((last - first) / 20, timedelta(minutes=30))
    times = {**TIME_AXIS, "range": [f"{moment:%Y-%m-%d %H:%M}" for moment in (first - margin, last + margin)]}
    return chart([limit, *dots], times, _UNIT_AXES[results[-1]["unit"]])


router = APIRouter()

_DAYS_SHOWN = 30
_Table = Literal["batches", "quality_results", "dropped_records", "set_aside", "failed_rows"]


class ReportView(Parameters):
    rows_page: PositiveInt = 1
    audited: bool = False
    reveal: bool = False


@router.get("")
def batches(
    request: Request, home: CurrentHome, filters: Annotated[BatchFilters, Depends(BatchFilters.from_form)]
) -> Response:
    today = utc_now().date()
    first_day = today - timedelta(days=_DAYS_SHOWN - 1)
    # Staging is listed before the store is read, so a batch that is published meanwhile is not missed.
    staged = Batch.unfinished(home)
    with reading(home) as con:
        listed = read_batches(con, staged, filters, first_day)
    return render(
        request,
        "quality.html",
        listed=listed,
        filters=filters,
        stages=_stage_titles(),
        days_shown=_DAYS_SHOWN,
        states_chart=states_chart(listed.per_day, first_day, today),
        trend_chart=trend_chart(listed.trend),
    )


@router.get("/export")
def export(
    filters: Annotated[BatchFilters, Query()], table: Annotated[str, asked_table(_Table)], file: AskedDownload
) -> Response:
    return file.of(lambda _: list_reports(filters, table))


@router.get("/{batch_id}")
def report(
    request: Request, home: CurrentHome, batch_id: str, view: Annotated[ReportView, Query()]
) -> Response:
    found = _find(home, batch_id, view.rows_page)
    with reading(home) as con:
        hide_records(con, [*found.set_aside.rows, *found.failed_rows], view.reveal)
    panels = (read(request, home, found.batch) for read in offered("REPORT_PANELS"))
    template, values = next(filter(None, panels), Panel("report.html", {}))
    shown = {"report": found, "batch": found.batch, "platform": _platform(home, found)}
    return render(request, template, audited=view.audited, stages=_stage_titles(), **shown, **values)


@router.get("/{batch_id}/validation.json")
def validation(home: CurrentHome, batch_id: str) -> Response:
    results = [CheckResult(**check) for check in _find(home, batch_id).checks]
    if not results:
        raise HTTPException(404, f"Batch {batch_id} has not been audited yet.")
    disposition = {
        "Content-Disposition": f'attachment; filename="{Batch(home, batch_id).id}.validation.json"'
    }
    return JSONResponse(jsonable_encoder(validation_json(batch_id, results)), headers=disposition)


class DecisionForm(BaseModel):
    state: Literal["released", "rejected"]
    reason: str = Field("", max_length=2000)


@router.post("/{batch_id}/decision")
def decide(
    request: Request,
    home: CurrentHome,
    visitor: CurrentVisitor,
    batch_id: str,
    form: Annotated[DecisionForm, posted_as(DecisionForm)],
) -> Response:
    try:
        _show_failure(batch_id, runner.decide(Batch(home, batch_id), form.state, visitor.name, form.reason))
    except InputError:
        # A double click sends the form twice, and the first has done what the second asks.
        stands = _find(home, batch_id).batch
        if (stands["state"], stands.get("decided_by")) != (form.state, visitor.name):
            raise
    return RedirectResponse(link(request, f"quality/{batch_id}"), 303)


@router.post("/{batch_id}/audit")
def audit_again(request: Request, home: CurrentHome, batch_id: str) -> Response:
    # Auditing any but a held batch would replace the report on which it was judged, or race with its run.
    state, batch = _find(home, batch_id).batch["state"], Batch(home, batch_id)
    if state == "held":
        # The second request of a double click waits here, and then finds the batch decided.
        with suppress(BatchHeldError), batch.working():
            _show_failure(batch_id, runner.audit_and_publish(batch))
    elif state != "published":
        raise InputError(f"Only a held batch can be audited again, and {batch_id} is {state}.")
    return RedirectResponse(link(request, f"quality/{batch_id}", audited="yes"), 303)


def _stage_titles() -> dict[str, str]:
    return {name: stage.title or name.capitalize() for name, stage in all_stages().items()}


def _show_failure(batch_id: str, outcome: runner.Outcome) -> None:
    """The report says why a batch was rejected, but not that its follow-up failed."""
    if outcome.failure and outcome.state != "rejected":
        raise CrowdtraceError(f"Batch {batch_id} is {outcome.state}. {outcome.failure}")


def _platform(home: Home, found: Report) -> str | None:
    if not isinstance(all_stages().get(found.batch["stage"]), PlatformStage):
        return None
    return next((s.platform for s in home.settings.sources if s.name == found.batch["source"]), None)


def _find(home: Home, batch_id: str, rows_page: int = 1) -> Report:
    found = read_report(home, batch_id, rows_page)
    if found is None:
        raise HTTPException(404, f"There is no batch {batch_id}.")
    return found
