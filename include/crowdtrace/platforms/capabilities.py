"""What a platform lets us observe. What it does not is stored as NULL, and never shown as a zero."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Aspect = Literal[
    "like_count",
    "comment_count",
    "repost_count",
    "quote_count",
    "follower_count",
    "post_count",
    "likers",
    "like_times",
    "comments",
    "commenters",
    "comment_likes",
    "replies",
    "reposts",
    "reposters",
    "quoters",
    "quoted_posts",
    "links",
    "mentions",
    "language",
    "alt_text",
    "opt_out",
    "deletions",
    "deletion_cause",
    "account_state",
]

ASPECTS: dict[Aspect, str] = {
    "like_count": "Count of likes",
    "comment_count": "Count of comments",
    "repost_count": "Count of reposts",
    "quote_count": "Count of quotes",
    "follower_count": "An account's followers",
    "post_count": "An account's count of posts",
    "likers": "Who liked",
    "like_times": "When they liked",
    "comments": "Comments",
    "commenters": "Who commented",
    "comment_likes": "Count of likes on a comment",
    "replies": "An account's replies as its posts",
    "reposts": "An account's reposts, and their undoing",
    "reposters": "Who reposted a post",
    "quoters": "The posts that quote a post",
    "quoted_posts": "What a post quotes",
    "links": "Whole links and hashtags",
    "mentions": "Mentions",
    "language": "Language",
    "alt_text": "Descriptions of images",
    "opt_out": "A wish not to be collected",
    "deletions": "That a post is gone",
    "deletion_cause": "Who removed it",
    "account_state": "Why an account is away",
}


@dataclass(frozen=True)
class Capabilities:
    title: str
    token: Literal["none", "optional", "required"]
    # Completes "... is not ", and "the file holds nothing that is ".
    account_forms: str
    # Why each of these cannot be observed. Like the limits, each is a clause in lower case, for a page.
    unobservable: Mapping[Aspect, str] = field(default_factory=dict)
    # What to know about those that can be observed only in part, or by presumption.
    limits: Mapping[Aspect, str] = field(default_factory=dict)
    # Whether a post's count of comments includes the replies to them.
    counts_nested_comments: bool = False
    # Whether the reposts that a feed lists are in the account's count of posts.
    counts_reposts: bool = False
    # Whether that count includes posts that the public cannot see.
    counts_private_posts: bool = False
    # Whether the likes of a deleted post are still listed.
    likes_outlive_posts: bool = False
    # Whether a list may give only the beginning of a long text.
    cuts_long_texts: bool = False
    # Whether a text can differ between replies with no edit, so that only `edited_at` shows one.
    renders_text_anew: bool = False

    def observes(self, aspect: Aspect) -> bool:
        return aspect not in self.unobservable
