"""From the AppView's JSON to our records. One malformed entry is set aside; the rest of its page is kept."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from crowdtrace._time import to_instant
from crowdtrace.platforms._protocol import UnavailableError
from crowdtrace.platforms._records import (
    OPTED_OUT,
    Branch,
    Comment,
    Faulty,
    Item,
    Like,
    Media,
    Page,
    Post,
    Profile,
    Repost,
)
from crowdtrace.platforms._witness import Shown

Json = dict[str, Any]

MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"invalid {error.errors()[0]['loc'][0]}"
    if isinstance(error, KeyError):
        return f"no {error.args[0]}"
    return "unreadable date" if isinstance(error, ValueError) else "unexpected structure"


def profile(body: Json) -> Profile:
    return Profile(
        account_id=body["did"],
        handle=body.get("handle"),
        display_name=body.get("displayName"),
        follower_count=body.get("followersCount"),
        post_count=body.get("postsCount"),
        opted_out=_opted_out(body),
    )


def feed(body: Json, account_id: str, with_replies: bool) -> Page[Post]:
    page = Page[Post](cursor=body.get("cursor") or None, counted=len(_listed(body["feed"])))
    for entry in body["feed"]:
        with _setting_aside(page, entry):
            view, reason = entry["post"], entry.get("reason") or {}
            pinned = reason.get("$type", "").endswith("#reasonPin")
            if (reason and not pinned) or view["author"]["did"] != account_id:
                # A repost has the original's dates, but stands at the time of reposting.
                if "indexedAt" in reason:
                    page.reached = to_instant(reason["indexedAt"])
                    if "uri" in reason:
                        repost = Repost(
                            repost_id=reason["uri"], original_id=view["uri"], listed_at=page.reached
                        )
                        page.reposts.append(repost)
                page.skipped["a repost"] += 1
            elif _opted_out(view["author"]):
                page.skipped[OPTED_OUT] += 1
            else:
                post = _post(view)
                page.reached = page.reached if pinned else post.listed_at
                if post.reply_to_id and not with_replies:
                    page.skipped["a reply, and include_replies is off"] += 1
                else:
                    page.items.append(post)
    return page


def shown_posts(body: Json) -> Shown:
    # An entry without an id fails the whole reply: it could be any of the posts that seem to be missing.
    shown = Shown({_text(view["uri"]) for view in _listed(body["posts"])}, Page[Post]())
    for view in body["posts"]:
        with _setting_aside(shown.page, view):
            if _opted_out(view["author"]):
                shown.page.skipped[OPTED_OUT] += 1
            else:
                shown.page.items.append(_post(view))
    return shown


def likes(body: Json) -> Page[Like]:
    page = Page[Like](cursor=body.get("cursor") or None, counted=len(_listed(body["likes"])))
    for entry in body["likes"]:
        with _setting_aside(page, entry):
            actor = entry["actor"]
            if _opted_out(actor):
                page.skipped[OPTED_OUT] += 1
                continue
            like = Like(
                user_id=actor["did"], user_handle=actor.get("handle"), created_at=entry.get("createdAt")
            )
            page.items.append(like)
            page.reached = like.created_at
    return page


def thread(body: Json) -> Page[Comment]:
    root = body["thread"]
    if _hidden(root):
        raise UnavailableError("the platform does not show it")
    if _opted_out(root["post"]["author"]):
        raise UnavailableError(OPTED_OUT)
    direct = _listed(root.get("replies") or [])
    page = Page[Comment](counted=len(direct))
    # With each reply go its parent's id and its nearest ancestor that may be asked for.
    waiting: list[tuple[Any, str | None, Branch | None, int]] = [
        (node, root["post"]["uri"], None, 1) for node in direct
    ]
    branches: dict[str, Branch] = {}
    while waiting:
        node, parent_id, entrance, depth = waiting.pop()
        parts = node if isinstance(node, dict) else {}
        own_id = None
        with _setting_aside(page, {k: v for k, v in parts.items() if k != "replies"} or node):
            if _hidden(node):
                page.skipped["a reply that the platform hides"] += 1
                continue
            view = node["post"]
            opted_out = _opted_out(view.get("author") or {})
            if not opted_out:
                entrance = Branch(
                    comment_id=view["uri"], depth=depth, reply_count=view.get("replyCount") or 1
                )
                own_id = entrance.comment_id
            if node.get("replies") is None and view.get("replyCount"):
                if entrance:
                    branches[entrance.comment_id] = entrance
                else:
                    page.skipped["a reply that only opted-out replies lead to"] += view["replyCount"]
            if opted_out:
                page.skipped[OPTED_OUT] += 1
            else:
                page.items.append(_comment(view, parent_id, depth))
        # The replies below a faulty comment are not faulty.
        with _setting_aside(page, parts.get("replies")):
            waiting += [(reply, own_id, entrance, depth + 1) for reply in _listed(parts.get("replies") or [])]
    page.branches = list(branches.values())
    return page


def _post(view: Json) -> Post:
    record, author_id = view["record"], view["author"]["did"]
    created_at = to_instant(record["createdAt"])
    return Post(
        post_id=view["uri"],
        author_id=author_id,
        created_at=created_at,
        listed_at=min(created_at, to_instant(view.get("indexedAt") or created_at)),
        text=record.get("text"),
        url=f"https://bsky.app/profile/{author_id}/post/{view['uri'].rpartition('/')[2]}",
        reply_to_id=record["reply"]["parent"]["uri"] if record.get("reply") else None,
        like_count=view.get("likeCount"),
        comment_count=view.get("replyCount"),
        repost_count=view.get("repostCount"),
        quote_count=view.get("quoteCount"),
        media=_media(view.get("embed") or {}),
    )


def _comment(view: Json, parent_id: str | None, depth: int) -> Comment:
    return Comment(
        comment_id=view["uri"],
        parent_id=parent_id,
        depth=depth,
        author_id=view["author"]["did"],
        author_handle=view["author"].get("handle"),
        created_at=view["record"]["createdAt"],
        text=view["record"].get("text"),
        like_count=view.get("likeCount"),
    )


def _media(embed: Json) -> list[Media]:
    # A quote with media nests it. The quoted post's own media is not this post's.
    embed = embed.get("media") or embed
    if "playlist" in embed:
        return [Media(kind="video", url=embed["playlist"], alt_text=embed.get("alt"))]
    if "external" in embed:
        return [Media(kind="link", url=embed["external"]["uri"], alt_text=embed["external"].get("title"))]
    images = embed.get("images") or embed.get("items") or ()
    return [Media(kind="image", url=i["fullsize"], alt_text=i.get("alt")) for i in images if "fullsize" in i]


def _opted_out(actor: Json) -> bool:
    labels = actor.get("labels") or ()
    return any(label.get("val") == "!no-unauthenticated" and not label.get("neg") for label in labels)


def _hidden(node: Json) -> bool:
    return bool(node.get("notFound") or node.get("blocked"))


def _listed(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


@contextmanager
def _setting_aside(page: Page[Item], entry: object) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        page.faulty.append(Faulty(reason=fault(error), record=json.dumps(entry)))
