"""The list of sources, or the first step where there is none."""

from fastapi import APIRouter, Request, Response

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.features.sources.editing import Edit
from crowdtrace.features.sources.pages import edit, network, runs, source, uploads
from crowdtrace.features.sources.source_form import first_values
from crowdtrace.platforms.accounts import Named, named_by
from crowdtrace.platforms.registry import CONNECTORS
from crowdtrace.store.connection import reading
from crowdtrace.web.toolkit.context import CurrentHome
from crowdtrace.web.toolkit.paging import SUCCEEDED
from crowdtrace.web.toolkit.render import render

router = APIRouter()
for _part in (edit, source, runs, uploads, network):
    router.include_router(_part.router)


@router.get("")
def sources(request: Request, home: CurrentHome) -> Response:
    query = f"""SELECT lower(source), max(created_at) FROM batches
        WHERE stage IN ('harvest', 'crawl', 'watch') AND {SUCCEEDED} GROUP BY 1"""
    with reading(home) as con:
        collected_at = dict(con.execute(query).fetchall())
    saved = {each.name for each in home.saved_sources().values()}
    rows = [
        {
            "source": each,
            "platform": CONNECTORS[each.platform].capabilities.title,
            "named": _named(home, each),
            "is_saved": each.name in saved,
            "collected_at": collected_at.get(each.name.lower()),
        }
        for each in home.settings.sources
    ]
    form = edit.form_values(Edit(None, first_values(), first_values()))
    return render(request, "sources.html", rows=rows, **form)


def _named(home: Home, source: Source) -> Named | None:
    try:
        return named_by(source, home)
    except InputError:
        # The source's own page says why its file cannot be read.
        return None
