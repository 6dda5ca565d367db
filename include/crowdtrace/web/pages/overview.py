"""The Overview: sources, freshness, budget and coverage."""

import shlex
from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import PositiveInt

from crowdtrace.core.time import utc_now
from crowdtrace.exports.tables import whole_table
from crowdtrace.privacy.opted_out import HELD_OF_OPTED_OUT, count_opted_out
from crowdtrace.store.connection import reading
from crowdtrace.store.ledger import Ledger
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.pages.overview_charts import concentration_chart, coverage_chart, requests_chart
from crowdtrace.web.pages.overview_queries import read_summary
from crowdtrace.web.pages.overview_sources import current_problems, one_per_budget, source_statuses
from crowdtrace.web.pages.overview_watch import GAP_DAYS, read_watch
from crowdtrace.web.toolkit.context import CurrentHome, Parameters
from crowdtrace.web.toolkit.downloads import AskedDownload, asked_table
from crowdtrace.web.toolkit.paging import Paged, page_of
from crowdtrace.web.toolkit.render import render

router = APIRouter()

_Table = Literal["accounts", "account_counts", "source_accounts", "post_coverage", "collections"]
_DAYS_SHOWN = 14
# The ledger's name for a source's image downloads, which are no part of its budget.
_IMAGES = " (images)"


class Places(Parameters):
    sources_page: PositiveInt = 1
    accounts_page: PositiveInt = 1
    problems_page: PositiveInt = 1
    opted_out_page: PositiveInt = 1


@router.get("")
def overview(request: Request, home: CurrentHome, places: Annotated[Places, Query()]) -> Response:
    only_watched = [source.name for source in home.settings.sources if source.watch and not source.crawl]
    with reading(home) as con:
        summary = read_summary(con, places.accounts_page, only_watched)
        watch = read_watch(con, home)
        opted_out = _read_opted_out(con, places.opted_out_page)
    today = utc_now().date()
    first_day = today - timedelta(days=_DAYS_SHOWN - 1)
    with Ledger(home) as ledger:
        every_request = ledger.spent_by_day(first_day)
    spending = [entry for entry in every_request if not entry[1].endswith(_IMAGES)]
    images_today = sum(count for day, name, count in every_request if day == today and name.endswith(_IMAGES))
    spent_today = {name: requests for day, name, requests in spending if day == today}
    with reading(home) as con:
        sources = source_statuses(con, home, summary.sources, spent_today)
    return render(
        request,
        "overview.html",
        summary=summary,
        settings_file=home.settings_file,
        platforms=sorted({source.platform for source in home.settings.sources}),
        sources=page_of(sources, places.sources_page, 10),
        simulated=[source.name for source in sources if source.simulated],
        capped=one_per_budget(sources),
        spent_today=sum(spent_today.values()),
        images_today=images_today,
        watch=watch,
        opted_out=opted_out,
        gap_days=GAP_DAYS,
        problems=page_of(current_problems(home, summary.troubled_accounts), places.problems_page, 10),
        days_shown=_DAYS_SHOWN,
        coverage_chart=coverage_chart(summary.largest_accounts),
        concentration_chart=concentration_chart(sources, summary.curves),
        requests_chart=requests_chart(sources, spending, first_day, today),
    )


@router.get("/export")
def export(table: Annotated[str, asked_table(_Table)], file: AskedDownload) -> Response:
    return file.of(lambda con: whole_table(con, table))


def _read_opted_out(con: Connection, number: int) -> Paged:
    most_first = f"{HELD_OF_OPTED_OUT} ORDER BY posts DESC, comments DESC, likes DESC, platform, id"
    page = page_of(records(con, most_first) if count_opted_out(con) else [], number, 10)
    for person in page.rows:
        whom = ["--platform", person["platform"], "--user", person["id"]]
        person["erase"] = shlex.join(["crowdtrace", "erase", *whom])
    return page
