"""The Posts page: the ranked list, and each post down to its comments and likes."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from crowdtrace.core.home import Home
from crowdtrace.features.posts.pages.queries import (
    PostAddress,
    PostFilters,
    PostKey,
    PostTable,
    list_parts,
    list_ranked,
    read_post,
    read_ranked,
)
from crowdtrace.features.posts.pages.selection import read_choices
from crowdtrace.store.connection import reading
from crowdtrace.web.toolkit.charts import COUNT_AXIS, TIME_AXIS, Chart, chart, trace
from crowdtrace.web.toolkit.context import CurrentHome
from crowdtrace.web.toolkit.downloads import AskedDownload, asked_table
from crowdtrace.web.toolkit.paging import Row
from crowdtrace.web.toolkit.render import render

router = APIRouter()

_AskedTable = Annotated[PostTable, asked_table(PostTable)]


@router.get("")
def ranked(request: Request, home: CurrentHome, filters: Annotated[PostFilters, Query()]) -> Response:
    with reading(home) as con:
        posts = read_ranked(con, filters, _seed(home, filters))
        choices = read_choices(con)
    return render(request, "posts.html", posts=posts, filters=filters, choices=choices)


@router.get("/post")
def post(request: Request, home: CurrentHome, address: Annotated[PostAddress, Query()]) -> Response:
    with reading(home) as con:
        details = read_post(con, address)
    if details is None:
        raise HTTPException(
            404, f"The store has no such {'post or comment' if address.likes_of else 'post'}."
        )
    return render(request, "post.html", details=details, history_chart=_history_chart(details.trend))


@router.get("/export")
def export(
    home: CurrentHome, filters: Annotated[PostFilters, Query()], table: _AskedTable, file: AskedDownload
) -> Response:
    return file.of(lambda con: list_ranked(con, filters, _seed(home, filters), table))


@router.get("/post/export")
def export_post(address: Annotated[PostKey, Query()], table: _AskedTable, file: AskedDownload) -> Response:
    return file.of(lambda _: list_parts(address, table))


def _seed(home: Home, filters: PostFilters) -> int:
    seeds = {source.name.casefold(): source.seed for source in home.settings.sources}
    return seeds.get((filters.source or "").casefold(), 0)


def _history_chart(counts: list[Row]) -> Chart | None:
    if len(counts) < 2:
        return None
    lines = [
        trace("scatter", f"{kind.title()}s", [(row["observed_at"], row[f"{kind}_count"]) for row in counts])
        for kind in ("like", "comment", "repost", "quote")
    ]
    return chart(lines, TIME_AXIS, COUNT_AXIS, hovermode="x unified")
