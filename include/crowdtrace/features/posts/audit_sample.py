"""The audit sample: posts drawn at random with known probabilities, whatever the ranking has taken.

Each post has a fixed random number, and from it a `priority` that is exponential with its advertised
interactions as the rate. An account's sample is its posts in that order, up to the first whose comments are
not yet read. Given that post's priority t, any other is in the sample with probability 1 - exp(-rate * t).
That holds when a budget ends the sample (Ting, Adaptive Threshold Sampling, SIGMOD 2022), and however many
runs it took. A drawn post that the ranking has already crawled costs nothing.

Only a draw's comments are read, as they come with their counts of likes. So draws cost much the same, and a
budget does not favour the quiet ones.
"""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.listing import IS_CUT
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.ledger import Allowance
from crowdtrace.store.sql import literal, scratch

Key = tuple[str, str]

# Deleted posts stay in the frame. Only drawn posts are found to be gone, so removing them would bias it.
AUDIT_FRAME = f"""
    SELECT account_id, post_id, greatest(interactions, 1) AS rate,
        -ln((('0x' || md5('audit ' || getvariable('seed') || post_id)[:13])::BIGINT + 0.5) / 16 ** 13) / rate
            AS priority,
        CASE
            WHEN is_cut AND state != 'unavailable' THEN 'failed'
            WHEN comment_count = 0 OR state IN ('complete', 'short', 'unavailable') OR is_read THEN 'fetched'
            -- A post that always fails must neither end the sample nor be paid for in every run.
            WHEN failed_at > getvariable('now') - INTERVAL 7 DAY THEN 'failed'
            ELSE 'waiting'
        END AS progress
    FROM due LEFT JOIN (
        SELECT platform, account_id, post_id, bool_and(state != 'open' OR recrawl) AS is_read,
            bool_or({IS_CUT}) AS is_cut,
            max(observed_at) FILTER (problem IS NOT NULL) AS failed_at
        FROM progress WHERE kind = 'comments' GROUP BY ALL
    ) USING (platform, account_id, post_id)
    WHERE state != 'empty'
"""


def drawing_order(frame: pl.DataFrame) -> pl.DataFrame:
    """The posts to fetch, such that all accounts' samples grow together."""
    placed = frame.with_columns(place=pl.col("priority").rank("ordinal").over("account_id"))
    return placed.filter(progress="waiting").sort("place", "account_id").select("account_id", "post_id")


def audit_requests(kept: float | None, share: float, spent_on_ranking: float) -> float:
    """What the audit may spend. With no budget to take a share of, it is a share of what the run spends."""
    return spent_on_ranking * share / (1 - share) if kept is None else kept


def before_audit(allowance: Allowance, kept: int | None, share: float) -> Allowance:
    """What the ranking may spend, so that each budget and the deadline leave the audit its part."""

    def lowered(cap: int | None) -> int | None:
        return cap and max(cap - (kept or 0), 0)

    deadline = allowance.deadline
    return replace(
        allowance,
        batch_requests=lowered(allowance.batch_requests),
        run_requests=lowered(allowance.run_requests),
        requests_per_day=lowered(allowance.requests_per_day),
        deadline=deadline and deadline - (max(deadline, now := utc_now()) - now) * share,
    )


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    """Add each post's `state` and `inclusion_probability`."""
    progress, priority = pl.col("progress"), pl.col("priority")
    threshold = priority.filter(progress == "waiting").min().over("account_id").fill_null(float("inf"))
    outcome = progress.replace("fetched", "drawn")
    return frame.with_columns(
        state=pl.when(priority < threshold).then(outcome).otherwise(pl.lit("not drawn")),
        inclusion_probability=1 - (-pl.col("rate") * threshold).exp(),
    )


def stage_sample(
    batch: Batch, platform: str, frame: pl.DataFrame, fetched: Collection[Key], failed: Collection[Key]
) -> str:
    """Stage the sample as this run leaves it, and say how large it is."""
    news = {**dict.fromkeys(failed, "failed"), **dict.fromkeys(fetched, "fetched")}
    progress = [
        before if before == "fetched" else news.get((account_id, post_id), before)
        for account_id, post_id, before in frame.select("account_id", "post_id", "progress").iter_rows()
    ]
    sample = sample_of(frame.with_columns(progress=pl.Series(progress, dtype=pl.String)))
    with scratch(batch.home) as con:
        con.register("drawn", sample.drop("rate", "priority", "progress"))
        stamp = f"{literal(platform)} AS platform, TIMESTAMPTZ '{batch.manifest.created_at}' AS observed_at"
        batch.write_rows(con, "audit_frames", f"SELECT *, {stamp} FROM drawn")
    return f"The audit sample holds {sample.filter(state='drawn').height:,} of {sample.height:,} posts."
