"""The templates and static files, the app's and the features', and links that work wherever it is mounted."""

import re
from functools import partial
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from crowdtrace.core.features import registered
from crowdtrace.platforms.capabilities import ASPECTS
from crowdtrace.platforms.registry import unobservable_on
from crowdtrace.web.toolkit.format import FILTERS, is_web_address
from crowdtrace.web.toolkit.navigation import all_pages


class Panel(NamedTuple):
    """A feature's part of a page that spans features."""

    template: str
    values: dict[str, Any]


def _folders(name: str) -> list[Path]:
    """The app's folder of this name and each feature's. No two of them may have a file of one name."""
    packages = map(import_module, ("crowdtrace.web", *registered()))
    return [
        folder for package in packages if (folder := Path(str(package.__file__)).with_name(name)).is_dir()
    ]


_PLOTLY = distribution("plotly")
_PLOTLY_FILE = Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))
# Plotly adds an inline style sheet for maps, which our policy forbids, unless an element has its id.
_PLOTLY_STYLE_IDS = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _PLOTLY_FILE.read_bytes())
_STATIC = StaticFiles()
_STATIC.all_directories = [*_folders("static")]
_TEMPLATES = Environment(
    loader=FileSystemLoader(_folders("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(FILTERS)
_TEMPLATES.tests["web_address"] = is_web_address
_TEMPLATES.tests["limited_in"] = lambda platform, aspects: bool(unobservable_on(platform).keys() & aspects)
_TEMPLATES.globals.update(
    pages=all_pages(),
    plotly_version=_PLOTLY.version,
    plotly_style_ids=[found.decode() for found in _PLOTLY_STYLE_IDS],
    unobservable_on=unobservable_on,
    aspects=ASPECTS,
)

# Routes and no mount, so that the style sheets and scripts are behind the login too.
static_router = APIRouter(prefix="/static")


@static_router.get("/plotly.min.js")
def plotly() -> Response:
    # Pages ask for it with the version in the query, so browsers may keep these megabytes.
    return FileResponse(_PLOTLY_FILE, headers={"Cache-Control": "private, max-age=31536000, immutable"})


@static_router.get("/{name}")
async def static_file(request: Request, name: str) -> Response:
    return await _STATIC.get_response(name, request.scope)


def static_text(name: str) -> str:
    return Path(_STATIC.lookup_path(name)[0]).read_text(encoding="utf-8")


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    path = request.url.path.removeprefix(link(request, ""))
    faults = _faults(request)
    page = _TEMPLATES.get_template(template).render(
        visitor=request.state.visitor,
        section=path.partition("/")[0],
        link=partial(link, request),
        here=partial(here, request),
        given=_applied(request),
        typed=request.query_params,
        faults=faults,
        # A field takes its fault out of this. The frame of the page lists the rest.
        unmarked_faults=dict(faults),
        can_reload=request.method == "GET",
        **values,
    )
    return HTMLResponse(page, 400 if faults and status == 200 else status)


def link(request: Request, path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
    return f"{request.scope.get('root_path', '')}/{path}{'?' if given else ''}{given}"


def here(request: Request, /, **changes: object) -> str:
    """This page with some parameters changed. None removes one."""
    query = [
        *(pair for pair in _applied(request) if pair[0] not in changes),
        *changes.items(),
    ]
    return "?" + urlencode([(name, value) for name, value in query if value not in (None, "")], doseq=True)


def _faults(request: Request) -> dict[str, str]:
    """What `Parameters.from_form` has left out, and why."""
    return getattr(request.state, "faults", {})


def _applied(request: Request) -> list[tuple[str, str]]:
    return [pair for pair in request.query_params.multi_items() if pair[0] not in _faults(request)]
