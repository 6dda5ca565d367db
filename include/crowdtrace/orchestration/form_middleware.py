"""Refusing in Airflow's Trigger and Backfill forms what would not run as it was typed."""

import asyncio
import json
import re

from pydantic import ValidationError
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from crowdtrace.core.errors import describe_invalid
from crowdtrace.orchestration.dag_list import dag_options

_FORMS = re.compile(r"/api/v2/(?:backfills|dags/([^/]+)/dagRuns)$")
_DROPPED = (
    "Nothing was started. Tick “Override parameters on existing runs”, even for new runs. Without it Airflow "
    "drops what you entered here, and would run with the settings alone, on every source and with no budget."
)


def checking_forms(app: ASGIApp) -> ASGIApp:
    async def check(request: Request, call_next: RequestResponseEndpoint) -> Response:
        # Only a browser sends Origin, so Airflow's API and command line stay as they are.
        posted = request.method == "POST" and "origin" in request.headers and _FORMS.search(request.url.path)
        if posted and (refusal := await asyncio.to_thread(_refusal, posted[1], await request.body())):
            return JSONResponse({"detail": refusal}, 400)
        return await call_next(request)

    return BaseHTTPMiddleware(app, check)


def _refusal(triggered_dag: str | None, body: bytes) -> str | None:
    try:
        asked = json.loads(body)
        options = dag_options()[triggered_dag or asked["dag_id"]]
        conf = (asked.get("conf") or {}) if triggered_dag else asked.get("dag_run_conf")
    except (ValueError, KeyError, TypeError, AttributeError):
        # It is about another project's DAG, or Airflow itself will refuse it.
        return None
    if conf is None:
        return _DROPPED
    try:
        options.model_validate(conf)
    except ValidationError as error:
        titles = {name: field.title or name for name, field in options.model_fields.items()}
        return f"Nothing was started. {describe_invalid(error, titles)}."
    return None
