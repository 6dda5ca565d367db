"""Filling the store as the watch would."""

import json
import secrets
from datetime import timedelta

from crowdtrace.core.time import utc_now
from crowdtrace.store.connection import writing
from tests.support import NOON


def delete(home, posts, cause="moderator", **batch):
    """Publish a verdict on each post, in place of any earlier one. `posts` maps ids to texts."""
    with writing(home) as con:
        _add_verdicts(con, _add_batch(con, **batch), posts, cause)


def hold(home, count, **batch):
    with writing(home) as con:
        batch_id = _add_batch(con, state="held", count=count, **batch)
        con.execute(
            "INSERT INTO quality_results VALUES (?, 'verdicts', 'burst', 'blocking', false, 0.9, 'at most', "
            "0.2, 'share', 'The share of posts lost at once', now(), NULL)",
            [batch_id],
        )
    return batch_id


def release(home, batch_id, posts):
    with writing(home) as con:
        con.execute(
            "UPDATE batches SET state = 'released', decided_at = now() WHERE batch_id = ?", [batch_id]
        )
        _add_verdicts(con, batch_id, posts, "unknown")


def restore(home, post_id):
    with writing(home) as con:
        con.execute(
            "INSERT INTO internal.suspicions (platform, account_id, post_id, episode, seen_again_at, "
            "batch_id) VALUES ('test', 'a', ?, 1, ?, ?)",
            [post_id, NOON + timedelta(hours=2), _add_batch(con, stage="watch")],
        )


def _add_batch(
    con, stage="verdicts", state="published", source="news", simulated=False, count=1, hours_ago=0
):
    batch_id = f"{stage}-{secrets.token_hex(4)}"
    con.execute(
        "INSERT INTO batches VALUES ($1, $2, $3, $4, 'run', $5, '[]', '0', $6, $7, 0, MAP {'verdicts': $8}, "
        "NULL, $7, NULL, NULL)",
        [
            *(batch_id, stage, source, state, json.dumps({"platform": "test", "accounts": ["a"]})),
            *(simulated, utc_now() - timedelta(hours=hours_ago), count),
        ],
    )
    con.execute(
        "INSERT INTO accounts (platform, account_id, handle) "
        "SELECT 'test', 'a', 'paper.test' WHERE NOT EXISTS (FROM accounts)"
    )
    return batch_id


def _add_verdicts(con, batch_id, posts, cause):
    for table in ("posts", "internal.verdicts"):
        con.execute(f"DELETE FROM {table} WHERE post_id IN ?", [list(posts)])
    con.execute(
        "INSERT INTO posts (platform, account_id, post_id, text, url) "
        "SELECT 'test', 'a', unnest($1), unnest($2), 'https://social.test/' || unnest($1)",
        [list(posts), list(posts.values())],
    )
    con.execute(
        "INSERT INTO internal.verdicts (platform, account_id, post_id, episode, cause, certainty, basis, "
        "last_seen_at, first_missing_at, batch_id) "
        "SELECT 'test', 'a', unnest(?), 1, ?, 'confirmed', 'A lookup said so.', ?, ?, ?",
        [list(posts), cause, NOON, NOON + timedelta(minutes=5), batch_id],
    )
