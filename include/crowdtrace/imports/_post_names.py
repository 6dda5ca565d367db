"""The column names that common tools give to a post's fields. docs/imports.md lists the tools."""

from crowdtrace.imports._table import header_key

_HANDLES = (
    "handle",
    "page account",
    "author.handle author.username author.uniqueId account.acct post_owner.username user.screen_name "
    "user.username core.user_results.result.core.screen_name core.user_results.result.legacy.screen_name",
    "username screen_name",
    "page_name account_name group_name post_owner.name",
    "author",
    "user channel",
)

# On Facebook a like is one reaction of several, and all of them count. CrowdTangle gives no total.
OTHER_REACTIONS = ("love", "wow", "haha", "sad", "angry", "care", "thankful")

NAMES: dict[str, tuple[str, ...]] = {
    "post_id": (
        "post_id status_id tweet_id",
        "id_str rest_id",
        "id",
        "uri",
        "item_id message_id mid",
    ),
    "account_id": (
        "account_id",
        "page_id facebook_id",
        "page account",
        "author.did post_owner.id user.id_str user_id_str",
        "author_id user_id",
        *_HANDLES[2:],
        "handle",
    ),
    "handle": _HANDLES,
    "platform": ("platform",),
    "created_at": (
        "created_at",
        "status_published post_created creation_time created_time record.createdAt published_at",
        "unix_timestamp created_utc create_time taken_at",
        "timestamp",
        "datetime date_time_utc published created posted_at publish_time creation_date",
        "post_created_date post_date date_posted publish_date",
        "date",
        "time",
        "indexed_at",
    ),
    "time_of_day": ("post_created_time", "time"),
    "text": (
        "extended_tweet.full_text",
        "full_text",
        "text",
        "status_message message post_message post_text record.text tweet",
        "body content caption.text",
        "caption",
        "description desc",
        "title",
    ),
    "url": ("url", "post_url permalink permalink_url tweet_url status_url mcl_url"),
    "author_id": ("author_id author.did",),
    "reply_to_id": (
        "reply_to_id",
        "in_reply_to_status_id_str",
        "in_reply_to_status_id in_reply_to_id in_reply_to_tweet_id referenced_tweets.replied_to.id "
        "record.reply.parent.uri",
    ),
    "like_count": (
        "num_reactions reaction_count reactions_count total_reactions statistics.reaction_count "
        "reactions.summary.total_count",
        "reactions",
        "like_count likes_count num_likes likes public_metrics.like_count statistics.like_count "
        "favorite_count favourite_count favourites_count favorites stats.diggCount",
    ),
    "comment_count": (
        "comment_count comments_count num_comments statistics.comment_count stats.commentCount "
        "comments.summary.total_count",
        "reply_count replies_count num_replies public_metrics.reply_count",
        "comments",
        "replies",
    ),
    "repost_count": (
        "repost_count reposts_count retweet_count retweets_count reblogs_count share_count shares_count "
        "num_shares public_metrics.retweet_count statistics.share_count stats.shareCount",
        "shares reposts retweets",
    ),
    "quote_count": ("quote_count quotes_count public_metrics.quote_count", "quotes"),
    "view_count": (
        "view_count views_count num_views post_views statistics.views stats.playCount",
        "views",
        "impression_count public_metrics.impression_count impressions play_count plays",
    ),
    "last_activity_at": ("last_activity_at last_activity_date",),
    "observed_at": ("observed_at",),
    **{reaction: (f"{reaction} num_{reaction}s",) for reaction in OTHER_REACTIONS},
}

_TELLTALES = {
    "facebook": "status_published num_reactions facebook_id likes_at_posting statistics.reaction_count",
    "bluesky": "author.did post.author.did",
    "mastodon": "reblogs_count account.acct",
    "twitter": "tweet_id retweet_count public_metrics.retweet_count data.legacy.retweet_count",
    "tiktok": "stats.diggCount data.stats.diggCount",
}


def platform_of(headers: list[str]) -> str:
    """The platform whose exports have such columns."""
    keys = set(map(header_key, headers))
    telling = (name for name, marks in _TELLTALES.items() if keys & set(map(header_key, marks.split())))
    return next(telling, "unknown")
