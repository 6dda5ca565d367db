"""The Posts page: the ranked list, and each post down to its comments and likes."""

from collections import defaultdict
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import PositiveInt

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Policy
from crowdtrace.core.time import utc_now
from crowdtrace.exports.tables import ExportQuery
from crowdtrace.features.posts.labels import described_labels
from crowdtrace.features.posts.pages.groups import OF_ATTRIBUTE, Groups, read_groups
from crowdtrace.features.posts.pages.selection import (
    OF_ACCOUNT,
    OF_SOURCE,
    Selection,
    accounts_chosen,
    read_choices,
)
from crowdtrace.features.posts.pages.whole_post import (
    THIS_POST,
    read_parts,
    read_quoted,
    read_quotes,
    read_reposts,
)
from crowdtrace.features.posts.ranking import rank_order
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import Connection, literal, records, scalar
from crowdtrace.web.toolkit.charts import COUNT_AXIS, TIME_AXIS, Chart, chart, trace
from crowdtrace.web.toolkit.context import CurrentHome, Parameters
from crowdtrace.web.toolkit.downloads import AskedDownload, asked_table
from crowdtrace.web.toolkit.hiding import hide_names, mark_posts
from crowdtrace.web.toolkit.paging import Paged, Row, matching, page_of, read_page
from crowdtrace.web.toolkit.render import render

CrawlState = Literal[
    "complete", "short", "partial", "uncrawled", "empty", "unavailable", "imported", "quoting"
]
PostTable = Literal[
    "posts",
    "comments",
    "likes",
    "reposts",
    "post_counts",
    "post_media",
    "post_links",
    "post_tags",
    "post_mentions",
]

_CONDITIONS = {
    "source": OF_SOURCE,
    "account": OF_ACCOUNT,
    "attribute": OF_ATTRIBUTE,
    "since": "created_at >= $since",
    "until": "created_at < $until",
}
_NAMED_BY_A_SOURCE = "JOIN source_accounts USING (platform, account_id)"


class PostFilters(Selection):
    policy: Policy = "likes"
    state: CrawlState | None = None
    group: str | None = None
    page: PositiveInt = 1


def read_ranked(con: Connection, filters: PostFilters, seed: int) -> Paged:
    posts, order, parameters = _choose(con, filters, seed)
    # Only row numbers go through the sort. Texts and coverage are read for the one page.
    page = read_page(con, f"SELECT posts.rowid AS place {posts}", order, parameters, filters.page)
    page.rows = describe_posts(con, [row["place"] for row in page.rows])
    return page


def group_posts(con: Connection, filters: PostFilters) -> Groups | None:
    posts, _, parameters = _choose(con, filters, 0)
    figures = """count(*) AS posts, sum(like_count) AS like_count, sum(comment_count) AS comment_count,
        sum(repost_count) AS repost_count"""
    return read_groups(con, filters.group, f"SELECT posts.* {posts}", figures, parameters)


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
    if filters.state in ("imported", "quoting"):
        crawled = "SEMI" if filters.state == "quoting" else "ANTI"
        posts += (
            f" ANTI {_NAMED_BY_A_SOURCE} {crawled} JOIN (FROM batches WHERE stage = 'crawl') USING (batch_id)"
        )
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
            CASE WHEN named THEN coverage.state WHEN stage = 'crawl' THEN 'quoting' ELSE 'imported' END
                AS state
        FROM shown JOIN post_coverage coverage USING (platform, account_id, post_id)
        LEFT JOIN accounts USING (platform, account_id)
        LEFT JOIN (SELECT DISTINCT platform, account_id, true AS named FROM source_accounts)
            USING (platform, account_id)
        LEFT JOIN batches ON batches.batch_id = shown.batch_id""",
    )
    return mark_posts(con, sorted(rows, key=lambda row: places.index(row["place"])), reveal=reveal)


class PostKey(Parameters):
    platform: str
    account: str
    post: str
    # The reader asks to see withdrawn text.
    reveal: bool = False

    @property
    def key(self) -> Row:
        return self.model_dump(include={"platform", "account", "post"})


class PostAddress(PostKey):
    # A comment's id, to list its likes in place of the post's.
    likes_of: str | None = None
    comments_page: PositiveInt = 1
    likes_page: PositiveInt = 1
    history_page: PositiveInt = 1
    reposts_page: PositiveInt = 1
    quotes_page: PositiveInt = 1


def read_post(con: Connection, address: PostAddress) -> Row | None:
    """What post.html shows."""
    key = address.key
    place = scalar(con, f"SELECT rowid FROM posts WHERE {THIS_POST}", key)
    if place is None:
        return None
    subject = {**key, "comment": address.likes_of}
    likes = (
        f"FROM likes WHERE {THIS_POST} AND comment_id IS NOT DISTINCT FROM $comment AND missing_at IS NULL"
    )
    liked = records(con, f"FROM comments WHERE {THIS_POST} AND comment_id = $comment", subject)
    if address.likes_of and not liked:
        return None
    history = records(con, f"FROM post_counts WHERE {THIS_POST} ORDER BY observed_at DESC", key)
    post = describe_posts(con, [place], address.reveal)[0]
    media = records(con, f"FROM post_media WHERE {THIS_POST} ORDER BY position", key)
    comments = _read_thread(con, key, address.comments_page)
    comments.rows = _mark_comments(con, comments.rows, address.reveal)
    likers = read_page(con, likes, "created_at, user_id", subject, address.likes_page, 20)
    hide_names(con, likers.rows, "user_id", "user_handle")
    return {
        "post": post,
        "crawl": next(iter(records(con, f"FROM post_crawls WHERE {THIS_POST}", key)), None),
        "media": [] if post["hidden"] else mark_posts(con, media, ("url", "alt_text"), address.reveal),
        "parts": read_parts(con, key, comments.rows, address.reveal),
        "quoted": read_quoted(con, post),
        "quotes": read_quotes(con, key, address.quotes_page),
        "reposts": read_reposts(con, key, address.reposts_page),
        "history": page_of(history, address.history_page, 10),
        "labels": records(
            con, f"FROM {described_labels()} WHERE {THIS_POST} ORDER BY applied_at DESC, value", key
        ),
        "trend": history[::-1],
        "comments": comments,
        "missing_comments": scalar(con, f"SELECT count(missing_at) FROM comments WHERE {THIS_POST}", key),
        "likes": likers,
        "liked_comment": next(iter(_mark_comments(con, liked, address.reveal)), None),
    }


def list_parts(address: PostKey, table: str) -> ExportQuery:
    """One post's rows of a table."""
    account = f"SELECT {literal(address.platform)} AS platform, {literal(address.account)} AS account_id"
    return ExportQuery(table, f"FROM {table} WHERE {THIS_POST}", address.key, (table,), address.key, account)


def _mark_comments(con: Connection, comments: list[Row], reveal: bool) -> list[Row]:
    return hide_names(con, mark_posts(con, comments, reveal=reveal), "author_id", "author_handle")


def _read_thread(con: Connection, key: Row, number: int) -> Paged:
    parents = f"SELECT comment_id, parent_id FROM comments WHERE {THIS_POST} ORDER BY created_at, comment_id"
    page = page_of(_in_thread_order(dict(con.execute(parents, key).fetchall())), number, 25)
    levels = dict(page.rows)
    found = records(
        con,
        f"""SELECT comments.*, coalesce(likes_collected, 0) AS likes_collected FROM comments
        LEFT JOIN (
            SELECT comment_id, count(*) AS likes_collected FROM likes
            WHERE {THIS_POST} AND missing_at IS NULL GROUP BY 1
        ) USING (comment_id)
        WHERE {THIS_POST} AND list_contains($shown::VARCHAR[], comment_id)""",
        {**key, "shown": list(levels)},
    )
    by_id = {row["comment_id"]: row for row in found}
    page.rows = [{**by_id[comment], "level": level} for comment, level in levels.items()]
    return page


def _in_thread_order(parents: dict[str, str | None]) -> list[tuple[str, int]]:
    """Each comment with its level, followed by its replies. One whose parent is missing starts a thread."""
    replies = defaultdict(list)
    for comment, parent in parents.items():
        replies[parent].append(comment)
    levels: dict[str, int] = {}
    # The others are tried last, so that comments that name each other as parents still show.
    for start in sorted(parents, key=lambda comment: parents[comment] in parents):
        waiting = [(start, 0)]
        while waiting:
            comment, level = waiting.pop()
            if comment not in levels:
                levels[comment] = level
                waiting += [(reply, level + 1) for reply in reversed(replies[comment])]
    return list(levels.items())


router = APIRouter()

_AskedTable = Annotated[PostTable, asked_table(PostTable)]


@router.get("")
def ranked(request: Request, home: CurrentHome, filters: Annotated[PostFilters, Query()]) -> Response:
    with reading(home) as con:
        posts = read_ranked(con, filters, _seed(home, filters))
        choices, groups = read_choices(con), group_posts(con, filters)
    return render(request, "posts.html", groups=groups, posts=posts, filters=filters, choices=choices)


@router.get("/post")
def post(request: Request, home: CurrentHome, address: Annotated[PostAddress, Query()]) -> Response:
    with reading(home) as con:
        details = read_post(con, address)
    if details is None:
        raise HTTPException(
            404, f"The store has no such {'post or comment' if address.likes_of else 'post'}."
        )
    return render(request, "post.html", details=details, history_chart=_history_chart(details["trend"]))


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
