"""The style sheet and the scripts, served by routes so that they are behind the login too."""

import re
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

router = APIRouter(prefix="/static")

_PLOTLY = distribution("plotly")
_PLOTLY_FILE = Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))
PLOTLY_VERSION = _PLOTLY.version
# Plotly adds an inline style sheet for maps, which our policy forbids, unless an element has its id.
PLOTLY_STYLE_IDS = [
    found.decode() for found in re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _PLOTLY_FILE.read_bytes())
]
_OWN_FILES = StaticFiles(directory=Path(__file__).parents[1] / "static")


@router.get("/plotly.min.js")
def plotly() -> Response:
    # Pages ask for it with the version in the query, so browsers may keep these megabytes.
    return FileResponse(_PLOTLY_FILE, headers={"Cache-Control": "private, max-age=31536000, immutable"})


@router.get("/{name}")
async def own_file(request: Request, name: str) -> Response:
    return await _OWN_FILES.get_response(name, request.scope)
