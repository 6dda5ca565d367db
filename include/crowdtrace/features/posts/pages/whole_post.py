"""What a post's page shows besides its text: links, tags, mentions, what it quotes, and who passed it on."""

from collections import defaultdict

from crowdtrace.store.sql import Connection, records
from crowdtrace.web.toolkit.hiding import hide_names, mark_posts
from crowdtrace.web.toolkit.paging import Paged, Row, read_page

THIS_POST = "platform = $platform AND account_id = $account AND post_id = $post"
# Those that no later listing, and no verdict of the watch, has found gone.
STANDING_REPOSTS = """(
    FROM reposts ANTI JOIN (
        SELECT platform, repost_id FROM repost_removals WHERE removed = 'repost' AND restored_at IS NULL
    ) USING (platform, repost_id) WHERE missing_at IS NULL
)"""

_PARTS = " UNION ALL ".join(
    f"""SELECT platform, account_id, post_id, comment_id, is_current, '{kind}' AS kind, {value} AS value,
        {detail} AS detail
    FROM post_{kind}s WHERE {THIS_POST}
        AND (comment_id IS NULL OR list_contains($comments::VARCHAR[], comment_id))"""
    for kind, value, detail in (
        ("link", "url", "domain"),
        ("tag", "tag", "NULL"),
        ("mention", "handle", "user_id"),
    )
)
_POSTS = """SELECT platform, account_id, post_id, author_id, text, created_at, missing_at,
    coalesce(handle, account_id) AS name
FROM posts LEFT JOIN (SELECT platform, account_id, handle FROM accounts) USING (platform, account_id)
WHERE platform = $platform"""


def read_parts(con: Connection, key: Row, comments: list[Row], reveal: bool) -> dict[str | None, list[Row]]:
    """The links, tags and mentions of these comments by their ids, and those of the post under None."""
    shown = {**key, "comments": [comment["comment_id"] for comment in comments]}
    rows = records(con, f"FROM ({_PARTS}) ORDER BY NOT is_current, kind, value, detail", shown)
    parts = defaultdict(list)
    for part in mark_posts(con, rows, ("value", "detail"), reveal):
        parts[part["comment_id"]].append(part)
    return dict(parts)


def read_quoted(con: Connection, post: Row) -> Row | None:
    """The quoted post, if the store has it. Asking for this post's text does not show that one's."""
    if not post["quoted_id"] or post["hidden"]:
        return None
    asked = {"platform": post["platform"], "post": post["quoted_id"]}
    found = records(con, f"{_POSTS} AND post_id = $post ORDER BY account_id LIMIT 1", asked)
    return next(iter(mark_posts(con, found)), None)


def read_quotes(con: Connection, key: Row, number: int) -> Paged:
    asked = {"platform": key["platform"], "post": key["post"]}
    page = read_page(con, f"{_POSTS} AND quoted_id = $post", "created_at, post_id", asked, number, 10)
    mark_posts(con, page.rows)
    return page


def read_reposts(con: Connection, key: Row, number: int) -> Paged:
    standing = f"FROM {STANDING_REPOSTS} WHERE {THIS_POST}"
    page = read_page(con, standing, "created_at, user_id", key, number, 20)
    hide_names(con, page.rows, "user_id", "user_handle")
    return page
