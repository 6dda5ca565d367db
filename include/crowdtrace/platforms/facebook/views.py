"""From the Graph API's JSON to records. A malformed entry is set aside alone."""

from collections import Counter
from collections.abc import Container, Iterator
from datetime import datetime
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

from crowdtrace.core.time import to_instant
from crowdtrace.platforms.json_api import (
    MALFORMED,
    Json,
    add_unless_known,
    as_count,
    as_id,
    as_list,
    as_text,
    continue_at,
    setting_aside,
    split_cursor,
)
from crowdtrace.platforms.lookup import LookupResult
from crowdtrace.platforms.parts import links_in, tags_in
from crowdtrace.platforms.records import Comment, Media, Mention, Page, Parts, Post, Profile

PROFILE_FIELDS = "id,name,username,followers_count"
POST_FIELDS = (
    "id,created_time,message,message_tags,permalink_url,shares,reactions.limit(0).summary(total_count),"
    "comments.filter(stream).limit(0).summary(total_count),"
    "attachments{type,media,unshimmed_url,subattachments.limit(100){type,media,unshimmed_url}}"
)
COMMENT_FIELDS = "id,created_time,message,message_tags,like_count,from,parent{id}"
# The parameters in `paging.next` that say where the next page begins.
_PLACE = ("after", "until", "__paging_token", "offset")


def profile(body: Json, _: datetime) -> Profile:
    return Profile(
        account_id=body["id"],
        handle=body.get("username"),
        display_name=body.get("name"),
        follower_count=body.get("followers_count"),
        post_count=None,
        opted_out=False,
    )


def feed(body: Json, now: datetime, cursor: str | None, known: Container[int]) -> Page[Post]:
    entries = as_list(body["data"])
    page = Page[Post](counted=len(entries))
    for entry in entries:
        with setting_aside(page, entry):
            add_unless_known(page, post := _post(entry, now), known)
            page.reached = post.listed_at
    continue_at(page, _next_place(body), split_cursor(cursor)[0], None)
    return page


def shown_post(body: Json, now: datetime, post_id: str) -> LookupResult:
    if not body["id"]:
        raise KeyError("id")
    shown = LookupResult({post_id}, Page[Post]())
    with setting_aside(shown.page, body):
        shown.page.items.append(_post(body, now))
    return shown


def comments(body: Json, post_id: str, cursor: str | None) -> Page[Comment]:
    entries = as_list(body["data"])
    page, alike = Page[Comment](counted=len(entries)), Counter[str]()
    for entry in entries:
        with setting_aside(page, entry):
            parent = entry.get("parent")
            page.items.append(
                Comment(
                    comment_id=entry.get("id") or _made_up_id(entry, post_id, alike),
                    parent_id=post_id if parent is None else parent.get("id"),
                    depth=1 if parent is None else 2,
                    author_id=(entry.get("from") or {}).get("id"),
                    # A name is no handle: many people share one.
                    author_handle=None,
                    created_at=entry["created_time"],
                    text=entry.get("message"),
                    like_count=entry.get("like_count"),
                    parts=_parts(entry, []),
                )
            )
    continue_at(page, _next_place(body), split_cursor(cursor)[0], _total(body))
    return page


def _post(entry: Json, now: datetime) -> Post:
    post_id, created_at = as_id(entry["id"]), to_instant(entry["created_time"])
    media = list(_media(entry.get("attachments")))
    return Post(
        post_id=post_id,
        author_id=post_id.partition("_")[0],
        created_at=created_at,
        listed_at=min(created_at, now),
        text=as_text(entry.get("message")),
        url=as_text(entry.get("permalink_url")) or f"https://www.facebook.com/{post_id}",
        reply_to_id=None,
        like_count=_total(entry.get("reactions")),
        comment_count=_total(entry.get("comments")),
        # The field is left out while nobody has shared the post.
        repost_count=as_count((entry.get("shares") or {}).get("count", 0)),
        quote_count=None,
        media=media,
        parts=_parts(entry, media),
    )


def _parts(entry: Json, media: list[Media]) -> Parts:
    text = as_text(entry.get("message")) or ""
    cards = [item.url for item in media if item.kind == "link" and item.url]
    parts = Parts([*links_in(text), *cards], tags_in(text))
    for tagged in entry.get("message_tags") or ():
        try:
            # Hashtags are listed here too.
            if not tagged.get("name", "").startswith("#"):
                parts.mentions.append(Mention(as_id(tagged["id"]), None))
        except MALFORMED:
            parts.malformed += 1
    return parts


def _media(attachments: Json | None) -> Iterator[Media]:
    for item in attachments["data"] if attachments else ():
        kind, image = item.get("type", ""), (item.get("media") or {}).get("image")
        if "subattachments" in item:
            yield from _media(item["subattachments"])
        elif image and kind.endswith(("photo", "profile_media")):
            yield Media(kind="image", url=image["src"], alt_text=None)
        elif url := item.get("unshimmed_url"):
            yield Media(kind="video" if "video" in kind else "link", url=url, alt_text=None)


def _made_up_id(entry: Json, post_id: str, alike: Counter[str]) -> str:
    """Only a Page's moderators are given ids. This one is the same each time that the comment is read."""
    digest = sha256(f"{post_id} {entry['created_time']} {entry.get('message')}".encode()).hexdigest()[:20]
    alike[digest] += 1
    return f"no-id-{digest}-{alike[digest]}"


def _total(edge: Json | None) -> int | None:
    return as_count(((edge or {}).get("summary") or {}).get("total_count"))


def _next_place(body: Json) -> str | None:
    """The last page has cursors too, so only `next` tells. It holds the token, and is never fetched."""
    if not (following := (body.get("paging") or {}).get("next")):
        return None
    place = {name: value for name, value in parse_qsl(urlsplit(following).query) if name in _PLACE}
    return urlencode(place or {"after": body["paging"]["cursors"]["after"]})
