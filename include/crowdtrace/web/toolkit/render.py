"""Filling the templates, and making links that work wherever the app is mounted."""

from functools import partial
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from crowdtrace.platforms.capabilities import ASPECTS
from crowdtrace.platforms.registry import unobservable_on
from crowdtrace.web.toolkit.assets import PLOTLY_STYLE_IDS, PLOTLY_VERSION
from crowdtrace.web.toolkit.format import FILTERS, is_web_address
from crowdtrace.web.toolkit.navigation import PAGES

_TEMPLATES = Environment(
    loader=PackageLoader("crowdtrace.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(FILTERS)
_TEMPLATES.tests["web_address"] = is_web_address
_TEMPLATES.tests["limited_in"] = lambda platform, aspects: bool(unobservable_on(platform).keys() & aspects)
_TEMPLATES.globals.update(
    pages=PAGES,
    plotly_version=PLOTLY_VERSION,
    plotly_style_ids=PLOTLY_STYLE_IDS,
    unobservable_on=unobservable_on,
    aspects=ASPECTS,
)


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    path = request.url.path.removeprefix(link(request, ""))
    page = _TEMPLATES.get_template(template).render(
        visitor=request.state.visitor,
        section=path.partition("/")[0],
        link=partial(link, request),
        here=partial(_here, request),
        given=request.query_params.multi_items(),
        **values,
    )
    return HTMLResponse(page, status)


def link(request: Request, path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
    return f"{request.scope.get('root_path', '')}/{path}{'?' if given else ''}{given}"


def _here(request: Request, /, **changes: object) -> str:
    """This page with some parameters changed. None removes one."""
    query = [
        *(pair for pair in request.query_params.multi_items() if pair[0] not in changes),
        *changes.items(),
    ]
    return "?" + urlencode([(name, value) for name, value in query if value not in (None, "")])
