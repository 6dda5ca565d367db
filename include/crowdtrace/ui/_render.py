"""Filling the templates, and making links that work wherever the app is mounted."""

from functools import partial
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from crowdtrace.ui._assets import PLOTLY_STYLE_IDS, PLOTLY_VERSION
from crowdtrace.ui._format import FILTERS, is_web_address
from crowdtrace.ui._navigation import PAGES

_MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "json": "application/json",
    "png": "image/png",
    "svg": "image/svg+xml",
}
_TEMPLATES = Environment(
    loader=PackageLoader("crowdtrace.ui"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(FILTERS)
_TEMPLATES.tests["web_address"] = is_web_address
_TEMPLATES.globals.update(pages=PAGES, plotly_version=PLOTLY_VERSION, plotly_style_ids=PLOTLY_STYLE_IDS)


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    path = request.url.path.removeprefix(link(request, ""))
    page = _TEMPLATES.get_template(template).render(
        visitor=request.state.visitor,
        section=path.partition("/")[0],
        link=partial(link, request),
        here=partial(_here, request),
        **values,
    )
    return HTMLResponse(page, status)


def attachment(name: str, content: bytes) -> Response:
    return Response(
        content,
        media_type=_MEDIA_TYPES.get(name.rpartition(".")[2], "application/xml"),
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"},
    )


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
