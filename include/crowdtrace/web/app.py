"""The web app. It knows nothing of Airflow: whoever mounts it says who the visitor is."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.exceptions import HTTPException

from crowdtrace.core.errors import CrowdtraceError, StoreError
from crowdtrace.web.pages.overview import opening_page
from crowdtrace.web.toolkit.context import SettingsError, Visitor, check_change, explain
from crowdtrace.web.toolkit.navigation import all_pages
from crowdtrace.web.toolkit.render import link, render, static_router

# Scripts can read Airflow's login cookie, so one post that ran as HTML would hand over the account.
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    # Plotly adds an empty <style> and fills it by script. This is the hash of the empty string.
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='",
    "connect-src 'self'",
    "img-src 'self' data:",
    "form-action 'self'",
    "frame-ancestors 'self'",
    "base-uri 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


def create_app(identify: Callable[..., Visitor], login_url: str) -> FastAPI:
    """`identify` is a FastAPI dependency that raises an HTTPException for anyone who may not read."""

    def admit(request: Request, visitor: Annotated[Visitor, Depends(identify)]) -> None:
        request.state.visitor = visitor
        if request.method not in ("GET", "HEAD"):
            check_change(request, visitor)

    # A mount or the API docs would bypass the dependency, so there are none.
    app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
    _explain_problems(app, login_url)
    app.include_router(static_router)
    for page in all_pages():
        app.include_router(import_module(page.module).router, prefix=f"/{page.slug}")

    @app.get("/")
    def first_page(request: Request) -> Response:
        return RedirectResponse(link(request, opening_page()))

    @app.get("/{anything:path}")
    def unknown_page() -> None:
        raise HTTPException(404, "There is no such page.")

    @app.middleware("http")
    async def add_headers(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await call_next(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


_RETRY_SECONDS = 10
_TITLES = {403: "Not allowed", 404: "Not found"}


def _explain_problems(app: FastAPI, login_url: str) -> None:
    """Turn what can go wrong into a page that says what to do."""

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
        problems = (": ".join(filter(None, explain(problem))) for problem in error.errors())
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
