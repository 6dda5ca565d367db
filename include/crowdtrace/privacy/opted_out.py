"""People who have opted out since their rows were stored: what is held, and what an export gets."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from crowdtrace.privacy.raw import ids_in
from crowdtrace.privacy.visibility import OPTED_OUT, OPTED_OUT_PEOPLE, find_withdrawn, with_reasons
from crowdtrace.store.schema import column_types
from crowdtrace.store.sql import Connection, identifier, scalar

# What is null in their rows. The rows stay, so that counts do.
_OF_POSTS = {
    "posts": ("text",),
    "post_media": ("url", "alt_text"),
    "saved_images": ("url", "file"),
    "post_versions": ("text",),
    "post_edits": ("old_text", "new_text"),
    "comments": ("text",),
}
# The id and the handle of who made a like, or a comment.
_NAMES = (("user_id", "user_handle"), ("author_id", "author_handle"))
_WITH_EVIDENCE = ("deletions", "lookups", "repost_removals", "account_events")
# The tables that `without_opted_out` covers, and the internal ones that hold the same text.
WITH_PERSONAL_DATA = frozenset(
    {*_OF_POSTS, *_WITH_EVIDENCE, "likes", "set_aside", "texts", "fresh_texts", "verdicts"}
)
_MARK = f"[withheld, as {OPTED_OUT}]"

# One row for each of them of whom the store holds anything.
HELD_OF_OPTED_OUT = f"""
SELECT platform, id, handle, count(*) FILTER (kind = 'post') AS posts,
    count(*) FILTER (kind = 'comment') AS comments, count(*) FILTER (kind = 'like') AS likes
FROM (
    SELECT platform, account_id AS id, 'post' AS kind FROM posts
    UNION ALL SELECT platform, author_id, 'post' FROM posts WHERE author_id != account_id
    UNION ALL SELECT platform, author_id, 'comment' FROM comments
    UNION ALL SELECT platform, user_id, 'like' FROM likes
)
JOIN {OPTED_OUT_PEOPLE} USING (platform, id)
LEFT JOIN (SELECT platform, account_id AS id, handle FROM accounts) USING (platform, id)
GROUP BY ALL"""


def count_opted_out(con: Connection) -> int:
    count: int = scalar(con, f"SELECT count(*) FROM {OPTED_OUT_PEOPLE}")
    return count


def remark_on_opted_out(people: int) -> str:
    return (
        f"People who have opted out: {people:,}. Any text of theirs is withheld, and their comments and "
        "likes do not name them."
    )


def unnamed(column: str, columns: Collection[str]) -> str:
    """SQL for one of the `columns` of a row `t`. It is null where it names someone who opted out."""
    for person, handle in _NAMES:
        if column in (person, handle) and handle in columns:
            theirs = f"EXISTS (FROM {OPTED_OUT_PEOPLE} p WHERE (p.platform, p.id) = (t.platform, t.{person}))"
            return f"if({theirs}, NULL, {column}) AS {column}"
    return identifier(column)


@contextmanager
def without_opted_out(con: Connection) -> Iterator[None]:
    """Within the block, the name of a table means a view of it that withholds what is theirs.

    So no renaming, joining or concatenating in a query gets it out. A view has no `rowid`, so a page that
    chooses posts by row number must do so before the block.
    """
    find_withdrawn(con, ids=())
    con.execute(f"CREATE OR REPLACE TEMP TABLE opted_out AS FROM {OPTED_OUT_PEOPLE}")
    views = dict(_views(f"{identifier(scalar(con, 'SELECT current_database()'))}.main"))
    for name, query in views.items():
        con.execute(f"CREATE TEMP VIEW {name} AS {query}")
    yield
    for name in views:
        con.execute(f"DROP VIEW temp.main.{name}")


def _views(store: str) -> Iterator[tuple[str, str]]:
    def blanking(table: str, texts: tuple[str, ...] = (), theirs: str = "") -> str:
        columns = column_types()[table]
        return ", ".join(
            f'if({theirs}, NULL, "{name}") AS "{name}"' if name in texts else unnamed(name, columns)
            for name in columns
        )

    for table, columns in _OF_POSTS.items():
        rows = with_reasons(f"{store}.{table}", column_types()[table].keys() & {"author_id", "comment_id"})
        yield table, f"SELECT {blanking(table, columns, f'withheld = {OPTED_OUT!r}')} FROM {rows} t"
    yield "likes", f"SELECT {blanking('likes')} FROM {store}.likes t"
    named = _names_one("concat_ws(' ', t.location, t.record)")
    yield "set_aside", f"SELECT {blanking('set_aside', ('record',), named)} FROM {store}.set_aside t"
    # A binary reply is known by its address.
    named = _names_one("concat_ws(' ', t.account_id, coalesce(reply->>'body', reply->>'url'))")
    replies = f"""(
        SELECT to_json(list(
            if({named}, json_merge_patch(reply, {{body: '{_MARK}', body_base64: NULL}}::JSON), reply)
            ORDER BY place
        )) FROM unnest(t.evidence::JSON[]) WITH ORDINALITY AS replies(reply, place)
    )"""
    for table in _WITH_EVIDENCE:
        yield table, f"SELECT * REPLACE (coalesce({replies}, evidence) AS evidence) FROM {store}.{table} t"


def _names_one(raw: str) -> str:
    return f"EXISTS (FROM unnest({ids_in(raw)}) AS ids(id) JOIN opted_out o ON ids.id = lower(o.id))"
