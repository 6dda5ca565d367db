"""Finding what the store has that the index may lack, and copying it out so that the store is soon free.

The index keeps small lists as it last saw them: the published batches, the standing deletions, the handles,
and the posts and people whose text is withheld. Comparing them with the store's assumes nothing about clocks,
or the order of publishing. Comments have no history of observations, so their index keeps a hash of each.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crowdtrace.core.features import offered
from crowdtrace.core.home import Home
from crowdtrace.privacy.visibility import find_withdrawn, with_reasons
from crowdtrace.search.documents import Entry, entries_query
from crowdtrace.search.marker import Stamp, store_stamp
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import POSTED_AT, Connection, literal, read_parquet, scalar, scratch

# The most posts to copy while the store's lock is held.
PART_POSTS = 1_000_000
_CHUNK_POSTS = 5_000
_KEY = "platform, account_id, post_id"
_CONTENT = "text, parts_seen_at IS NOT NULL AS has_parts, batch_id"
_LISTS = {
    "batches": """SELECT batch_id, decided_at, simulated, row_counts['posts'] AS posts FROM batches
        WHERE state IN ('published', 'released') AND row_counts['posts'] > 0""",
    "deletions": " UNION ALL ".join(f"({query})" for query in offered("REMOVED_POSTS")),
    "handles": "SELECT platform, account_id, handle FROM accounts WHERE handle IS NOT NULL",
    "withdrawn_posts": "FROM withdrawn_posts",
    "withdrawn_accounts": "FROM withdrawn_accounts",
}
_WITHDRAWN = ("withdrawn_posts", "withdrawn_accounts")
_WITHDRAWN_BY = (
    ("withdrawn_posts", "post_id"),
    ("withdrawn_accounts", "account_id"),
    ("withdrawn_accounts", "author_id"),
)


class OtherStoreError(Exception):
    """The index holds something that the store does not, so it cannot catch up."""


@dataclass(frozen=True)
class Changes:
    home: Home
    # The folders of the lists: as the index last saw them, and as the store has them now.
    seen: Path
    now: Path
    stamp: Stamp | None
    stored: int
    every_post: bool
    # With several parts, the store may change between them, and another round must follow.
    parts: int

    def entries(self) -> Iterator[list[Entry]]:
        """The posts that may have changed, as they are now, a few thousand at a time."""
        for part in range(self.parts):
            if part:
                with reading(self.home) as con:
                    self.copy_posts(con, part)
            with scratch(self.home) as con:
                for name in ("posts", *_WITHDRAWN):
                    con.execute(f"CREATE VIEW {name} AS FROM {_parquet(self.now, name)}")
                con.execute(
                    f"""CREATE VIEW found AS SELECT *, NULL::VARCHAR AS comment_id
                    FROM {with_reasons("posts", {"author_id"})}
                    LEFT JOIN {_parquet(self.now, "batches")} USING (batch_id)
                    LEFT JOIN {_parquet(self.now, "deletions")} USING ({_KEY})
                    LEFT JOIN {_parquet(self.now, "handles")} USING (platform, account_id)"""
                )
                yield from _entries(con, of_comments=False)

    def copy_posts(self, con: Connection, part: int) -> None:
        # Row numbers would be a cheaper way to divide the posts, but publishing moves rows.
        in_part = f"hash(post_id) % {self.parts} = {part}" if self.parts > 1 else "true"
        posts = f"SELECT {_KEY}, author_id, created_at, {POSTED_AT} AS posted_at, {_CONTENT} FROM posts"
        query = f"{posts} WHERE {in_part}"
        if not self.every_post:
            query = f"""
                {posts} SEMI JOIN (
                    SELECT {_KEY} FROM ({_observations(self.seen, self.now)}) WHERE {in_part}
                    UNION ALL SELECT {_KEY} FROM ({_differences(self.seen, self.now, "deletions")})
                ) USING ({_KEY}) WHERE {in_part}
                UNION {posts} SEMI JOIN ({_differences(self.seen, self.now, "handles")})
                    USING (platform, account_id) WHERE {in_part}"""
            for name, column in _WITHDRAWN_BY:
                query += f""" UNION {posts} SEMI JOIN ({_differences(self.seen, self.now, name)}) w
                    ON (w.platform, w.id) = (posts.platform, posts.{column}) WHERE {in_part}"""
        _copy(con, _with_parts(query, _KEY, "comment_id IS NULL"), self.now, "posts")

    def keep_lists(self) -> None:
        for name in _LISTS:
            (self.now / f"{name}.parquet").replace(self.seen / f"{name}.parquet")


def find_changes(home: Home, seen: Path, now: Path, *, from_nothing: bool) -> Changes:
    """Compare the lists, and copy out the first part of the posts under the same lock."""
    with reading(home) as con:
        find_withdrawn(con)
        for name, query in _LISTS.items():
            _copy(con, query, now, name)
        stored = scalar(con, "SELECT count(*) FROM posts")
        changed = None if from_nothing else _count_changes(con, seen, now)
        parts = math.ceil((stored if changed is None else changed) / PART_POSTS)
        changes = Changes(home, seen, now, store_stamp(home), stored, changed is None, parts)
        if parts:
            changes.copy_posts(con, 0)
    return changes


@dataclass(frozen=True)
class CommentChanges:
    home: Home
    seen: Path
    now: Path
    stamp: Stamp | None
    stored: int
    parts: int = 1

    def entries(self) -> Iterator[list[Entry]]:
        with scratch(self.home) as con:
            con.execute(f"CREATE VIEW found AS FROM {_parquet(self.now, 'comments')}")
            yield from _entries(con, of_comments=True)

    def keep_lists(self) -> None:
        (self.now / "hashes.parquet").replace(self.seen / "hashes.parquet")


def find_comment_changes(home: Home, seen: Path, now: Path, *, from_nothing: bool) -> CommentChanges:
    """Copy out each comment of which anything differs that the index holds."""
    comments = f"""
        SELECT * EXCLUDE (batch_id) FROM (
            SELECT {_KEY}, comment_id, author_id, author_handle, created_at, withheld, {_CONTENT}
            FROM {with_reasons("comments", {"comment_id", "author_id", "text"})}
        )
        LEFT JOIN (SELECT batch_id, simulated FROM batches) USING (batch_id)
        LEFT JOIN (SELECT {_KEY}, {POSTED_AT} AS posted_at FROM posts) USING ({_KEY})
        LEFT JOIN ({_LISTS["deletions"]}) USING ({_KEY})
        LEFT JOIN ({_LISTS["handles"]}) USING (platform, account_id)"""
    whole = _with_parts(comments, f"{_KEY}, comment_id", "comment_id IS NOT NULL")
    unseen = "true" if from_nothing else f"hash(whole) NOT IN (FROM {_parquet(seen, 'hashes')})"
    with reading(home) as con:
        find_withdrawn(con)
        _copy(con, f"SELECT hash(whole) AS hash FROM ({whole}) AS whole", now, "hashes")
        _copy(con, f"FROM ({whole}) AS whole WHERE {unseen}", now, "comments")
        return CommentChanges(
            home, seen, now, store_stamp(home), scalar(con, "SELECT count(*) FROM comments")
        )


def _with_parts(rows: str, key: str, condition: str) -> str:
    """These posts or comments, each with its current `tags` and `links`."""
    joins = "".join(
        f""" LEFT JOIN (
            SELECT {key}, list_sort(list({column})) AS {name} FROM post_{name} SEMI JOIN chosen USING ({key})
            WHERE is_current AND {condition} GROUP BY ALL
        ) USING ({key})"""
        for name, column in (("tags", "tag"), ("links", "url"))
    )
    return f"WITH chosen AS ({rows}) FROM chosen {joins}"


def _entries(con: Connection, *, of_comments: bool) -> Iterator[list[Entry]]:
    result = con.execute(entries_query(of_comments=of_comments))
    while rows := result.fetchmany(_CHUNK_POSTS):
        yield [Entry(*row) for row in rows]


def _count_changes(con: Connection, seen: Path, now: Path) -> int | None:
    """About how many posts may have changed, or None if any of them may have."""
    if scalar(con, f"SELECT count(*) FROM ({_only_in(seen, now, 'batches')})"):
        raise OtherStoreError
    published: int = scalar(con, f"SELECT coalesce(sum(posts), 0) FROM ({_only_in(now, seen, 'batches')})")
    # Of two observations at one instant, only one is recorded, though the other may have given the text.
    if published and published != scalar(con, f"SELECT count(*) FROM ({_observations(seen, now)})"):
        return None
    others: list[int] = [
        scalar(con, f"SELECT count(*) FROM ({_differences(seen, now, name)})")
        for name in ("deletions", "handles", *_WITHDRAWN)
    ]
    return published + sum(others)


def _observations(seen: Path, now: Path) -> str:
    # posts.batch_id would not do: an older observation can fill in the text without becoming the newest.
    return f"FROM post_counts SEMI JOIN ({_only_in(now, seen, 'batches')}) USING (batch_id)"


def _differences(seen: Path, now: Path, name: str) -> str:
    return f"({_only_in(seen, now, name)}) UNION ALL ({_only_in(now, seen, name)})"


def _only_in(one: Path, other: Path, name: str) -> str:
    return f"FROM {_parquet(one, name)} EXCEPT FROM {_parquet(other, name)}"


def _parquet(folder: Path, name: str) -> str:
    return f"{read_parquet(folder / f'{name}.parquet')} AS {name}"


def _copy(con: Connection, query: str, folder: Path, name: str) -> None:
    con.execute(f"COPY ({query}) TO {literal(folder / f'{name}.parquet')} (FORMAT parquet)")
