"""The share of posts that is deleted, per day of posting and per account."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from crowdtrace.features.deletions.pages.scope import ACCOUNT
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.paging import Paged, Row, page_of, read_page
from crowdtrace.web.toolkit.selection import ACCOUNT_NAMES, Selection

Among = Literal["watched", "stored"]

# Those of `watched_posts` that are `created_while_watched`. The view is too slow for millions of posts.
_WHILE_WATCHED = f"""
    JOIN watched_accounts USING ({ACCOUNT})
    ANTI JOIN watch_gaps g ON g.platform = p.platform AND g.account_id = p.account_id
        AND listed_at > started_at AND listed_at < coalesce(ended_at, 'infinity')
    WHERE listed_at BETWEEN watched_since AND coalesce(watched_until, 'infinity')
"""
_FIGURES = """
    count(*) AS posts, count(cause) AS deleted, count(cause) / count(*) AS rate,
    count(*) FILTER (cause = 'moderator' AND certainty = 'confirmed') AS moderator,
    count(*) FILTER (cause = 'moderator' AND certainty != 'confirmed') AS moderator_presumed,
    count(*) FILTER (cause = 'author') AS author, count(*) FILTER (cause = 'unknown') AS unknown,
    count(*) FILTER (certainty = 'presumed') AS presumed
"""


class RateFilters(Selection):
    among: Among | None = None
    days_page: PositiveInt = 1
    accounts_page: PositiveInt = 1


@dataclass(frozen=True)
class Rates:
    among: Among
    total: Row
    # Newest first. A day with gaps and no posts is there too, with null figures.
    every_day: list[Row]
    days: Paged
    accounts: Paged


def read_rates(con: Connection, filters: RateFilters, any_watched: bool) -> Rates:
    among = filters.among or ("watched" if any_watched else "stored")
    con.execute(
        f"""CREATE TEMP TABLE counted AS
        SELECT {ACCOUNT}, day, grouping(day) = 1 AS any_day, {_FIGURES} FROM (
            SELECT p.platform, p.account_id, make_timestamp(epoch_us(p.posted_at))::DATE AS day,
                cause, certainty
            FROM chosen_posts p LEFT JOIN (SELECT place, cause, certainty FROM gone) USING (place)
            {_WHILE_WATCHED if among == "watched" else ""}
        ) GROUP BY GROUPING SETS (({ACCOUNT}), (day), ())"""
    )
    days = records(
        con,
        f"""WITH gap_days AS (
            SELECT *, unnest(range(date_trunc('day', from_at), to_at, INTERVAL 1 DAY)) AS midnight
            FROM chosen_gaps
        )
        FROM (SELECT * EXCLUDE ({ACCOUNT}, any_day) FROM counted WHERE day IS NOT NULL)
        FULL JOIN (
            SELECT midnight::DATE AS day,
                sum(epoch(least(to_at, midnight + INTERVAL 1 DAY) - greatest(from_at, midnight))) / 3600
                    AS gap_hours
            FROM gap_days GROUP BY 1
        ) USING (day)
        ORDER BY day DESC""",
    )
    accounts = f"""
        SELECT * REPLACE (coalesce(name, account_id) AS name)
        FROM (SELECT * EXCLUDE (day, any_day) FROM counted WHERE account_id IS NOT NULL)
        FULL JOIN (
            SELECT {ACCOUNT}, coalesce(sum(hours), 0) AS gap_hours
            FROM chosen_accounts LEFT JOIN chosen_gaps USING ({ACCOUNT}) GROUP BY ALL
        ) USING ({ACCOUNT})
        LEFT JOIN {ACCOUNT_NAMES} USING ({ACCOUNT})"""
    return Rates(
        among=among,
        total=records(con, "FROM counted WHERE any_day AND account_id IS NULL")[0],
        every_day=days,
        days=page_of(days, filters.days_page, 10),
        accounts=read_page(
            con, accounts, f"deleted DESC, posts DESC, {ACCOUNT}", {}, filters.accounts_page, 15
        ),
    )
