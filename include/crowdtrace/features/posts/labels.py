"""When a post's labels went, and how pages read them.

A reply lists only the labels that stand. So each reply leaves one row of `internal.label_reads`, and the rows
of `post_counts` with the same account and time say which posts it showed.
"""

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection

_POST = "platform, account_id, post_id"
# SQL for whether a label keeps its post from the readers who get that labeler.
_HIDES = "value IN ('!hide', '!takedown')"


def mark_withdrawn(con: Connection, batch: Batch) -> None:
    """Set `withdrawn_at` to the first view that would have had the label, since the last that did."""
    con.execute(
        f"""UPDATE post_labels SET withdrawn_at = found.withdrawn_at FROM (
            WITH labels AS (
                -- A view with an earlier label of the same kind is stale, and so withdraws no later one.
                SELECT {_POST}, labeler, value, applied_at, max(observed_at) OVER (
                    PARTITION BY {_POST}, labeler, value ORDER BY applied_at NULLS FIRST) AS seen_at
                FROM post_labels SEMI JOIN {batch.rows("posts")} USING ({_POST})
            ), views AS (
                SELECT {_POST}, unnest(labelers) AS labeler, observed_at,
                    observed_at - to_seconds(age_seconds) AS made_at
                FROM post_counts SEMI JOIN labels USING ({_POST})
                JOIN internal.label_reads USING (platform, account_id, observed_at)
            )
            SELECT {_POST}, labeler, value, applied_at,
                min(observed_at) FILTER (made_at > seen_at) AS withdrawn_at
            FROM labels LEFT JOIN views USING ({_POST}, labeler) GROUP BY ALL
        ) found
        WHERE {" AND ".join(f"post_labels.{c} = found.{c}" for c in (*_POST.split(", "), "labeler", "value"))}
            AND post_labels.applied_at IS NOT DISTINCT FROM found.applied_at
            AND post_labels.withdrawn_at IS DISTINCT FROM found.withdrawn_at"""
    )


def described_labels() -> str:
    """SQL for `post_labels`, with whether each `hides` its post, and its `labeler_name` if one is known."""
    # Every run loads this module, and the connectors are slow to import.
    from crowdtrace.platforms.bluesky.labels import PUBLIC_LABELER

    return f"""(
        SELECT l.*, {_HIDES} AS hides,
            if(labeler = '{PUBLIC_LABELER}', 'Bluesky’s moderation service', handle) AS labeler_name
        FROM post_labels l LEFT JOIN accounts a ON a.platform = l.platform AND a.account_id = labeler
    )"""
