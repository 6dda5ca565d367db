"""What connectors return. Ids are text and times are UTC instants."""

from collections import Counter
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from crowdtrace._time import Instant

OPTED_OUT = "its author has opted out of being shown to anonymous readers"


def _storable(value: object) -> object:
    # JSON can hold half a surrogate pair, which has no UTF-8 form.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_storable)]
Id = Annotated[str, Field(min_length=1, max_length=2048)]
Count = Annotated[int, Field(ge=0, le=10**12)]


class Profile(BaseModel):
    account_id: Id
    handle: Text | None
    display_name: Text | None
    follower_count: Count | None
    post_count: Count | None
    opted_out: bool


class Media(BaseModel):
    kind: str
    url: Text
    alt_text: Text | None


class Post(BaseModel):
    post_id: Id
    author_id: Id
    created_at: Instant
    # Where the platform files the post in the feed. Unlike `created_at`, it is never in the future.
    listed_at: Instant
    text: Text | None
    url: Text | None
    reply_to_id: Id | None
    like_count: Count | None
    comment_count: Count | None
    repost_count: Count | None
    quote_count: Count | None
    media: list[Media]


class Comment(BaseModel):
    comment_id: Id
    # Null where the parent's author has opted out, or the parent's id is unreadable.
    parent_id: Id | None
    # 1 for a direct reply to what was asked for.
    depth: int
    author_id: Id
    author_handle: Text | None
    created_at: Instant
    text: Text | None
    like_count: Count | None


class Like(BaseModel):
    user_id: Id
    user_handle: Text | None
    created_at: Instant | None


class Repost(BaseModel):
    repost_id: Id
    original_id: Id
    listed_at: Instant


class Faulty(BaseModel):
    reason: str
    record: str


class Branch(BaseModel):
    """A comment below which the server left replies out. Asking with its id may repeat some replies."""

    comment_id: Id
    depth: int
    reply_count: Count


Item = TypeVar("Item", Post, Comment, Like)


class Page(BaseModel, Generic[Item]):
    """Every entry that the platform listed is an item, is faulty, or is skipped with a reason."""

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
    # Those of a feed's skipped reposts that have an id of their own.
    reposts: list[Repost] = []
