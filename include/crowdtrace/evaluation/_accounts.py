"""The accounts as the sampling studies see them, and what each one's figures may rest on.

A ranked sample is never its own ground truth. Unless all of an account's posts are crawled, its stored
comments are not used at all, and only the counts that the platform advertises are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from crowdtrace._settings import PolicyName, Source
from crowdtrace.evaluation._study import Findings, Night
from crowdtrace.graphs._projection import Integers
from crowdtrace.platforms._registry import CONNECTORS
from crowdtrace.posts._network_policy import METADATA, TIES
from crowdtrace.posts._ranking import rank_order
from crowdtrace.store._batch import Batch
from crowdtrace.store._sql import Connection, records

COMPLETE, ADVERTISED = "complete crawl", "advertised counts"
FIXED_POLICIES: tuple[PolicyName, ...] = ("likes", "comments", "lifetime", "chronological")
LEAST_POSTS_IN_COHORT = 100
# For a platform that Crowdtrace only imports.
_ASSUMED_PAGE_SIZE = 100

_POSTS = """
CREATE OR REPLACE TEMP TABLE studied AS
WITH crawling AS (
    SELECT platform, account_id, bool_or(replies) AS replies, max(min_age_hours) AS min_age_hours
    FROM source_accounts JOIN (
        SELECT unnest($sources::VARCHAR[]) AS source, unnest($replies::BOOLEAN[]) AS replies,
            unnest($hours::DOUBLE[]) AS min_age_hours
    ) USING (source) GROUP BY ALL
), last_crawl AS (
    SELECT platform, account_id, max(batches.created_at) AS crawled_at
    FROM post_crawls JOIN batches USING (batch_id) GROUP BY ALL
), threads AS (
    SELECT platform, account_id, post_id, count(*) AS stored_comments,
        coalesce(sum(like_count), 0)::BIGINT AS comment_likes,
        coalesce(sum(ceil(like_count / $page)), 0)::BIGINT AS comment_like_pages
    FROM comments GROUP BY ALL
)
SELECT posts.* EXCLUDE (text, url, carried_from, batch_id), state, simulated,
    coalesce(stored_comments, 0) AS stored_comments, coalesce(comment_likes, 0) AS comment_likes,
    coalesce(comment_like_pages, 0) AS comment_like_pages,
    -- Old enough for the last crawl, with an hour's leeway for its planning.
    coalesce(
        coalesce(listed_at, posts.created_at) < crawled_at - to_hours(ceil(coalesce(min_age_hours, $age) + 1)::INT),
        false
    ) AS was_due
FROM posts JOIN post_coverage USING (platform, account_id, post_id)
JOIN (SELECT batch_id, simulated FROM batches) USING (batch_id)
LEFT JOIN threads USING (platform, account_id, post_id)
LEFT JOIN crawling USING (platform, account_id)
LEFT JOIN last_crawl USING (platform, account_id)
WHERE coalesce(posts.created_at < $until, NOT $dated)
    -- The watch stores replies that the crawl was never meant to take.
    AND (reply_to_id IS NULL OR replies IS NOT false)
"""

_ACCOUNTS = """
CREATE OR REPLACE TEMP TABLE studied_accounts AS
SELECT platform, account_id, count(*) AS all_posts, bool_or(simulated) AS simulated,
    count(like_count) > 0 AS has_likes, count(comment_count) > 0 AS has_comments,
    count(*) FILTER (state IN ('uncrawled', 'partial')) AS outstanding,
    CASE
        -- A site's dump holds its threads, unless it was cut down.
        WHEN platform = 'stackexchange' AND sum(stored_comments) > 0
            AND sum(least(stored_comments, coalesce(comment_count, 0))) >= 0.9 * coalesce(sum(comment_count), 0)
            THEN 'all'
        WHEN NOT bool_or(state = 'complete') THEN NULL
        WHEN outstanding = 0 THEN 'all'
        -- Cutting by age favours no post for its counts. A crawl that stopped long ago no longer counts.
        WHEN NOT bool_or(was_due AND state IN ('uncrawled', 'partial')) AND avg(was_due::INT) >= 0.75 THEN 'due'
    END AS crawled
FROM studied GROUP BY platform, account_id
"""

_KEPT = """
CREATE OR REPLACE TEMP TABLE kept AS
SELECT studied.*, crawled IS NOT NULL AS complete,
    row_number() OVER (PARTITION BY platform, account_id ORDER BY {ties}) - 1 AS position
FROM studied JOIN studied_accounts USING (platform, account_id)
WHERE CASE
    WHEN crawled IS NULL THEN coalesce(like_count, comment_count) IS NOT NULL
    ELSE state != 'unavailable' AND (crawled = 'all' OR was_due)
END
"""


@dataclass(frozen=True)
class Account:
    platform: str
    account_id: str
    name: str
    simulated: bool
    complete: bool
    has_likes: bool
    has_comments: bool
    all_posts: int
    outstanding: int
    # Oldest first. Its row numbers stand for the posts everywhere.
    posts: pl.DataFrame

    @property
    def key(self) -> dict[str, str]:
        return {"platform": self.platform, "account_id": self.account_id}

    @property
    def subject(self) -> str:
        return f"{self.platform}/{self.account_id}"

    @property
    def basis(self) -> str:
        return COMPLETE if self.complete else ADVERTISED

    @property
    def definition(self) -> str:
        if self.complete:
            return "likes, comments at every depth and likes on comments"
        return " and ".join(self.counted) + (" only" if len(self.counted) == 1 else "")

    @property
    def counted(self) -> list[str]:
        return [name for name, known in (("likes", self.has_likes), ("comments", self.has_comments)) if known]

    @property
    def cohort(self) -> str | None:
        if self.posts.height < LEAST_POSTS_IN_COHORT:
            return None
        lacking = "" if len(self.counted) == 2 else f", {self.definition}"
        return f"{self.basis}{lacking}{', simulated' if self.simulated else ''}"

    def counts(self, column: str) -> Integers:
        return self.posts[column].fill_null(0).to_numpy().astype(np.int64)

    @cached_property
    def comments(self) -> Integers:
        return self.counts("stored_comments" if self.complete else "comment_count")

    @cached_property
    def interactions(self) -> Integers:
        return self.counts("like_count") + self.comments + self.counts("comment_likes")

    @cached_property
    def requests(self) -> Integers:
        """The fewest requests that crawl each post, as `posts._listing` counts them."""
        connector = CONNECTORS.get(self.platform)
        likes_per_page = connector.likes_per_page if connector else _ASSUMED_PAGE_SIZE
        per_page = connector.comments_per_page if connector else _ASSUMED_PAGE_SIZE
        threads = -(-self.comments // per_page) if per_page else np.minimum(self.comments, 1)
        return threads - (-self.counts("like_count") // likes_per_page) + self.counts("comment_like_pages")

    def describe(self) -> dict[str, Any]:
        """Its row of `evaluated_accounts`."""
        named = ("subject", "name", "simulated", "basis", "definition", "cohort")
        return {
            **self.key,
            **{name: getattr(self, name) for name in named},
            "posts": self.posts.height,
            "posts_left_out": self.all_posts - self.posts.height,
            "likes": int(self.counts("like_count").sum()) if self.has_likes else None,
            "comments": int(self.comments.sum()) if self.has_comments or self.complete else None,
            "comment_likes": int(self.counts("comment_likes").sum()) if self.complete else None,
            "interactions": int(self.interactions.sum()),
            "requests": int(self.requests.sum()),
            "lifetime_is_age": self.posts["lifetime_is_age"].all(),
        }


def plan_accounts(con: Connection, batch: Batch, night: Night) -> None:
    """Copy out the accounts, their posts' counts and ranks, and who commented where a crawl is complete."""
    sources = batch.home.settings.sources
    # `lifetime` ranks by age where it must, which the hour of the run should not change.
    con.execute("SET VARIABLE now = ?", [night.end])
    con.execute(
        _POSTS,
        {
            "sources": [source.name for source in sources],
            "replies": [source.include_replies for source in sources],
            "hours": [source.min_age_hours for source in sources],
            "age": Source.model_fields["min_age_hours"].default,
            "page": _ASSUMED_PAGE_SIZE,
            "until": night.until,
            "dated": night.dated,
        },
    )
    con.execute(_ACCOUNTS)
    con.execute(_KEPT.format(ties=TIES))
    batch.write_plan(
        con,
        "accounts",
        """SELECT platform, account_id, coalesce(handle, account_id) AS name, simulated,
            crawled IS NOT NULL AS complete, has_likes, has_comments, all_posts, outstanding
        FROM studied_accounts LEFT JOIN accounts USING (platform, account_id)""",
    )
    ranks = ", ".join(
        f"row_number() OVER (PARTITION BY platform, account_id ORDER BY {rank_order(policy)}) AS by_{policy}"
        for policy in FIXED_POLICIES
    )
    crawled = ", ".join(
        f"if(complete, {name}, 0) AS {name}"
        for name in ("stored_comments", "comment_likes", "comment_like_pages")
    )
    batch.write_plan(
        con,
        "posts",
        f"""SELECT platform, account_id, position, {METADATA}, {crawled}, {ranks},
            epoch(coalesce(last_activity_at, getvariable('now'))) - epoch(created_at) AS lifetime,
            last_activity_at IS NULL AS lifetime_is_age
        FROM kept""",
    )
    batch.write_plan(
        con,
        "commenters",
        """SELECT platform, account_id, position, comments.author_id
        FROM comments JOIN kept USING (platform, account_id, post_id)
        WHERE complete AND comments.author_id IS NOT NULL""",
    )


def read_accounts(con: Connection, findings: Findings, least_posts: int) -> Iterator[Account]:
    """The accounts that can be measured. The reason why any other cannot is recorded."""
    described = records(con, "FROM planned_accounts ORDER BY platform, account_id")
    if not described:
        findings.missing("There are no posts yet. Harvest a source, or import a file.")
    posts = con.sql("FROM planned_posts ORDER BY position").pl()
    parts = posts.partition_by("platform", "account_id", as_dict=True, include_key=False)
    for row in described:
        account = Account(**row, posts=parts.get((row["platform"], row["account_id"]), posts.clear()))
        if not account.posts.height:
            lack = "No post has a count of likes or comments. Import a file that has them."
        elif account.posts.height < least_posts:
            lack = f"This study needs at least {least_posts} posts with counts. Harvest a longer period."
        elif not account.interactions.any():
            lack = "No post has a like or a comment, so there is nothing to cover."
        else:
            if account.cohort is None:
                few = f"Averages and tests count only accounts with {LEAST_POSTS_IN_COHORT} posts or more."
                findings.missing(few, account.subject)
            yield account
            continue
        findings.missing(lack, account.subject)
