"""The ranked list of posts."""

from typing import Literal

from pydantic import PositiveInt

from crowdtrace.core.settings import Policy
from crowdtrace.core.time import utc_now
from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.posts.ranking import rank_order
from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.hiding import mark_posts
from crowdtrace.web.toolkit.paging import Paged, Row, matching, read_page
from crowdtrace.web.toolkit.selection import OF_ACCOUNT, OF_SOURCE, Selection, accounts_chosen

CrawlState = Literal["complete", "short", "partial", "uncrawled", "empty", "unavailable", "imported"]
PostTable = Literal["posts", "comments", "likes", "post_counts", "post_media"]

_CONDITIONS = {
    "source": OF_SOURCE,
    "account": OF_ACCOUNT,
    "since": "created_at >= $since",
    "until": "created_at < $until",
}
_NAMED_BY_A_SOURCE = "JOIN source_accounts USING (platform, account_id)"


class PostFilters(Selection):
    policy: Policy = "likes"
    state: CrawlState | None = None
    page: PositiveInt = 1


def read_ranked(con: Connection, filters: PostFilters, seed: int) -> Paged:
    posts, order, parameters = _choose(con, filters, seed)
    # Only row numbers go through the sort. Texts and coverage are read for the one page.
    page = read_page(con, f"SELECT posts.rowid AS place {posts}", order, parameters, filters.page)
    page.rows = describe_posts(con, [row["place"] for row in page.rows])
    return page


def list_ranked(con: Connection, filters: PostFilters, seed: int, table: PostTable) -> ExportQuery:
    posts, order, parameters = _choose(con, filters, seed)
    query = f"SELECT posts.* {posts} ORDER BY {order}"
    if table != "posts":
        query = f"FROM {table} SEMI JOIN (SELECT posts.* {posts}) USING (platform, account_id, post_id)"
    return ExportQuery(table, query, parameters, (table,), filters.asked, accounts_chosen(con, filters))


def _choose(con: Connection, filters: PostFilters, seed: int) -> tuple[str, str, dict[str, object]]:
    """The query from its FROM on, its order and its parameters."""
    con.execute("SET VARIABLE now = ?", [utc_now()])
    con.execute("SET VARIABLE seed = ?", [str(seed)])
    condition, parameters = matching(_CONDITIONS, dict(filters))
    posts = "posts"
    if filters.state == "imported":
        posts += f" ANTI {_NAMED_BY_A_SOURCE}"
    elif filters.state in ("empty", "uncrawled"):
        # Most posts are so, and matching them all with `post_coverage` is slow.
        posts += f" SEMI {_NAMED_BY_A_SOURCE} ANTI JOIN post_crawls USING (platform, account_id, post_id)"
        if filters.state == "uncrawled":
            posts += " ANTI JOIN internal.gone_posts USING (platform, account_id, post_id)"
        is_empty = "IS true" if filters.state == "empty" else "IS NOT true"
        condition += f" AND (like_count = 0 AND comment_count = 0) {is_empty}"
    elif filters.state:
        parameters["state"] = filters.state
        in_state = f"FROM post_coverage SEMI {_NAMED_BY_A_SOURCE} WHERE state = $state"
        posts += f" SEMI JOIN ({in_state}) USING (platform, account_id, post_id)"
    return f"FROM {posts} WHERE {condition}", f"{rank_order(filters.policy)}, platform", parameters


def describe_posts(con: Connection, places: list[int], reveal: bool = False) -> list[Row]:
    """The posts with these row numbers, in that order, each with its account and how far it is crawled."""
    if not places:
        return []
    con.execute(
        f"""CREATE TEMP TABLE shown AS
        SELECT rowid AS place, * FROM posts WHERE rowid IN ({", ".join(map(str, places))})"""
    )
    rows = records(
        con,
        """SELECT shown.*, coalesce(handle, account_id) AS name, display_name, follower_count, simulated,
            interactions, interactions_covered, interactions_unlisted,
            if(named, coverage.state, 'imported') AS state
        FROM shown JOIN post_coverage coverage USING (platform, account_id, post_id)
        LEFT JOIN accounts USING (platform, account_id)
        LEFT JOIN (SELECT DISTINCT platform, account_id, true AS named FROM source_accounts)
            USING (platform, account_id)
        LEFT JOIN batches ON batches.batch_id = shown.batch_id""",
    )
    return mark_posts(con, sorted(rows, key=lambda row: places.index(row["place"])), reveal=reveal)
