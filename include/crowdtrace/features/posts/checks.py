"""The checks of posts, comments and likes, however they were collected."""

from crowdtrace.pipeline.check import Check, expect
from crowdtrace.pipeline.checks import (
    ALWAYS,
    FAULTY,
    NOTHING_SET_ASIDE,
    faulty_share,
    nothing_collected,
    plausible_dates,
)
from crowdtrace.platforms.records import WHOLE_ENOUGH

_CONTENT = ("posts", "comments", "likes", "reposts")
_COUNTS = ("like_count", "comment_count", "repost_count", "quote_count")
# A run that its host turned away at once has tried too little to say that nothing failed.
_STOPPED = "getvariable('collect_failed')"
# Any row of these shows that a platform answered.
ANSWERS = (
    *_CONTENT,
    *(f"{table} WHERE problem IS NULL" for table in ("feed_walks", "listings", "tag_walks")),
    "source_accounts WHERE state = 'ok' AND NOT EXISTS (FROM feed_walks)",
    "lists WHERE listed > 0 AND NOT EXISTS (FROM source_accounts)",
)

SET_ASIDE_SHARE = faulty_share(
    "set_aside_share",
    "Share of the rows that were set aside as faulty",
    f"({FAULTY} + {' + '.join(f'(SELECT count(*) FROM {table})' for table in _CONTENT)})",
)
DATES_PLAUSIBLE = Check(
    "dates_plausible",
    "Rows dated before 1990, or more than a day after they were observed",
    tuple(expected for table in _CONTENT for expected in plausible_dates(table, "created_at")),
    severity="warning",
)
COUNTS_IN_RANGE = Check(
    "counts_in_range",
    "Posts with a count below zero or above a billion",
    tuple(expect("posts", count, "to_be_between", min_value=0, max_value=10**9) for count in _COUNTS),
)
COUNTS_PRESENT = Check(
    "counts_present",
    "Share of the posts that have a like count or a comment count, which ranking needs",
    (expect("posts", "like_or_comment_count", "to_not_be_null", "coalesce(like_count, comment_count)"),),
    "at least",
    0.9,
    "share",
    "warning",
    # Weiboscope's format has no counts.
    unless="NOT EXISTS (FROM posts WHERE platform != 'weibo' OR coalesce(like_count, comment_count) IS NOT "
    "NULL)",
)
POSTS_HAVE_ACCOUNTS = Check(
    "posts_have_accounts",
    "Posts whose account is not in the batch",
    "SELECT count(*) FROM posts ANTI JOIN accounts USING (platform, account_id)",
)
ACCOUNTS_READ = Check(
    "accounts_failed",
    "Accounts that could not be read",
    (expect("source_accounts", "state", "to_not_be_in_set", value_set=["failed", "unavailable"]),),
    severity="warning",
    unless=f"{_STOPPED} AND NOT EXISTS (FROM source_accounts WHERE state IN ('failed', 'unavailable'))",
)
LISTS_READ = Check(
    "lists_failed",
    "Lists that could not be read, came empty, or lacked over a tenth of their members",
    f"SELECT count(*) FILTER (state IN ('failed', 'empty') OR (state = 'short' AND listed < {WHOLE_ENOUGH} "
    "* advertised)) FROM lists HAVING count(*) > 0",
    severity="warning",
)
TAGS_READ = Check(
    "hashtags_failed",
    "Hashtags whose timeline could not be read",
    "SELECT count(DISTINCT tag) FILTER (problem IS NOT NULL) FROM tag_walks HAVING count(*) > 0",
    severity="warning",
)
VOLUME = Check(
    "volume",
    "Posts listed, as a share of those that the last harvest found for the same days (if 50 or more)",
    "SELECT sum(posts) / sum(expected_posts) FROM feed_walks WHERE finished AND expected_posts > 0 "
    "HAVING sum(expected_posts) >= 50",
    "at least",
    0.1,
    "share",
    compares_runs=True,
)
FEEDS_WHOLE = Check(
    "feeds_short",
    "Feeds that ended well short of their account's count of posts",
    "SELECT count(DISTINCT account_id) FROM feed_walks WHERE finished AND problem IS NOT NULL",
    severity="warning",
)
FRESHNESS = Check(
    "freshness",
    "Hours from the batch's newest observation to this audit",
    "SELECT greatest(epoch(now() - max(observed_at)), 0) / 3600 FROM "
    "(SELECT observed_at FROM source_accounts UNION ALL SELECT observed_at FROM listings) "
    "HAVING count(*) > 0",
    threshold=24,
    unit="hours",
    severity="warning",
)
INTERACTIONS_HAVE_POSTS = Check(
    "interactions_have_posts",
    "Comments and likes whose post is not in the store",
    "SELECT count(*) FROM (SELECT account_id, post_id FROM comments UNION ALL "
    "SELECT account_id, post_id FROM likes) ANTI JOIN planned_posts USING (account_id, post_id)",
)
LIKES_HAVE_COMMENTS = Check(
    "likes_have_comments",
    "Likes of a comment that was never collected",
    "SELECT count(*) FROM likes WHERE comment_id NOT IN "
    "(SELECT comment_id FROM comments UNION ALL SELECT subject_id FROM planned_listings) "
    "AND comment_id IS NOT NULL",
)
_FETCHED = (
    "SELECT sum(least(fetched, advertised - known)) / sum(advertised - known) FROM listings "
    "WHERE (state IN ('done', 'short') OR cursor = '(ask again)') AND advertised > known "
    "AND kind IN ('likes', 'comments')"
)
FETCHED_SHARE = Check(
    "fetched_share",
    "Likes and comments that the platform listed, as a share of those it advertised (if 100 or more)",
    # A re-read is of lists that are known to be short.
    f"{_FETCHED} AND coalesce(reads, 1) = 1 HAVING sum(advertised - known) >= 100",
    "at least",
    0.5,
    "share",
)
FETCHED_NEARLY_ALL = Check(
    "fetched_nearly_all",
    "Likes and comments that the platform listed, as a share of those it advertised",
    _FETCHED,
    "at least",
    0.9,
    "share",
    "warning",
)
POSTS_READ = Check(
    "posts_failed",
    "Posts whose likes, comments or reposts could not be read, or ended short",
    "SELECT count(DISTINCT (account_id, post_id)) FROM listings WHERE problem IS NOT NULL "
    f"HAVING count(*) > 0 OR NOT {_STOPPED}",
    severity="warning",
)

_OF_CONTENT = (*ALWAYS, SET_ASIDE_SHARE, NOTHING_SET_ASIDE, DATES_PLAUSIBLE, nothing_collected(*ANSWERS))
OF_POSTS = (*_OF_CONTENT, COUNTS_IN_RANGE, COUNTS_PRESENT, POSTS_HAVE_ACCOUNTS)
HARVEST = (*OF_POSTS, ACCOUNTS_READ, LISTS_READ, TAGS_READ, VOLUME, FEEDS_WHOLE, FRESHNESS)
CRAWL = (
    *_OF_CONTENT,
    INTERACTIONS_HAVE_POSTS,
    LIKES_HAVE_COMMENTS,
    FETCHED_SHARE,
    FETCHED_NEARLY_ALL,
    POSTS_READ,
    FRESHNESS,
)
