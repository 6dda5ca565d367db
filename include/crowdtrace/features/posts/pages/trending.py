"""The most shared posts of a window that ends now, or at a given time."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field, PositiveInt

from crowdtrace.core.folding import Keywords
from crowdtrace.core.time import BEGINNING, Instant, Window, utc_now
from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.posts.pages.groups import Groups, read_groups
from crowdtrace.features.posts.pages.posts import as_listed, describe_posts
from crowdtrace.features.posts.pages.selection import (
    ACCOUNT_NAMES,
    OF_SOURCE,
    Selection,
    accounts_chosen,
    read_choices,
    selecting,
)
from crowdtrace.features.posts.settings import TrendingSettings
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import POSTED_AT, Connection, records, scalar
from crowdtrace.store.tables import plain
from crowdtrace.web.toolkit.context import CurrentHome, Parameters
from crowdtrace.web.toolkit.downloads import AskedDownload
from crowdtrace.web.toolkit.paging import Paged, Row, read_page
from crowdtrace.web.toolkit.render import render

_DAYS = {"24h": 1, "48h": 2, "week": 7, "2weeks": 14, "month": 30}
_ORDER = "shares DESC, posted_at DESC, place"
_MOST_ABSENT = 10
_SHARES = (
    plain("shares", "Its reposts and quotes."),
    plain("shares_are_seen", "Whether those are only the ones in the store, as it came with no counts."),
)
# For the window's posts that come with no counts, as Weiboscope's do: the reposts and quotes in the store.
_SEEN = f"""SELECT platform, post_id, count(*) AS times_seen FROM (
        SELECT platform, quoted_id AS post_id FROM posts WHERE quoted_id IS NOT NULL
        UNION ALL SELECT platform, post_id FROM reposts WHERE missing_at IS NULL
    ) SEMI JOIN (
        FROM posts WHERE repost_count IS NULL AND quote_count IS NULL
            AND {POSTED_AT} >= $since AND {POSTED_AT} < $until
    ) USING (platform, post_id) GROUP BY ALL"""


class TrendingFilters(Parameters):
    window: Literal["24h", "48h", "week", "2weeks", "month"] = "24h"
    as_of: Instant | None = None
    source: str | None = None
    account: str | None = Field(None, max_length=2000)
    attribute: str | None = None
    group: str | None = None
    min_followers: int | None = Field(None, ge=0, lt=2**63)
    mute: str = Field("", max_length=2000)
    page: PositiveInt = 1

    @property
    def selection(self) -> Selection:
        return Selection(source=self.source, account=self.account, attribute=self.attribute)


@dataclass(frozen=True)
class Trending:
    window: Window
    min_followers: int
    posts: Paged
    # How many posts the window has, and how many of them are left out for each reason.
    counts: Row
    # The end of a window that holds the newest post so far.
    latest: datetime | None
    # The originals that the window's uncounted posts repost most, and that the store lacks.
    absent: list[Row]


def read_trending(con: Connection, filters: TrendingFilters, settings: TrendingSettings) -> Trending:
    now = utc_now()
    end = filters.as_of or now
    window = Window(end - min(timedelta(days=_DAYS[filters.window]), end - BEGINNING), end)
    least = settings.trending_min_followers if filters.min_followers is None else filters.min_followers
    words = (word.strip() for word in (*settings.muted_words, *re.split("[,，、]", filters.mute)))
    of_source, parameters = selecting(con, filters.selection, {"source": OF_SOURCE})
    con.execute(f"CREATE TEMP TABLE seen AS {_SEEN}", vars(window))
    chosen = f"{POSTED_AT} >= $since AND {POSTED_AT} < $until AND {of_source}"
    _find_muted(con, Keywords(words), chosen, {**parameters, **vars(window)})
    con.execute(
        f"""CREATE TEMP TABLE candidates AS
        SELECT posts.rowid AS place, {POSTED_AT} AS posted_at,
            repost_count IS NULL AND quote_count IS NULL AND times_seen IS NOT NULL AS by_seen,
            if(by_seen, times_seen, coalesce(repost_count, 0) + coalesce(quote_count, 0)) AS shares,
            CASE
                WHEN follower_count < $least THEN 'small'
                WHEN posts.rowid IN (SELECT place FROM muted) THEN 'muted'
                WHEN shares = 0 THEN 'unshared'
            END AS left_out
        FROM posts LEFT JOIN {ACCOUNT_NAMES} USING (platform, account_id)
        LEFT JOIN seen USING (platform, post_id)
        WHERE {chosen}""",
        {**parameters, **vars(window), "least": least},
    )
    page = read_page(con, "FROM candidates WHERE left_out IS NULL", _ORDER, {}, filters.page)
    described = describe_posts(con, [row["place"] for row in page.rows])
    page.rows = [{**post, **row} for post, row in zip(described, page.rows, strict=True)]
    counts = """SELECT count(*) AS posts, count(*) FILTER (left_out = 'small') AS small,
            count(*) FILTER (left_out = 'muted') AS muted,
            count(*) FILTER (left_out = 'unshared') AS unshared,
            count(*) FILTER (left_out IS NULL AND by_seen) AS by_seen
        FROM candidates"""
    latest = f"""SELECT date_trunc('minute', max({POSTED_AT})) + INTERVAL 1 MINUTE FROM posts
        WHERE {POSTED_AT} < $now AND {of_source}"""
    absent = f"""SELECT platform, post_id, count(*) AS times_seen FROM (
            SELECT platform, quoted_id AS post_id FROM posts
            WHERE quoted_id IS NOT NULL AND repost_count IS NULL AND quote_count IS NULL
                AND rowid IN (SELECT place FROM candidates WHERE left_out IS DISTINCT FROM 'muted')
        ) ANTI JOIN posts USING (platform, post_id) GROUP BY ALL ORDER BY 3 DESC, 1, 2 LIMIT {_MOST_ABSENT}"""
    newest = scalar(con, latest, {**parameters, "now": now})
    return Trending(window, least, page, records(con, counts)[0], newest, records(con, absent))


def _find_muted(con: Connection, words: Keywords, chosen: str, parameters: dict[str, object]) -> None:
    """Leave the places of the chosen posts that hold a word as `muted`. DuckDB cannot fold text."""
    places: list[int] = []
    if words:
        texts = con.execute(f"SELECT rowid, text FROM posts WHERE text IS NOT NULL AND {chosen}", parameters)
        while rows := texts.fetchmany(10_000):
            places += (place for place, text in rows if words.count_in(text))
    con.execute("CREATE TEMP TABLE muted AS SELECT unnest(?::JSON::BIGINT[]) AS place", [json.dumps(places)])


def group_trending(con: Connection, name: str | None) -> Groups | None:
    """Of the posts that `read_trending` has ranked."""
    ranked = """SELECT platform, account_id, shares FROM candidates JOIN posts ON posts.rowid = place
        WHERE left_out IS NULL"""
    return read_groups(con, name, ranked, "count(*) AS posts, sum(shares) AS shares", {})


def list_trending(con: Connection, filters: TrendingFilters, settings: TrendingSettings) -> ExportQuery:
    found = read_trending(con, filters, settings)
    asked = {**filters.asked, **vars(found.window), "min_followers": found.min_followers}
    asked["muted"], accounts = settings.muted_words, accounts_chosen(con, filters.selection)
    ranked = f"""SELECT platform, account_id, post_id, batch_id, shares, by_seen AS shares_are_seen,
            row_number() OVER (ORDER BY {_ORDER}) AS rank
        FROM candidates JOIN posts ON posts.rowid = place WHERE left_out IS NULL"""
    return as_listed(
        con, ExportQuery("trending", "", None, ("posts",), asked, accounts, added=_SHARES), ranked
    )


router = APIRouter()


@router.get("")
def trending(
    request: Request,
    home: CurrentHome,
    filters: Annotated[TrendingFilters, Depends(TrendingFilters.from_form)],
) -> Response:
    with reading(home) as con:
        found = read_trending(con, filters, home.settings_of(TrendingSettings))
        choices, groups = read_choices(con, filters.account), group_trending(con, filters.group)
    return render(
        request,
        "trending.html",
        trending=found,
        filters=filters,
        choices=choices,
        groups=groups,
        always_muted=home.settings_of(TrendingSettings).muted_words,
    )


@router.get("/export")
def export(home: CurrentHome, filters: Annotated[TrendingFilters, Query()], file: AskedDownload) -> Response:
    return file.of(lambda con: list_trending(con, filters, home.settings_of(TrendingSettings)))
