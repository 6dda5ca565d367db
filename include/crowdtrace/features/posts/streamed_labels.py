"""When a post's labels ended, by their labeler's own stream. That outranks what views of the post suggest."""

from crowdtrace.core.time import utc_now
from crowdtrace.store.sql import Connection, scalar

_LABEL = "platform, account_id, post_id, labeler, value"


def mark_ended_on_stream(con: Connection) -> None:
    """Call this after `mark_withdrawn`. A label ends when it is negated, given again, or expires."""
    if not scalar(con, "SELECT 1 FROM internal.label_events LIMIT 1"):
        return
    con.execute(
        f"""UPDATE post_labels SET withdrawn_at = found.ended_at FROM (
            SELECT l.rowid AS place, coalesce(
                least(min(made_at) FILTER (made_at > applied_at OR (negated AND made_at = applied_at)),
                    min(expires_at) FILTER (made_at = applied_at AND expires_at <= $now)),
                -- The AppView may hear of a label later than we do, and show the post without it meanwhile.
                if(withdrawn_at < max(e.observed_at) FILTER (made_at = applied_at) + INTERVAL 10 MINUTE,
                    NULL, withdrawn_at)) AS ended_at
            FROM post_labels l JOIN internal.label_events e USING ({_LABEL}) GROUP BY l.rowid, withdrawn_at
        ) found WHERE post_labels.rowid = place AND withdrawn_at IS DISTINCT FROM ended_at""",
        {"now": utc_now()},
    )
