"""Turning what can go wrong into a page that says what to do."""

from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.exceptions import HTTPException

from crowdtrace.core.errors import CrowdtraceError, StoreError
from crowdtrace.web.toolkit.context import SettingsError
from crowdtrace.web.toolkit.render import render

_RETRY_SECONDS = 10
_TITLES = {403: "Not allowed", 404: "Not found"}


def explain_problems(app: FastAPI, login_url: str) -> None:
    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        if hasattr(request.state, "visitor"):
            title = _TITLES.get(error.status_code, "That did not work")
            return _page(request, error.status_code, title, error.detail)
        opening_a_page = request.method == "GET" and request.headers.get("sec-fetch-mode") == "navigate"
        if error.status_code == 401 and opening_a_page:
            return RedirectResponse(f"{login_url}?{urlencode({'next': str(request.url)})}", 303)
        # The style sheet is behind the login too.
        return PlainTextResponse(error.detail, error.status_code)

    @app.exception_handler(RequestValidationError)
    def misaddressed(request: Request, error: RequestValidationError) -> Response:
        problems = (
            f"{problem['loc'][-1]}: {problem['msg'].removeprefix('Value error, ')}".removeprefix("query: ")
            for problem in error.errors()
        )
        return _page(request, 400, "This address cannot be used", "\n".join(problems))

    @app.exception_handler(SettingsError)
    def misconfigured(request: Request, error: SettingsError) -> Response:
        advice = "Correct the file, then load this page again. Runs fail until then."
        return _page(request, 503, "The settings need fixing", str(error), advice)

    @app.exception_handler(StoreError)
    def busy(request: Request, error: StoreError) -> Response:
        advice = (
            f"This is usual while a large batch is published. The page tries again in {_RETRY_SECONDS} s."
        )
        if request.method != "GET":
            return _page(request, 503, "The store is busy", str(error), "Go back, and try again shortly.")
        response = _page(request, 503, "The store is busy", str(error), advice)
        response.headers["Refresh"] = response.headers["Retry-After"] = str(_RETRY_SECONDS)
        return response

    @app.exception_handler(CrowdtraceError)
    def failed(request: Request, error: CrowdtraceError) -> Response:
        return _page(request, 400, "That did not work", str(error))


def _page(request: Request, status: int, title: str, message: str, advice: str = "") -> Response:
    return render(request, "problem.html", status, title=title, message=message, advice=advice)
