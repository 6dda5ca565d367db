"""Keeping the text that an edit replaces, and keeping a stale copy from passing for an edit.

A post has rows in `internal.texts` only once it has been seen with two texts. Until then its one text holds
for all the time that it was observed, and from then on every observation is kept. The view
`internal.fresh_texts` says which of them to believe.
"""

from crowdtrace.store._batch import Batch
from crowdtrace.store._sql import Connection

_KEY = "platform, account_id, post_id"
# The beginning of a text is no version of it. Where no mark says that a Weibo text was cut, its ending does.
_OLD_IS_CUT = r"""coalesce(old.text_cut, platform = 'weibo'
    AND starts_with(new.text, regexp_replace(old.text, '\s*(\.\.\.|…).{0,80}$|[\s\x{200b}]+$', '')))"""


def keep_versions(con: Connection, batch: Batch) -> None:
    """Call this before the batch's posts are merged."""
    # Mastodon renders a text anew for each request.
    con.execute(
        f"""INSERT INTO internal.texts ({_KEY}, text, edited_at, observed_at, batch_id)
        WITH pairs AS MATERIALIZED (
            SELECT {_KEY}, old.text AS old_text, old.edited_at AS old_edited_at, old.first_seen_at, new.text,
                new.edited_at, new.observed_at, versioned,
                coalesce(old.carried_from['text'].observed_at, old.observed_at) AS old_at
            FROM posts old JOIN {batch.rows("posts")} new USING ({_KEY})
            LEFT JOIN (SELECT DISTINCT {_KEY}, true AS versioned FROM internal.texts) USING ({_KEY})
            WHERE new.text_cut IS NOT true AND (versioned AND new.text IS NOT NULL OR (
                old.text != new.text AND NOT {_OLD_IS_CUT}
                AND (platform != 'mastodon' OR old.edited_at IS DISTINCT FROM new.edited_at)))
        )
        SELECT {_KEY}, text, edited_at, observed_at, $batch FROM pairs
        UNION SELECT {_KEY}, old_text, old_edited_at, unnest([first_seen_at, old_at]), $batch FROM pairs
        WHERE versioned IS NULL""",
        {"batch": batch.id},
    )


def undo_stale_texts(con: Connection, batch: Batch) -> None:
    """Call this after the merge, in which the newest observation has won even if it was a stale copy."""
    con.execute(
        f"""UPDATE posts SET text = fresh.shown_text, edited_at = fresh.edited_at
        FROM (
            FROM internal.fresh_texts SEMI JOIN {batch.rows("posts")} USING ({_KEY})
            QUALIFY row_number() OVER (PARTITION BY {_KEY} ORDER BY observed_at DESC, shown_text DESC) = 1
        ) fresh
        WHERE posts.platform = fresh.platform AND posts.account_id = fresh.account_id
            AND posts.post_id = fresh.post_id AND posts.text != fresh.shown_text"""
    )
