"""The Deletions page: the archive, the rates, what else the watch records, and each post's evidence."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from crowdtrace.core.time import utc_now
from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.deletions.images import IMAGE_TYPES
from crowdtrace.features.deletions.pages.archive import (
    ArchiveFilters,
    ListFilters,
    find_hits,
    list_archive,
    list_records,
    read_archive,
    read_edits,
    read_events,
    read_gaps,
    read_reposts,
)
from crowdtrace.features.deletions.pages.evidence import ImageAddress, find_image, read_case
from crowdtrace.features.deletions.pages.rates import (
    DAYS_SHOWN,
    FEW_POSTS,
    RateFilters,
    curve_chart,
    rates_chart,
    read_rates,
)
from crowdtrace.features.deletions.pages.scope import choose, read_scope
from crowdtrace.features.deletions.survival import LEAST_AT_RISK, time_to_deletion
from crowdtrace.features.posts.pages.queries import PostKey
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection
from crowdtrace.web.toolkit.context import CurrentHome
from crowdtrace.web.toolkit.downloads import AskedDownload, asked_table
from crowdtrace.web.toolkit.render import render

router = APIRouter()

_Table = Literal["deletions", "watch_gaps", "account_events", "repost_removals", "post_edits"]
_LISTS = {"gaps": read_gaps, "events": read_events, "reposts": read_reposts, "edits": read_edits}
_MEDIA_TYPES = {f".{ending}": media_type for media_type, ending in IMAGE_TYPES.items()}


@router.get("")
def archive(request: Request, home: CurrentHome, filters: Annotated[ArchiveFilters, Query()]) -> Response:
    hits = find_hits(home, filters)
    with reading(home) as con:
        scope = read_scope(con, home, filters)
        listed = read_archive(con, filters, hits)
    return render(request, "deletions_archive.html", scope=scope, filters=filters, listed=listed, hits=hits)


@router.get("/rates")
def rates(request: Request, home: CurrentHome, filters: Annotated[RateFilters, Query()]) -> Response:
    with reading(home) as con:
        scope = read_scope(con, home, filters)
        found = read_rates(con, filters, scope.watched_accounts > 0)
        curve = time_to_deletion(con, "chosen_posts")
    return render(
        request,
        "deletions_rates.html",
        scope=scope,
        filters=filters,
        rates=found,
        curve=curve,
        days_shown=DAYS_SHOWN,
        few_posts=FEW_POSTS,
        least_at_risk=LEAST_AT_RISK,
        rates_chart=rates_chart(found.every_day, scope.watched_accounts, utc_now().date()),
        curve_chart=curve_chart(curve),
    )


@router.get("/post")
def post(request: Request, home: CurrentHome, address: Annotated[PostKey, Query()]) -> Response:
    with reading(home) as con:
        case = read_case(con, address)
    if case is None:
        raise HTTPException(404, "The store has no such post.")
    return render(request, "deletion.html", case=case, address=address)


@router.get("/image")
def image(home: CurrentHome, address: Annotated[ImageAddress, Query()]) -> Response:
    with reading(home) as con:
        file = find_image(con, home, address)
    if file is None or file.suffix not in _MEDIA_TYPES:
        raise HTTPException(404, "There is no such saved image, or it is hidden.")
    return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])


@router.get("/export")
def export(
    home: CurrentHome,
    filters: Annotated[ArchiveFilters, Query()],
    table: Annotated[str, asked_table(_Table)],
    file: AskedDownload,
) -> Response:
    hits = find_hits(home, filters) if table == "deletions" else None

    def listing(con: Connection) -> ExportQuery:
        choose(con, filters)
        return list_archive(con, filters, hits) if table == "deletions" else list_records(con, filters, table)

    return file.of(listing)


@router.get("/{tab}")
def other_records(
    request: Request,
    home: CurrentHome,
    tab: Literal["gaps", "events", "reposts", "edits"],
    filters: Annotated[ListFilters, Query()],
) -> Response:
    with reading(home) as con:
        scope = read_scope(con, home, filters)
        listed = _LISTS[tab](con, filters)
    return render(request, f"deletions_{tab}.html", scope=scope, filters=filters, listed=listed)
