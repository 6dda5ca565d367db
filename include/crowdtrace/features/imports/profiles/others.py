"""The JSON of Reddit's dumps, of TikTok's tools, and of Telegram Desktop."""

from typing import Any

from crowdtrace.features.imports.profiles.declared import (
    Declared,
    Derived,
    first_of,
    unescaped,
    without_zeeschuimer,
)
from crowdtrace.tabular.json_records import Json

# What Reddit shows in place of words or of an author.
_GONE = ("[deleted]", "[removed]", "", None)


def _reddit_text(item: Json) -> str | None:
    parts = (item.get(key) for key in ("title", "selftext", "body"))
    return unescaped("\n\n".join(part for part in parts if part not in _GONE))


def _reddit_author(item: Json) -> str | None:
    return None if item.get("author") in _GONE else item["author"]


def _reddit_url(item: Json) -> str | None:
    path = item.get("permalink")
    return f"https://www.reddit.com{path}" if path and path.startswith("/") else path


def _with_marks(item: Json, envelope: Json) -> Json:
    """That a text is gone is worth keeping, though the mark is no text."""
    mark = next((item[key] for key in ("body", "selftext") if item.get(key) in _GONE[:2]), None)
    return {**item, "text_shown_as": mark} if mark else item


# Submissions and comments are numbered apart, so an id has its kind in front, as in `parent_id`.
REDDIT = Declared(
    "Reddit dump",
    "reddit",
    "id subreddit created_utc",
    {
        "post_id": Derived("id name", lambda item: f"{'t3' if 'title' in item else 't1'}_{item['id']}"),
        **dict.fromkeys(
            ("account_id", "handle"), Derived("subreddit", lambda item: f"r/{item['subreddit']}")
        ),
        "author_id": Derived("author", _reddit_author),
        "created_at": "created_utc",
        "text": Derived("title selftext body selftext_html body_html", _reddit_text),
        "url": Derived("permalink", _reddit_url),
        "reply_to_id": "parent_id",
        "quoted_id": "crosspost_parent",
        # A score below zero is no count, so the score also stays among the attributes.
        "like_count": Derived("(score)", lambda item: item.get("score") and max(int(item["score"]), 0)),
        "comment_count": "num_comments",
        "repost_count": "num_crossposts",
        "links": Derived("url", lambda item: [] if item.get("is_self") else [unescaped(item.get("url"))]),
        # Newer dumps fetch everything again a day or two later, and have the counts of that time.
        "observed_at": "_meta.retrieved_2nd_on retrieved_on retrieved_utc",
    },
    prepare=_with_marks,
    quoted=Derived(
        "crosspost_parent_list", lambda item: next(iter(item.get("crosspost_parent_list") or ()), None)
    ),
    parts_in_text=True,
)


def _tiktok_url(user: str) -> Derived:
    name = first_of(user)
    return Derived("id", lambda video: f"https://www.tiktok.com/@{name(video)}/video/{video['id']}")


def _marked(key: str) -> Derived:
    return Derived(
        "textExtra", lambda video: [mark[key] for mark in video.get("textExtra") or () if mark.get(key)]
    )


# Only Zeeschuimer gives an account's number, so every tool's TikToks go by the user name.
TIKTOK_API = Declared(
    "TikTok Research API",
    "tiktok",
    "id username create_time video_description|region_code|hashtag_names|music_id",
    {
        "post_id": "id",
        **dict.fromkeys(("account_id", "author_id", "handle"), "username"),
        "created_at": "create_time",
        "text": "video_description",
        "url": _tiktok_url("username"),
        "like_count": "like_count",
        "comment_count": "comment_count",
        "repost_count": "share_count",
        "view_count": "view_count",
        "tags": "hashtag_names",
        **dict.fromkeys(("mentions", "mention_ids"), "video_mention_list"),
    },
)
ZEESCHUIMER_TIKTOK = Declared(
    "Zeeschuimer (TikTok)",
    "tiktok",
    "id createTime author stats",
    {
        "post_id": "id",
        **dict.fromkeys(("account_id", "author_id", "handle"), "author.uniqueId author"),
        "created_at": "createTime",
        "text": "desc",
        "url": _tiktok_url("author.uniqueId author"),
        "language": "textLanguage",
        "like_count": "stats.diggCount",
        "comment_count": "stats.commentCount",
        "repost_count": "stats.shareCount",
        "view_count": "stats.playCount",
        "tags": _marked("hashtagName"),
        **dict.fromkeys(("mentions", "mention_ids"), _marked("userUniqueId")),
        "observed_at": "timestamp_collected",
    },
    prepare=lambda value, envelope: without_zeeschuimer(value),
)


def _pieces(message: Json) -> list[Json]:
    text = message.get("text") or ""
    pieces = [text] if isinstance(text, str) else text
    return [{"type": "plain", "text": piece} if isinstance(piece, str) else piece for piece in pieces]


def _of_kind(**keys: str) -> Derived:
    """For each kind of piece that counts, the key of its value."""
    return Derived(
        "text text_entities",
        lambda message: [
            piece.get(keys[piece["type"]]) for piece in _pieces(message) if piece["type"] in keys
        ],
    )


def _in_chat(key: str) -> Derived:
    # Each chat numbers its messages from 1.
    def read(message: Json) -> str | None:
        is_elsewhere = key != "id" and "reply_to_peer_id" in message
        return f"{message['chat.id']}/{message[key]}" if key in message and not is_elsewhere else None

    return Derived(key, read)


def _with_chat(message: Json, chat: Json) -> Json:
    if "id" not in chat or "type" not in chat:
        return {}
    return {**message, "chat.id": chat["id"], "chat.name": chat.get("name")}


def _reactions(message: Json) -> Any:
    return sum(each["count"] for each in message["reactions"]) if "reactions" in message else None


TELEGRAM = Declared(
    "Telegram Desktop",
    "telegram",
    "id type text",
    {
        "post_id": _in_chat("id"),
        "account_id": Derived("chat.id", lambda message: message["chat.id"]),
        "handle": Derived("chat.name", lambda message: message["chat.name"]),
        "author_id": "from_id",
        # `date` is in the zone of the computer that made the export.
        "created_at": "date_unixtime date",
        "edited_at": "edited_unixtime edited",
        "text": Derived("text", lambda message: "".join(piece["text"] for piece in _pieces(message))),
        "reply_to_id": _in_chat("reply_to_message_id"),
        "like_count": Derived("(reactions)", _reactions),
        "links": _of_kind(link="text", text_link="href"),
        "tags": _of_kind(hashtag="text"),
        "mentions": _of_kind(mention="text"),
    },
    prepare=_with_chat,
    no_post=lambda message: "a service message" if message.get("type") == "service" else None,
)
