"""The `audit` study: what a complete crawl would hold, estimated from the crawl's random sample."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import gamma

from crowdtrace.core.text import counted
from crowdtrace.features.evaluation.study import Findings, Night
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import Connection

BASIS = "audit sample"
# Draws with comments that were left to chance. With fewer, the interval is not to be trusted.
LEAST_DRAWS = 100
_SURE = 0.99
_MOST_FAILED = 0.1

_POSTS = """
SELECT platform || '/' || account_id AS subject, simulated, drawn.state, inclusion_probability,
    coalesce(posts.comment_count, 0) AS advertised,
    coalesce(crawl.state != 'partial', false) AS crawled,
    if(crawl.state = 'unavailable', 0, coalesce(like_count, 0)) AS likes,
    coalesce(comments, 0) AS comments, coalesce(comment_likes, 0) AS comment_likes,
    least(likes, coalesce(likes_covered, 0)) + least(coalesce(comment_likes, 0), coalesce(covered, 0))
        AS likes_crawled
FROM audit_sample AS drawn JOIN batches USING (batch_id) JOIN posts USING (platform, account_id, post_id)
LEFT JOIN post_crawls AS crawl USING (platform, account_id, post_id)
LEFT JOIN (
    SELECT platform, account_id, post_id, count(*) AS comments, sum(like_count)::BIGINT AS comment_likes
    FROM comments SEMI JOIN audit_sample USING (platform, account_id, post_id)
    WHERE missing_at IS NULL GROUP BY ALL
) USING (platform, account_id, post_id)
LEFT JOIN (
    SELECT platform, account_id, post_id, sum(stored)::BIGINT AS covered
    FROM internal.listings WHERE kind = 'likes' AND subject_id != post_id GROUP BY ALL
) USING (platform, account_id, post_id)
WHERE posts.created_at < $until ORDER BY subject, post_id
"""

# Accounts with over a tenth of their interactions outside the period that was sampled.
_PARTLY_SAMPLED = """
SELECT platform || '/' || account_id AS subject,
    min(created_at::DATE) FILTER (sampled) AS since, max(created_at::DATE) FILTER (sampled) AS until
FROM posts LEFT JOIN (SELECT platform, account_id, post_id, true AS sampled FROM audit_sample)
    USING (platform, account_id, post_id)
WHERE created_at < $until GROUP BY ALL
HAVING sum(like_count + comment_count) FILTER (sampled) < 0.9 * sum(like_count + comment_count) ORDER BY ALL
"""

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Total:
    value: float
    low: float
    high: float


def plan(con: Connection, batch: Batch, night: Night) -> None:
    batch.write_plan(con, "posts", _POSTS, {"until": night.until})
    batch.write_plan(con, "partly_sampled", _PARTLY_SAMPLED, {"until": night.until})


def collect(con: Connection, findings: Findings) -> str:
    accounts = con.sql("FROM planned_posts").pl().partition_by("subject")
    if not accounts:
        findings.missing(
            "No crawl has drawn an audit sample. To estimate what a ranked crawl misses, give its source an "
            "`audit_share`, such as 10%."
        )
    shares: dict[bool, list[float]] = {False: [], True: []}
    for posts in accounts:
        if lack := lack_of(posts):
            findings.missing(lack, posts["subject"][0])
        else:
            shares[posts["simulated"][0]].append(_measure(posts, findings))
    for subject, since, until in con.sql("FROM planned_partly_sampled").fetchall():
        period = f"The audit sample is only of the posts from {since} to {until}"
        findings.missing(f"{period}, and says nothing of the account's others.", subject)
    sentences = [_describe(found, simulated) for simulated, found in shares.items() if found]
    return "\n".join(sentences) or "No total was estimated."


def _rest(posts: pl.DataFrame) -> int:
    """The advertised comments outside the sample, or 0 if all those threads are crawled as well."""
    rest = posts.filter(pl.col("state") != "drawn", pl.col("advertised") > 0)
    return 0 if rest["crawled"].all() else int(rest["advertised"].sum())


def lack_of(posts: pl.DataFrame) -> str | None:
    drawn = posts.filter(state="drawn")
    failed = posts.filter(state="failed")
    by_chance = drawn.filter(pl.col("advertised") > 0, pl.col("inclusion_probability") < _SURE)
    if not _rest(posts):
        return None
    if int(failed["advertised"].sum()) > _MOST_FAILED * int(drawn["advertised"].sum()):
        return (
            f"Drawn posts that could not be read hold too many comments, over {_MOST_FAILED:.0%} as many as "
            "those that were. `post_crawls.problem` says why. The audit tries them again after a week."
        )
    if by_chance.height < LEAST_DRAWS:
        return (
            f"An estimate needs {LEAST_DRAWS} posts with comments that were drawn by chance, or all of them. "
            "Crawl again over the whole period, or raise `audit_share`."
        )
    return None


def total_of(posts: pl.DataFrame, found: pl.Expr, known: float = 0) -> Total:
    drawn = posts.filter(state="drawn")
    stored = posts.select(found.sum()).item()
    if not (rest := _rest(posts)):
        return Total(*[known + stored] * 3)
    columns = drawn.select(found.alias("found"), "advertised", "inclusion_probability").cast(pl.Float64)
    values, advertised, probability = columns.to_numpy().T
    total = estimate_total(values, advertised, probability, rest)
    # The ranked posts are no evidence about the others, but the total cannot be less than they hold.
    return Total(*(known + max(figure, stored) for figure in (total.value, total.low, total.high)))


def _measure(posts: pl.DataFrame, findings: Findings) -> float:
    """Record an account's figures, and return the share of its interactions that is crawled."""
    subject, simulated = posts.select("subject", "simulated").row(0)
    comments, comment_likes = pl.col("comments"), pl.col("comment_likes")
    everything = total_of(posts, comments + comment_likes, known=int(posts["likes"].sum()))
    crawled = posts.select((pl.col("likes_crawled") + comments).sum()).item()
    share = Total(*(crawled / n if n else 1 for n in (everything.value, everything.high, everything.low)))
    totals = {
        "estimated_share_crawled": share,
        "estimated_interactions": everything,
        "estimated_comments": total_of(posts, comments),
        "estimated_comment_likes": total_of(posts, comment_likes),
    }
    for metric, total in totals.items():
        interval = (total.low, total.high)
        findings.metric(subject, metric, total.value, basis=BASIS, simulated=simulated, interval=interval)
    sizes = {
        "audit_posts": posts.height,
        "audit_posts_drawn": posts.filter(state="drawn").height,
        "audit_posts_failed": posts.filter(state="failed").height,
    }
    for metric, size in sizes.items():
        findings.metric(subject, metric, size, basis=BASIS, simulated=simulated)
    return share.value


def _describe(shares: list[float], simulated: bool) -> str:
    accounts = counted(len(shares), "simulated account" if simulated else "account")
    low, high = f"{min(shares):.0%}", f"{max(shares):.0%}"
    return (
        f"By the random audit sample of {accounts}, the crawl holds about "
        f"{low if low == high else f'{low} to {high}'} of all likes, comments at every depth and likes on "
        "comments in the period sampled."
    )


def estimate_total(found: Floats, advertised: Floats, probability: Floats, advertised_rest: float) -> Total:
    """The drawn posts' own total, and for the rest their advertised comments times the sample's ratio.

    Posts are drawn with unequal probabilities. At least two must have advertised comments and a probability
    below 1.
    """
    # How many posts outside the sample each drawn one stands for.
    others = 1 / probability - 1
    represented = others @ advertised
    ratio = float(others @ found / represented)
    seen, rest = found.sum(), ratio * advertised_rest
    # The jackknife's residuals, since a post that weighs much pulls the ratio towards itself.
    leverage = others * advertised / represented
    residuals = (found - ratio * advertised) / (1 - leverage) * advertised_rest / represented
    variance = float((others * (others + 1)) @ residuals**2)
    # Most samples miss the few posts with huge counts. Fay and Feuer's gamma interval (Statistics in Medicine
    # 16:791, 1997) allows for one more like the weightiest draw. To hold 95% of the time with these tails, it
    # takes two, and the 99th percentile. Where all draws agree, the weightiest held one interaction more.
    missed = max(np.abs(others * residuals).max(), others[advertised > 0].mean())
    low = _quantile(0.025, rest, variance)
    high = _quantile(0.99, rest + 2 * missed, variance + 2 * missed**2)
    return Total(seen + rest, seen + min(low, rest), seen + max(high, rest))


def _quantile(level: float, mean: float, variance: float) -> float:
    return float(gamma.ppf(level, mean**2 / variance, scale=variance / mean)) if mean and variance else mean
