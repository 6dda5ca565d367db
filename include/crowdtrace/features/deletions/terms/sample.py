"""Choosing the posts to compare, and counting those that are left out."""

from bisect import bisect_right
from dataclasses import dataclass

import polars as pl

from crowdtrace.core.folding import fold
from crowdtrace.core.settings import Cause
from crowdtrace.features.deletions.pages.scope import ACCOUNT, POST
from crowdtrace.features.deletions.terms.words import terms_of
from crowdtrace.privacy.visibility import OPTED_OUT, find_withdrawn, with_reasons
from crowdtrace.store.sql import Connection, first_column, literal, scalar

# In each group. Sampling by outcome leaves an odds ratio as it is.
MOST_POSTS = 200_000


@dataclass(frozen=True)
class Sample:
    # As `compare` takes them, with each post's key and its `posted_at`.
    posts: pl.DataFrame
    # Of the posts of the accounts that lost any, by reason.
    left_out: dict[str, int]
    # How many of the compared removals are presumed.
    presumed: int
    simulated: bool

    @property
    def remarks(self) -> list[str]:
        remarks = [f"Posts left out, as {why}: {count:,}." for why, count in self.left_out.items()]
        if self.presumed:
            remarks.append(f"Removals that are presumed, and not confirmed: {self.presumed:,}.")
        return remarks

    def with_term(self, typed: str) -> pl.DataFrame:
        """The removed posts first, and the newest of each group."""
        term = fold(typed).strip().removeprefix("#")
        likely = self.posts.filter(
            pl.Series([term in fold(text) for text in self.posts["text"]], dtype=pl.Boolean)
        )
        found = likely.filter(terms_of(likely["text"]).list.contains(term))
        return found.sort("removed", "posted_at", "post_id", descending=True, nulls_last=True)


def read_sample(con: Connection, cause: Cause | None) -> Sample:
    """Among the posts that `scope.choose` has left. A restored post is kept."""
    find_withdrawn(con)
    counts = f"cause = {literal(cause)}" if cause else "true"
    posts = f"""(
        SELECT place, {POST}, author_id, posted_at, missing_at, batch_id, text IS NULL AS is_wordless
        FROM chosen_posts SEMI JOIN (FROM gone WHERE {counts}) USING ({ACCOUNT}))"""
    con.execute(
        f"""CREATE TEMP TABLE candidates AS
        WITH judged AS (
            SELECT p.*, cause IS NOT NULL AS removed, certainty, CASE
                WHEN withheld = '{OPTED_OUT}' THEN 'their authors have opted out'
                WHEN removed AND NOT {counts} THEN 'they went for another cause'
                WHEN NOT removed AND (missing_at IS NOT NULL OR is_suspect)
                    THEN 'they are missing, with no verdict'
                WHEN is_wordless THEN 'the store has no text of them'
            END AS why,
                -- Of the posts from before the watch, the store has only the survivors. Compared with those,
                -- any word that is merely recent would go with removal.
                (posted_at < watched_since) IS true AS before_watch
            FROM {with_reasons(posts, {"author_id"})} p
            LEFT JOIN (SELECT place, cause, certainty FROM gone) USING (place)
            LEFT JOIN (SELECT {ACCOUNT}, watched_since FROM watched_accounts) USING ({ACCOUNT})
            LEFT JOIN (
                SELECT DISTINCT {POST}, true AS is_suspect FROM internal.suspicions
                WHERE seen_again_at IS NULL
            ) USING ({POST})
        )
        SELECT place, {ACCOUNT}, posted_at, batch_id, removed, certainty, withheld, before_watch,
            dense_rank() OVER (ORDER BY {ACCOUNT}) AS account,
            row_number() OVER (PARTITION BY {ACCOUNT}, before_watch, removed, why ORDER BY md5(post_id))
                AS turn,
            coalesce(why, if(
                count(*) FILTER (removed AND why IS NULL) OVER own > 0
                    AND count(*) FILTER (NOT removed AND why IS NULL) OVER own > 0,
                NULL, 'their accounts do not have both removed and kept posts of that time')) AS left_out
        FROM judged WINDOW own AS (PARTITION BY {ACCOUNT}, before_watch)"""
    )
    sampled = f"turn > if(removed, {_most_per_account(con, True)}, {_most_per_account(con, False)})"
    con.execute(
        f"""UPDATE candidates SET left_out = 'a sample of {MOST_POSTS:,} stands for them'
        WHERE left_out IS NULL AND {sampled}"""
    )
    compared = "(FROM candidates WHERE left_out IS NULL)"
    rows = f"""SELECT {POST}, account, before_watch, removed, withheld, posted_at, text FROM {compared}
        JOIN (SELECT rowid AS place, post_id, text FROM posts) USING (place) ORDER BY account, place"""
    reasons = "SELECT left_out, count(*) FROM candidates WHERE left_out IS NOT NULL GROUP BY 1 ORDER BY 1"
    return Sample(
        pl.DataFrame(con.sql(rows).to_arrow_table()),
        dict(con.execute(reasons).fetchall()),
        scalar(con, f"SELECT count(*) FROM {compared} WHERE certainty = 'presumed'"),
        scalar(con, "SELECT count(*) > 0 FROM batches SEMI JOIN candidates USING (batch_id) WHERE simulated"),
    )


def _most_per_account(con: Connection, removed: bool) -> int:
    """The busiest accounts give up posts first, and each keeps at least one."""
    query = """SELECT count(*) FROM candidates WHERE left_out IS NULL AND removed = ?
        GROUP BY account, before_watch"""
    sizes = first_column(con, query, [removed])
    limits = range(1, max(sizes, default=1) + 1)
    return max(bisect_right(limits, MOST_POSTS, key=lambda most: sum(min(size, most) for size in sizes)), 1)
