"""Opening an empty home on the Sources page, where Airflow would show its own empty dashboard."""

import asyncio

from airflow.configuration import conf
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def opening_on_sources(app: ASGIApp, airflow_path: str) -> ASGIApp:
    # `crowdtrace up` and Docker Compose set this name. An Airflow that has other uses keeps its first page.
    if conf.get("api", "instance_name", fallback="") != "Crowdtrace":
        return app

    async def open_page(scope: Scope, receive: Receive, send: Send) -> None:
        is_first_page = scope.get("method") == "GET" and scope["path"] in ("/", f"{airflow_path}/")
        if is_first_page and await asyncio.to_thread(_home_is_empty):
            await RedirectResponse(f"{airflow_path}/plugin/crowdtrace-sources")(scope, receive, send)
        else:
            await app(scope, receive, send)

    return open_page


def _home_is_empty() -> bool:
    from crowdtrace.features.sources import home_is_empty

    return home_is_empty()
