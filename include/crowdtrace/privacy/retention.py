"""Retention periods. They take words, images and likes, and never a post's row or a mark of progress.

So the harvest, the crawl and the watch decide just as they would have, and rates of deletion stay right.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from crowdtrace.core.damaged import remove_damaged
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.publishing import count_stored
from crowdtrace.maintenance.settings import MaintenanceSettings
from crowdtrace.pipeline.repair import withdraw_damaged
from crowdtrace.search.index import refresh_index
from crowdtrace.search.marker import remove_marker
from crowdtrace.store.connection import writing
from crowdtrace.store.sql import Connection, scalar
from crowdtrace.store.tables import BY_RETENTION

_POST = "platform, account_id, post_id"
_OF_EXPIRED = f"({_POST}) IN (SELECT ({_POST}) FROM expired)"
_WITHOUT_BODIES = """to_json(list_transform(evidence::JSON[], lambda reply: if(
    json_exists(reply, 'body') OR json_exists(reply, 'body_base64'),
    json_merge_patch(reply, '{"body": "", "body_base64": null}'), reply)))"""
_HAS_BODIES = """len(list_filter(
    evidence::JSON[], lambda reply: (reply->>'body') != '' OR json_exists(reply, 'body_base64'))) > 0"""
# For each table, the rows that go with the text of a post, and what is left of them. None leaves no row.
_WITH_THE_TEXT = {
    "posts": ("text IS NOT NULL", "NULL AS text"),
    "post_media": ("true", None),
    "internal.texts": ("true", None),
    "saved_images": (
        "state = 'saved'",
        "'skipped' AS state, NULL AS file, NULL AS bytes, 'its retention period is over' AS problem",
    ),
    "lookups": (_HAS_BODIES, f"{_WITHOUT_BODIES} AS evidence"),
    "internal.verdicts": (_HAS_BODIES, f"{_WITHOUT_BODIES} AS evidence"),
}


def apply_retention(home: Home, dry_run: bool = False, now: datetime | None = None) -> Iterator[str]:
    now, periods = now or utc_now(), home.settings_of(MaintenanceSettings).retention
    if not periods.model_dump(exclude_none=True):
        yield "No retention period is set, so all collected data stays."
        return
    with writing(home) as con:
        for name, days in periods:
            con.execute(f"SET VARIABLE {name} = ?::TIMESTAMPTZ", [days and now - timedelta(days=days)])
        images = _saved_files(con)
        removed = _expire(con)
        if dry_run:
            con.execute("ROLLBACK; BEGIN")
        else:
            for reason, rows in removed.items():
                record = [f"{BY_RETENTION}{now:%Y%m%d-%H%M%S}", reason, rows]
                con.execute(
                    "INSERT INTO dropped_records (batch_id, reason, records) VALUES (?, ?, ?)", record
                )
            # Before the commit: after a kill, the next run finds the same rows and finishes the work.
            for file in images - _saved_files(con):
                if (path := (home.path / file).resolve()).is_relative_to((home.path / "images").resolve()):
                    path.unlink(missing_ok=True)
            if "posts: text removed" in removed:
                remove_marker(home.path / "search")
    if "posts: text removed" in removed and not dry_run:
        refresh_index(home)
    lead = "Retention would change" if dry_run else "Retention changed"
    yield f"{lead} {counted(removed.total(), 'row')}."
    yield from (f"  {rows:,} in {reason}" for reason, rows in removed.items())
    if not dry_run:
        withdraw_damaged(home)
        shortest = timedelta(days=min(days for _, days in periods if days))
        if damaged := remove_damaged(home, now - shortest):
            yield f"Removed what was set aside as damaged, past the shortest period: {damaged:,}."


def _expire(con: Connection) -> Counter[str]:
    _select_expired_posts(con)
    removed = Counter[str]()
    for table, (condition, left) in _WITH_THE_TEXT.items():
        what = (
            "rows" if left is None else {"posts": "text", "saved_images": "files"}.get(table, "raw replies")
        )
        removed[f"{table}: {what} removed"] = _change(con, table, f"{_OF_EXPIRED} AND {condition}", left)
    # A repost has no row in `posts`.
    for table in ("lookups", "internal.verdicts"):
        of_reposts = f"""{_older_than("deleted_text_days")}
            AND rowid IN (SELECT asked.rowid FROM {table} asked ANTI JOIN posts USING ({_POST}))"""
        condition, left = _WITH_THE_TEXT[table]
        removed[f"{table}: raw replies removed"] += _change(con, table, f"{of_reposts} AND {condition}", left)
    removed["comments: text removed"] = _change(
        con, "comments", f"text IS NOT NULL AND rowid IN ({_expired_comments()})", "NULL AS text"
    )
    old_batch = """batch_id IN (
        SELECT batch_id FROM batches WHERE decided_at < getvariable('text_days') AND state != 'held')"""
    removed["set_aside: records removed"] = _change(
        con, "set_aside", f"record != '' AND {old_batch}", "'' AS record"
    )
    # A failed row may be a post, a deleted one or a like, so the shortest period ends it.
    past_any = """batch_id IN (SELECT batch_id FROM batches WHERE state != 'held' AND decided_at
        < greatest(getvariable('text_days'), getvariable('deleted_text_days'), getvariable('likes_days')))"""
    removed["failed_rows: records removed"] = _change(
        con, "failed_rows", f"record != '' AND {past_any}", "'' AS record"
    )
    removed["likes: rows removed"] = _change(con, "likes", _older_than("likes_days"), None)
    if removed["likes: rows removed"]:
        count_stored(con)
    con.execute("DROP TABLE expired; DROP TABLE missing")
    return +removed


def _older_than(period: str) -> str:
    """An import's rows may be dated years back, so their batch must be as old. Null if no period is set."""
    limit = f"getvariable('{period}')"
    recent = f"SELECT batch_id FROM batches WHERE decided_at >= {limit}"
    return f"(observed_at < {limit} AND batch_id NOT IN ({recent}))"


def _select_expired_posts(con: Connection) -> None:
    con.execute(
        f"""CREATE TEMP TABLE missing AS
        SELECT {_POST}, max(found_at) AS found_at FROM (
            SELECT {_POST}, greatest(first_missing_at, confirmed_at) AS found_at
            FROM deletions WHERE restored_at IS NULL
            UNION ALL SELECT {_POST}, first_missing_at FROM suspects
            UNION ALL SELECT {_POST}, missing_at FROM posts WHERE missing_at IS NOT NULL
        ) GROUP BY ALL"""
    )
    # Polls store a post only when it changes, so one that a recent poll listed counts as just collected.
    con.execute(
        f"""CREATE TEMP TABLE expired AS
        WITH polled AS (
            SELECT {_POST}, max(observed_at) AS polled_at FROM (
                SELECT platform, account_id, unnest(post_ids) AS post_id, observed_at FROM internal.timelines
                UNION ALL SELECT {_POST}, observed_at FROM internal.sightings WHERE kind = 'listed'
            ) GROUP BY ALL
        ), dated AS (
            SELECT {_POST}, batch_id, greatest(observed_at, polled_at, found_at) AS observed_at,
                missing.post_id IS NOT NULL AS is_missing
            FROM posts LEFT JOIN missing USING ({_POST}) LEFT JOIN polled USING ({_POST})
        )
        SELECT {_POST} FROM dated
        WHERE if(is_missing, {_older_than("deleted_text_days")}, {_older_than("text_days")})"""
    )


def _expired_comments() -> str:
    """A comment has its post's period. If it has itself gone missing, `deleted_text_days` ends it too."""
    return f"""
        SELECT place FROM (
            SELECT comments.rowid AS place, batch_id, greatest(observed_at, found_at) AS observed_at,
                missing.post_id IS NOT NULL AS is_missing
            FROM comments LEFT JOIN missing USING ({_POST})
        ) WHERE if(is_missing, {_older_than("deleted_text_days")}, {_older_than("text_days")})
        UNION ALL
        SELECT place FROM (
            SELECT c.rowid AS place, batch_id, greatest(missing_at, found_at) AS observed_at
            FROM comments c LEFT JOIN missing m ON m.platform = c.platform AND m.post_id = c.comment_id
        ) WHERE {_older_than("deleted_text_days")}"""


def _change(con: Connection, table: str, condition: str, left: str | None) -> int:
    # Rows are replaced, since DuckDB holds every updated value in memory until the commit.
    con.execute(f"CREATE TEMP TABLE changed AS SELECT rowid AS place FROM {table} WHERE {condition}")
    chosen = f"FROM {table} WHERE rowid IN (SELECT place FROM changed)"
    if left:
        con.execute(f"INSERT INTO {table} SELECT * REPLACE ({left}) {chosen}")
    rows: int = scalar(con, f"DELETE {chosen}")
    con.execute("DROP TABLE changed")
    return rows


def _saved_files(con: Connection) -> set[str]:
    """Posts that show the same image share its file."""
    return {row[0] for row in con.execute("SELECT file FROM saved_images WHERE state = 'saved'").fetchall()}
