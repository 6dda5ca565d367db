"""Mounts Crowdtrace in Airflow's API server, and puts its pages in the side bar."""

import asyncio
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import conf

from crowdtrace.web.toolkit.navigation import all_pages

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

# Not empty when Airflow is served under a path, as in https://example.org/airflow.
_AIRFLOW_PATH = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
_ROOT = f"{_AIRFLOW_PATH}/crowdtrace"


class LazyPages:
    """Every task's process loads the plugins, so the app is imported only when a page is asked for."""

    def __init__(self) -> None:
        self._app: ASGIApp | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        async with self._loading:
            if self._app is None:
                # Running tasks report to this same server, which must go on answering meanwhile.
                self._app = await asyncio.to_thread(self._load)
        # The pages call Airflow's own app, whose place in the scope theirs is about to take.
        await self._app({**scope, "airflow": scope["app"]}, receive, send)

    @staticmethod
    def _load() -> "ASGIApp":
        from crowdtrace.orchestration.pages import create_airflow_app

        return create_airflow_app(_AIRFLOW_PATH)


def _middleware(app: "ASGIApp") -> "ASGIApp":
    from crowdtrace.orchestration.first_visit_middleware import opening_on_sources
    from crowdtrace.orchestration.form_middleware import checking_forms
    from crowdtrace.orchestration.sqlite_write_middleware import serialising_writes

    return opening_on_sources(checking_forms(serialising_writes(app, _ROOT)), _AIRFLOW_PATH)


_MIDDLEWARES = [{"name": "Crowdtrace", "middleware": _middleware}]
_APPS = [{"name": "Crowdtrace", "app": LazyPages(), "url_prefix": "/crowdtrace"}]
_SIDE_BAR = [
    {
        "name": page.title,
        "href": f"{_ROOT}/{page.slug}",
        "url_route": f"crowdtrace-{page.slug}",
        "destination": "nav",
        "nav_top_level": True,
        # An image cannot change colour, and this one shows on the pale bar and on the dark chosen entry.
        "icon": page.icon("#5b8bd0"),
        "icon_dark_mode": page.icon("#e4e4e7"),
    }
    for page in all_pages()
]
_TABS = [
    {
        "name": "Quality report",
        "href": f"{_ROOT}/quality?run={{DAG_ID}}/{{RUN_ID}}",
        "url_route": f"crowdtrace-{name}-report",
        "destination": destination,
    }
    for name, destination in (("run", "dag_run"), ("task", "task_instance"))
]


class CrowdtracePages(AirflowPlugin):
    name = "crowdtrace"
    fastapi_apps = _APPS
    fastapi_root_middlewares = _MIDDLEWARES
    external_views = _SIDE_BAR + _TABS
