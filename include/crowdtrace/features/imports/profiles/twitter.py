"""Twitter's three shapes of JSON: API v1.1, API v2 as twarc2 saves it, and what the web site loads."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from crowdtrace.features.imports.profiles.declared import (
    Declared,
    Derived,
    first_of,
    unescaped,
    without_zeeschuimer,
)
from crowdtrace.tabular.json_records import Json, value_at

_NOTICES = {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "warning", "disconnect"}
# Where a page's `includes` are kept by id, so that a page is indexed once.
_INDEX = " by id"


def _text(paths: str, keys: str) -> Derived:
    read = first_of(paths)
    return Derived(keys, lambda tweet: unescaped(read(tweet)))


def _entities(paths: str, kind: str, names: str) -> Derived:
    """One value of each entity of a kind. A long tweet has its whole set beside its whole text."""
    entities, name = first_of(paths), first_of(names)
    return Derived("entities", lambda tweet: [name(each) for each in (entities(tweet) or {}).get(kind) or ()])


_V1_ENTITIES = "extended_tweet.entities note_tweet.entity_set entities"
V1 = Declared(
    "Twitter API v1.1",
    "twitter",
    "id_str created_at user",
    {
        "post_id": "id_str id",
        **dict.fromkeys(("account_id", "author_id"), "user.id_str user.id"),
        "handle": "user.screen_name",
        "created_at": "created_at",
        "text": _text("extended_tweet.full_text full_text text", "extended_tweet full_text text"),
        "text_cut": Derived(
            "truncated", lambda t: (t.get("truncated") and "extended_tweet" not in t) or None
        ),
        "language": "lang",
        "reply_to_id": "in_reply_to_status_id_str in_reply_to_status_id",
        "quoted_id": "quoted_status_id_str quoted_status.id_str quoted_status_id",
        "quoted_author_id": "quoted_status.user.id_str",
        "like_count": "favorite_count",
        "comment_count": "reply_count",
        "repost_count": "retweet_count",
        "quote_count": "quote_count",
        "links": _entities(_V1_ENTITIES, "urls", "expanded_url url"),
        "tags": _entities(_V1_ENTITIES, "hashtags", "text"),
        "mentions": _entities(_V1_ENTITIES, "user_mentions", "screen_name"),
        "mention_ids": _entities(_V1_ENTITIES, "user_mentions", "id_str"),
        # The stream stamps a tweet as it sends it.
        "observed_at": "timestamp_ms",
    },
    reposted=Derived("retweeted_status", first_of("retweeted_status")),
    quoted=Derived("quoted_status", first_of("quoted_status")),
    no_post=lambda value: "a notice of the stream" if value and value.keys() <= _NOTICES else None,
)


def _as_v1(result: Any) -> Json | None:
    """The web site's tweet holds one of v1.1 as `legacy`. A deleted or withheld one holds none."""
    tweet = (result.get("tweet") or result) if isinstance(result, dict) else None
    if not isinstance(tweet, dict) or not isinstance(legacy := tweet.get("legacy"), dict):
        return None
    user = value_at(tweet, ("core", "user_results", "result")) or {}
    v1 = {**tweet, **legacy}
    for wrapper in ("legacy", "core", "rest_id", "quoted_status_result", "retweeted_status_result"):
        v1.pop(wrapper, None)
    return {
        **v1,
        "user": {
            **(user.get("legacy") or {}),
            **(user.get("core") or {}),
            "id_str": user.get("rest_id") or legacy.get("user_id_str"),
        },
        "note_tweet": value_at(tweet, ("note_tweet", "note_tweet_results", "result")),
        "quoted_status": _as_v1(value_at(tweet, ("quoted_status_result", "result"))),
        "retweeted_status": _retweeted(legacy.get("retweeted_status_result")),
    }


def _retweeted(embedded: Json | None) -> Json | None:
    # A retweet whose original is gone must still not pass for a post.
    return None if embedded is None else _as_v1(embedded.get("result")) or {"id_str": None}


ZEESCHUIMER_X = replace(
    V1,
    name="Zeeschuimer (X)",
    marks="id_str created_at user full_text",
    prepare=lambda value, envelope: _as_v1(without_zeeschuimer(value)) or {},
    fields={
        **V1.fields,
        "text": _text("note_tweet.text full_text", "note_tweet full_text"),
        "view_count": "views.count",
        "observed_at": "timestamp_collected",
    },
)


def _flattened(value: Json, page: Json) -> Json:
    """As `twarc2 flatten` writes a tweet. A line of the stream is a page of one."""
    if isinstance(value.get("data"), dict):
        value, page = value["data"], value
    if not page:
        return value
    if _INDEX not in page:
        page[_INDEX] = {
            kind: {each.get("id") or each.get("media_key"): each for each in included}
            for kind, included in (page.get("includes") or {}).items()
        }
    return {**_expanded(value, page[_INDEX], depth=2), "__twarc": page.get("__twarc")}


def _expanded(tweet: Json, index: Json, depth: int) -> Json:
    def find(kind: str, key: object) -> Any:
        return index.get(kind, {}).get(key)

    references = [
        {**_expanded(found, index, depth - 1), **each}
        if depth and (found := find("tweets", each["id"]))
        else each
        for each in tweet.get("referenced_tweets") or ()
    ]
    attachments = dict(tweet.get("attachments") or {})
    for kind, keys in (("media", "media_keys"), ("polls", "poll_ids")):
        if keys in attachments:
            attachments[kind] = [find(kind, key) for key in attachments[keys]]
    author = find("users", tweet.get("author_id"))
    return {**tweet, "author": author, "referenced_tweets": references, "attachments": attachments}


def _reference(kind: str, key: str | None = None) -> Callable[[Json], Any]:
    def read(tweet: Json) -> Any:
        found = next((each for each in tweet.get("referenced_tweets") or () if each["type"] == kind), None)
        return found.get(key) if found and key else found

    return read


def _original(tweet: Json) -> Json | None:
    """Where the API did not give the original, the retweet's first mention is its author."""
    if (original := _reference("retweeted")(tweet)) is None:
        return None
    first = (value_at(tweet, ("entities", "mentions")) or [{}])[0]
    named = {"author_id": first.get("id"), "author": first} if first.get("start") == len("RT ") else {}
    return {**named, **{key: value for key, value in original.items() if key != "type"}}


def _quoted(tweet: Json) -> Json | None:
    quoted = _reference("quoted")(tweet)
    return (
        {key: value for key, value in quoted.items() if key != "type"}
        if quoted and "text" in quoted
        else None
    )


_V2_ENTITIES = "note_tweet.entities entities"
TWARC2 = Declared(
    "twarc2",
    "twitter",
    "id author_id created_at public_metrics.retweet_count",
    {
        "post_id": "id",
        **dict.fromkeys(("account_id", "author_id"), "author_id"),
        "handle": "author.username",
        "created_at": "created_at",
        "text": _text("note_tweet.text text", "note_tweet text"),
        "language": "lang",
        "reply_to_id": Derived("referenced_tweets", _reference("replied_to", "id")),
        "quoted_id": Derived("referenced_tweets", _reference("quoted", "id")),
        "quoted_author_id": Derived("referenced_tweets", _reference("quoted", "author_id")),
        "like_count": "public_metrics.like_count",
        "comment_count": "public_metrics.reply_count",
        "repost_count": "public_metrics.retweet_count",
        "quote_count": "public_metrics.quote_count",
        "view_count": "public_metrics.impression_count",
        "links": _entities(_V2_ENTITIES, "urls", "expanded_url url"),
        "tags": _entities(_V2_ENTITIES, "hashtags", "tag"),
        "mentions": _entities(_V2_ENTITIES, "mentions", "username"),
        "mention_ids": _entities(_V2_ENTITIES, "mentions", "id"),
        "observed_at": "__twarc.retrieved_at",
    },
    prepare=_flattened,
    reposted=Derived("referenced_tweets", _original),
    quoted=Derived("referenced_tweets", _quoted),
    no_post=lambda value: (
        "a page with no tweets"
        if value.keys() & {"meta", "errors"} and not value.keys() & {"data", "id"}
        else None
    ),
)
