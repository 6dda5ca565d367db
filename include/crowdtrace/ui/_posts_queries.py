"""The ranked list of posts."""

from typing import Literal

from pydantic import PositiveInt

from crowdtrace._settings import Period, Policy
from crowdtrace._time import utc_now
from crowdtrace.posts._ranking import rank_order
from crowdtrace.store._sql import Connection, records
from crowdtrace.ui._context import Parameters
from crowdtrace.ui._paging import Paged, Row, matching, read_page

CrawlState = Literal["complete", "partial", "uncrawled", "empty", "unavailable", "imported"]

_CONDITIONS = {
    "source": """
        batch_id IN (SELECT batch_id FROM batches WHERE stage = 'import' AND lower(source) = lower($source))
        OR EXISTS (
            FROM source_accounts named WHERE lower(source) = lower($source)
                AND named.platform = posts.platform AND named.account_id = posts.account_id
        )""",
    "account": """account_id IN (
        SELECT account_id FROM accounts
        WHERE account_id = trim($account) OR lower(ltrim(handle, '@')) = lower(ltrim(trim($account), '@'))
    )""",
    "since": "created_at >= $since",
    "until": "created_at < $until",
}
_NAMED_BY_A_SOURCE = "JOIN source_accounts USING (platform, account_id)"


class PostFilters(Parameters, Period, extra="ignore"):
    source: str | None = None
    account: str | None = None
    policy: Policy = "likes"
    state: CrawlState | None = None
    page: PositiveInt = 1


def read_ranked(con: Connection, filters: PostFilters, seed: int) -> Paged:
    con.execute("SET VARIABLE now = ?", [utc_now()])
    con.execute("SET VARIABLE seed = ?", [str(seed)])
    condition, parameters = matching(_CONDITIONS, dict(filters))
    posts = "posts"
    if filters.state == "imported":
        posts += f" ANTI {_NAMED_BY_A_SOURCE}"
    elif filters.state:
        parameters["state"] = filters.state
        in_state = f"FROM post_coverage SEMI {_NAMED_BY_A_SOURCE} WHERE state = $state"
        posts += f" SEMI JOIN ({in_state}) USING (platform, account_id, post_id)"
    # Only row numbers go through the sort. Texts and coverage are read for the one page.
    query = f"SELECT posts.rowid AS place FROM {posts} WHERE {condition}"
    page = read_page(con, query, f"{rank_order(filters.policy)}, platform", parameters, filters.page)
    page.rows = describe_posts(con, [row["place"] for row in page.rows])
    return page


def describe_posts(con: Connection, places: list[int]) -> list[Row]:
    """The posts with these row numbers, in that order, each with its account and how far it is crawled."""
    if not places:
        return []
    con.execute(
        f"""CREATE TEMP TABLE shown AS
        SELECT rowid AS place, * FROM posts WHERE rowid IN ({", ".join(map(str, places))})"""
    )
    rows = records(
        con,
        """SELECT shown.*, coalesce(handle, account_id) AS name, display_name, simulated, interactions,
            interactions_covered, if(named, coverage.state, 'imported') AS state
        FROM shown JOIN post_coverage coverage USING (platform, account_id, post_id)
        LEFT JOIN accounts USING (platform, account_id)
        LEFT JOIN (SELECT DISTINCT platform, account_id, true AS named FROM source_accounts)
            USING (platform, account_id)
        LEFT JOIN batches ON batches.batch_id = shown.batch_id""",
    )
    return sorted(rows, key=lambda row: places.index(row["place"]))


def read_choices(con: Connection) -> dict[str, list[str]]:
    """What the filters offer. Any other account can be typed."""
    queries = {
        "sources": "SELECT DISTINCT source FROM batches WHERE state IN ('published', 'released') ORDER BY 1",
        "accounts": "SELECT coalesce(handle, account_id) FROM accounts WHERE opted_out IS NOT true "
        "ORDER BY follower_count DESC, 1 LIMIT 200",
    }
    return {name: [row[0] for row in con.execute(query).fetchall()] for name, query in queries.items()}
