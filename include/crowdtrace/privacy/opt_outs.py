"""Noting who has opted out since their comments or likes were stored, and who has opted back in.

A crawl cannot ask the store whom it holds, and must keep no stranger's id. So a batch has only a digest of
each id. Publishing finds the ids among the stored rows, and forgets the digests that match none.
"""

from hashlib import md5

from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection

_PEOPLE = {"comments": "author_id", "likes": "user_id"}


def id_digest(user_id: str) -> str:
    """As DuckDB's md5(), which is quick enough to run over every stored like."""
    return md5(user_id.encode(errors="replace"), usedforsecurity=False).hexdigest()


def settle_opt_outs(con: Connection, batch: Batch) -> None:
    """Call this after a crawl's rows are merged."""
    # A crawl stores a person's comment or like only while the person has not opted out.
    con.execute(
        f"""DELETE FROM internal.opt_outs o USING ({_sightings(batch)}) s
        WHERE (s.platform, s.user_id) = (o.platform, o.user_id) AND s.listed_at > o.observed_at"""
    )
    if not con.execute("SELECT 1 FROM internal.opt_outs WHERE user_id IS NULL LIMIT 1").fetchall():
        return
    con.execute(
        f"""CREATE TEMP TABLE held AS
        SELECT id_digest, s.platform, s.user_id, o.observed_at, o.batch_id
        FROM ({_sightings()} UNION ALL SELECT platform, account_id, NULL, NULL FROM accounts) s
        JOIN internal.opt_outs o ON id_digest = md5(s.user_id) AND o.user_id IS NULL
        LEFT JOIN batches ON batches.batch_id = s.batch_id
        GROUP BY ALL HAVING (max(listed_at) FILTER (stage = 'crawl') > o.observed_at) IS NOT true;
        DELETE FROM internal.opt_outs WHERE user_id IS NULL;
        INSERT INTO internal.opt_outs BY NAME FROM held;
        DROP TABLE held;"""
    )


def _sightings(batch: Batch | None = None) -> str:
    """Who made each comment and like of the batch, or else of the store, and when it was last listed."""
    return " UNION ALL ".join(
        f"""SELECT platform, {person} AS user_id, observed_at AS listed_at
            {f"FROM {batch.rows(table)}" if batch else f", batch_id FROM {table}"}"""
        for table, person in _PEOPLE.items()
    )
