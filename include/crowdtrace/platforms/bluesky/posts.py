"""From the AppView's JSON to posts. One malformed entry is set aside; the rest of its page is kept.

A round of the watch reads half a million of these, so msgspec decodes just the fields that we keep.
"""

import re
from collections.abc import Container
from typing import Annotated, Any
from zlib import adler32, crc32

from msgspec import Meta, Raw, Struct, ValidationError, field
from msgspec.json import Decoder

from crowdtrace.core.time import to_instant
from crowdtrace.platforms.bluesky.views import OPT_OUT_LABEL
from crowdtrace.platforms.json_api import MALFORMED, fault
from crowdtrace.platforms.lookup import LookupResult
from crowdtrace.platforms.records import (
    MOST_COUNT,
    MOST_ID_CHARACTERS,
    OPTED_OUT,
    Faulty,
    Media,
    Page,
    Post,
    Repost,
)

_Id = Annotated[str, Meta(min_length=1, max_length=MOST_ID_CHARACTERS)]
_Count = Annotated[int, Meta(ge=0, le=MOST_COUNT)]


class _Wire(Struct, rename="camel", gc=False):
    pass


class _Label(_Wire):
    val: Any = None
    neg: Any = None


class _Author(_Wire):
    did: _Id
    labels: list[_Label] | None = None


class _Reference(_Wire):
    uri: _Id


class _Reply(_Wire):
    parent: _Reference


class _Record(_Wire):
    created_at: str
    text: str | None = None
    reply: _Reply | None = None


class _Outline(_Reference):
    """Enough to tell whether a post is ours to keep, even if the rest is malformed."""

    author: _Author


class _View(_Outline):
    record: _Record
    indexed_at: str | None = None
    like_count: _Count | None = None
    reply_count: _Count | None = None
    repost_count: _Count | None = None
    quote_count: _Count | None = None
    embed: dict[str, Any] | None = None


class _Reason(_Wire):
    type: str = field(name="$type", default="")
    uri: _Id | None = None
    indexed_at: str | None = None


class _EntryOutline(_Wire):
    post: _Outline
    reason: _Reason | None = None


class _Entry(_EntryOutline):
    post: _View


class _Feed(_Wire):
    feed: list[Raw]
    cursor: str | None = None


class _Lookup(_Wire):
    posts: list[Raw]


_ENTRY, _ENTRY_OUTLINE, _FEED = Decoder(_Entry), Decoder(_EntryOutline), Decoder(_Feed)
_VIEW, _OUTLINE, _LOOKUP = Decoder(_View), Decoder(_Outline), Decoder(_Lookup)


def feed(body: str, account_id: str, with_replies: bool, known: Container[int] = ()) -> Page[Post]:
    listed = _FEED.decode(body)
    page = Page[Post](cursor=listed.cursor or None, counted=len(listed.feed))
    items, reached = page.items, None
    for raw in listed.feed:
        # Two quick checksums, as one would collide now and then among millions of entries.
        fingerprint = crc32(raw) << 31 ^ adler32(raw)
        if fingerprint in known:
            page.fingerprints.append(fingerprint)
            continue
        try:
            entry: _EntryOutline
            try:
                entry = _ENTRY.decode(raw)
            except ValidationError:
                entry = _ENTRY_OUTLINE.decode(raw)
            view, reason = entry.post, entry.reason
            if (reason and not reason.type.endswith("#reasonPin")) or view.author.did != account_id:
                # A repost has the original's dates, but stands at the time of reposting.
                if reason and reason.indexed_at:
                    reached = to_instant(reason.indexed_at)
                    if reason.uri:
                        page.reposts.append(Repost(reason.uri, view.uri, reached))
                page.skipped["a repost"] += 1
            elif view.author.labels and _opted_out(view.author):
                page.skipped[OPTED_OUT] += 1
            else:
                post = _post(view if isinstance(view, _View) else _ENTRY.decode(raw).post)
                reached = reached if reason else post.listed_at
                if post.reply_to_id and not with_replies:
                    page.skipped["a reply, and include_replies is off"] += 1
                else:
                    items.append(post)
                    page.fingerprints.append(fingerprint)
        except MALFORMED as error:
            page.faulty.append(_faulty(error, raw))
    page.reached = reached
    return page


def shown_posts(body: str) -> LookupResult:
    shown = LookupResult(set(), Page[Post]())
    for raw in _LOOKUP.decode(body).posts:
        # An entry without an id fails the whole reply: it could be any of the posts that seem to be missing.
        outline = _OUTLINE.decode(raw)
        shown.post_ids.add(outline.uri)
        try:
            if _opted_out(outline.author):
                shown.page.skipped[OPTED_OUT] += 1
            else:
                shown.page.items.append(_post(_VIEW.decode(raw)))
        except MALFORMED as error:
            shown.page.faulty.append(_faulty(error, raw))
    return shown


def _post(view: _View) -> Post:
    record, author_id = view.record, view.author.did
    created_at = to_instant(record.created_at)
    return Post(
        post_id=view.uri,
        author_id=author_id,
        created_at=created_at,
        listed_at=min(created_at, to_instant(view.indexed_at)) if view.indexed_at else created_at,
        text=record.text,
        url=f"https://bsky.app/profile/{author_id}/post/{view.uri.rpartition('/')[2]}",
        reply_to_id=record.reply.parent.uri if record.reply else None,
        like_count=view.like_count,
        comment_count=view.reply_count,
        repost_count=view.repost_count,
        quote_count=view.quote_count,
        media=_media(view.embed) if view.embed else [],
    )


def _media(embed: dict[str, Any]) -> list[Media]:
    # A quote with media nests it. The quoted post's own media is not this post's.
    embed = embed.get("media") or embed
    if "playlist" in embed:
        return [Media(kind="video", url=embed["playlist"], alt_text=embed.get("alt"))]
    if "external" in embed:
        return [Media(kind="link", url=embed["external"]["uri"], alt_text=embed["external"].get("title"))]
    images = embed.get("images") or embed.get("items") or ()
    return [Media(kind="image", url=i["fullsize"], alt_text=i.get("alt")) for i in images if "fullsize" in i]


def _opted_out(author: _Author) -> bool:
    return any(label.val == OPT_OUT_LABEL and not label.neg for label in author.labels or ())


def _faulty(error: Exception, raw: Raw) -> Faulty:
    reason = fault(error)
    if isinstance(error, ValidationError):
        missing, invalid = (
            re.search(where, str(error)) for where in (r"required field `(\w+)`", r"\.(\w+)`$")
        )
        reason = (
            f"no {missing[1]}" if missing else f"invalid {invalid[1]}" if invalid else "unexpected structure"
        )
    return Faulty(reason=reason, record=bytes(raw).decode())
