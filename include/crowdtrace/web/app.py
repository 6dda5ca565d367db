"""The web app. It knows nothing of Airflow: whoever mounts it says who the visitor is."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from crowdtrace.web.problems import explain_problems
from crowdtrace.web.toolkit import assets
from crowdtrace.web.toolkit.access import Visitor, check_change
from crowdtrace.web.toolkit.navigation import PAGES
from crowdtrace.web.toolkit.render import link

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
    explain_problems(app, login_url)
    app.include_router(assets.router)
    for page in PAGES:
        app.include_router(import_module(f"crowdtrace.{page.module}").router, prefix=f"/{page.slug}")

    @app.get("/")
    def first_page(request: Request) -> Response:
        return RedirectResponse(link(request, PAGES[0].slug))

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
