"""What connectors return. Ids are text and times are UTC instants."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import md5
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, Field

from crowdtrace.core.time import Instant

OPTED_OUT = "its author has opted out of being shown to anonymous readers"

REPOST_OF_OPTED_OUT = "a repost of someone who has opted out"
REPOST_OF_GONE = "a repost of a post that is gone"

MOST_ID_CHARACTERS = 2048
MOST_COUNT = 10**12
# Counts include entries that are hidden or were deleted a moment ago, so a whole list may be a bit shorter.
WHOLE_ENOUGH = 0.9

Id = Annotated[str, Field(min_length=1, max_length=MOST_ID_CHARACTERS)]
Count = Annotated[int, Field(ge=0, le=MOST_COUNT)]


@dataclass(frozen=True)
class Server:
    """On a federated platform, where the accounts and posts with one domain in their ids are read."""

    # None if the store has such ids, and nobody has asked yet.
    host: str | None = None
    # If not, the host came from fetched content, and must be public.
    is_typed: bool = True


class Profile(BaseModel):
    account_id: Id
    handle: str | None
    display_name: str | None
    follower_count: Count | None
    post_count: Count | None
    opted_out: bool
    # These are no columns of `accounts`. `moved_to` is empty if the profile says that it has not moved.
    moved_to: str | None = Field(None, exclude=True)
    server: Server | None = Field(None, exclude=True)


class Member(BaseModel):
    account_id: Id
    # Of the record that puts the account on the list.
    entry_id: Id


class Media(BaseModel):
    kind: str
    # Null for a poll's option, and for what only a stream has shown.
    url: str | None
    alt_text: str | None
    vote_count: Count | None = None


@dataclass(frozen=True)
class Mention:
    """It has at least one of the two."""

    user_id: str | None
    handle: str | None


@dataclass
class Parts:
    """The links, hashtags and mentions of a post or a comment. Tags are as `parts.normal_tag` spells them."""

    links: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    # How many could not be read. They do not cost the post.
    malformed: int = 0


@dataclass
class Label:
    labeler: str
    value: str
    applied_at: datetime | None


@dataclass
class LabelRead:
    """What one reply can tell of the labels that its posts lack."""

    # Those whose labels it has in full.
    labelers: list[str] = field(default_factory=list)
    # How long a cache had held it.
    age_seconds: int = 0
    # How many labels could not be read. They do not cost the post.
    malformed: int = 0
    # The labels of its posts' authors, by their ids.
    of_accounts: dict[str, list[Label]] = field(default_factory=dict)


# Posts and reposts are too many to validate twice, so that is left to the connector.
@dataclass
class Post:
    post_id: str
    author_id: str
    created_at: datetime
    # Where the platform files the post in the feed. Unlike `created_at`, it is never in the future.
    listed_at: datetime
    text: str | None
    url: str | None
    reply_to_id: str | None
    like_count: int | None
    comment_count: int | None
    repost_count: int | None
    quote_count: int | None
    media: list[Media]
    # When its author last edited it, where the platform says so.
    edited_at: datetime | None = None
    # Whether `text` is only the beginning. None on a platform that never cuts a text.
    text_cut: bool | None = None
    language: str | None = None
    quoted_id: str | None = None
    quoted_author_id: str | None = None
    cid: str | None = None
    # None where they are not known, which leaves the stored ones as they are.
    parts: Parts | None = None
    labels: list[Label] = field(default_factory=list)


class Comment(BaseModel):
    comment_id: Id
    # Null where the parent's author has opted out, or the parent's id is unreadable.
    parent_id: Id | None
    # 1 for a direct reply to what was asked for.
    depth: int
    # Null where the platform does not say who commented.
    author_id: Id | None
    author_handle: str | None
    created_at: Instant
    text: str | None
    like_count: Count | None
    language: str | None = None
    quoted_id: Id | None = None
    quoted_author_id: Id | None = None
    cid: str | None = None
    parts: Parts | None = None
    labels: list[Label] = []


class Like(BaseModel):
    user_id: Id
    user_handle: str | None
    created_at: Instant | None


@dataclass
class Repost:
    # Its own id and its time. A list of those who reposted gives neither.
    repost_id: str | None
    original_id: str
    listed_at: datetime | None
    user_id: str
    user_handle: str | None
    # Of the original. Null where the repost is not to be stored, as when that author has opted out.
    author_id: str | None
    author_handle: str | None


class Faulty(BaseModel):
    reason: str
    record: str


class Branch(BaseModel):
    """A comment below which the server left replies out. Asking with its id may repeat some replies."""

    comment_id: Id
    depth: int
    reply_count: Count


Item = TypeVar("Item", Post, Comment, Like, Member)


class Page(BaseModel, Generic[Item]):
    """Every entry that the platform listed is an item, is faulty, is known, or is skipped with a reason."""

    items: list[Item] = []
    faulty: list[Faulty] = []
    skipped: Counter[str] = Counter()
    # Null at the end of the list. A short or empty page is not the end.
    cursor: str | None = None
    # How many entries on this page the advertised count stands for, kept or not.
    counted: int = 0
    # In a list that runs from new to old, the time of the last entry that is in its proper place.
    reached: Instant | None = None
    branches: list[Branch] = []
    # Why a list that ends here is not whole, if the platform holds the rest back. The post is then partial.
    cut_short: str | None = None
    # The list's own count: of members, or where only that shows it to be cut short, so that it is read again.
    total: int | None = None
    # How many entries were asked for, if the platform would not give the usual number.
    size: int | None = None
    # The replies that a thread's comments count, and that neither the thread nor its branches have.
    unlisted_replies: int = 0
    # The reposts in a feed or a file, or those of one post.
    reposts: list[Repost] = []
    # In a list of several people's posts, their handles by their ids.
    handles: dict[str, str | None] = {}
    label_read: LabelRead = Field(default_factory=LabelRead)
    # The fingerprints of a feed's items in order, with those of the posts left out as already known.
    fingerprints: list[int] = []
    # Digests of the ids of the commenters and likers who were skipped because they have opted out.
    opted_out: list[str] = []

    def skip_opted_out(self, user_id: object) -> None:
        self.skipped[OPTED_OUT] += 1
        if isinstance(user_id, str):
            self.opted_out.append(id_digest(user_id))


def id_digest(user_id: str) -> str:
    """As DuckDB's md5(), which is quick enough to run over every stored like."""
    return md5(user_id.encode(errors="replace"), usedforsecurity=False).hexdigest()
