"""Keeping the text that an edit replaces.

A post has rows in `internal.texts` only once it has been seen with two texts. Until then its one text holds
for all the time that it was observed, and from then on every observation is kept.
"""

from crowdtrace.store._batch import Batch
from crowdtrace.store._sql import Connection

_KEY = "platform, account_id, post_id"


def keep_versions(con: Connection, batch: Batch) -> None:
    """Call this before the batch's posts are merged."""
    con.execute(
        f"""INSERT INTO internal.texts
        WITH pairs AS MATERIALIZED (
            SELECT {_KEY}, old.text AS old_text, old.first_seen_at, new.text, new.observed_at, versioned,
                coalesce(old.carried_from['text'].observed_at, old.observed_at) AS old_at
            FROM posts old JOIN {batch.rows("posts")} new USING ({_KEY})
            LEFT JOIN (SELECT DISTINCT {_KEY}, true AS versioned FROM internal.texts) USING ({_KEY})
            WHERE old.text != new.text OR (versioned AND new.text IS NOT NULL)
        )
        SELECT {_KEY}, text, observed_at FROM pairs
        UNION SELECT {_KEY}, old_text, unnest([first_seen_at, old_at]) FROM pairs WHERE versioned IS NULL"""
    )
