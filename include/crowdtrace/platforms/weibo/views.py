"""From Weibo's JSON to records. A malformed entry is set aside alone."""

import re
import string
from collections.abc import Container
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from crowdtrace.platforms.json_api import (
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
from crowdtrace.platforms.lookup import Absence, LookupResult
from crowdtrace.platforms.parts import links_in, normal_tag
from crowdtrace.platforms.protocol import UnavailableError
from crowdtrace.platforms.records import (
    REPOST_OF_GONE,
    Comment,
    Like,
    Media,
    Mention,
    Page,
    Parts,
    Post,
    Profile,
    Repost,
)

POSTS_PER_PAGE = 25
NO_SUCH_ACCOUNT = "there is no such account"
# What Weibo's apps write for one who reposts and adds nothing.
_NO_WORDS = {"", "转发微博", "转发微博。", "轉發微博", "轉發微博。", "Repost"}
# In the notice that stands in for a post: "deleted by its author", and "permission to view".
_NOTICES: dict[str, Absence] = {"作者删除": "does not exist", "查看权限": "permission denied"}
# A topic stands between two signs, and may have spaces in it.
_TOPIC = re.compile(r"#([^#\n]{1,140})#")
_MENTION = re.compile(r"(?<![A-Za-z0-9._])@([\w·-]{2,30})")
_BASE_62 = string.digits + string.ascii_letters


def profile(body: Json, _: datetime) -> Profile:
    if not (users := as_list(body["users"])):
        raise UnavailableError(NO_SUCH_ACCOUNT)
    return Profile(
        account_id=_id(users[0]),
        handle=users[0].get("screen_name"),
        display_name=users[0].get("name"),
        follower_count=users[0].get("followers_count"),
        post_count=users[0].get("statuses_count"),
        opted_out=False,
    )


def feed(
    body: Json, now: datetime, account_id: str, cursor: str | None = None, known: Container[int] = ()
) -> Page[Post]:
    entries = as_list(body["statuses"])
    page, (before, max_id), last_id = Page[Post](counted=len(entries)), split_cursor(cursor), None
    for status in entries:
        with setting_aside(page, status):
            if max_id and int(_id(status)) > int(max_id):
                page.skipped["a pinned post, listed again"] += 1
                continue
            last_id = int(_id(status))
            if _is_notice(status):
                page.skipped["a notice in place of a post"] += 1
                continue
            post = _post(status, now)
            if post.author_id != account_id:
                page.skipped["another account's post"] += 1
                continue
            page.reached = post.listed_at
            if not _is_bare_repost(status):
                add_unless_known(page, post, known)
                continue
            # A repost of a notice is left out, so the watch looks it up and finds the original gone.
            if _is_notice(original := status["retweeted_status"]):
                page.skipped[REPOST_OF_GONE] += 1
            else:
                page.reposts.append(_repost(status, original, post.listed_at))
    # Timelines may give no `next_cursor` though they go on. `max_id` is inclusive.
    total, place = as_count(body.get("total_number")), _next_id(body, last_id)
    # Pins can make up the total, so a full page is never taken for the last.
    may_go_on = total is None or before + page.counted < total or page.counted >= POSTS_PER_PAGE
    if place is None and last_id and may_go_on:
        place = str(last_id - 1)
    continue_at(page, place, before, None)
    return page


def shown_posts(body: Json, now: datetime) -> LookupResult:
    shown = LookupResult(set(), Page[Post]())
    for status in as_list(body["statuses"]):
        # An entry without an id fails the whole reply: it could be any of the posts that seem to be missing.
        post_id = _id(status)
        if _is_notice(status):
            shown.hints.update((post_id, hint) for words, hint in _NOTICES.items() if words in status["text"])
            continue
        shown.post_ids.add(post_id)
        with setting_aside(shown.page, status):
            if _is_bare_repost(status):
                continue
            shown.page.items.append(post := _post(status, now))
            # A timeline and a lookup may cut a long text differently, which would pass for an edit.
            if status.get("isLongText"):
                post.text = post.text_cut = post.parts = None
    return shown


def whole_posts(body: Json, now: datetime) -> list[Post]:
    page = Page[Post]()
    for status in as_list(body["statuses"]):
        with setting_aside(page, status):
            if not _is_notice(status):
                page.items.append(_post(status, now))
    return [post for post in page.items if not post.text_cut]


def likes(body: Json, cursor: str | None) -> Page[Like]:
    entries = as_list(body["attitudes"])
    page, last_id = Page[Like](counted=len(entries)), None
    for entry in entries:
        with setting_aside(page, entry):
            last_id, page.reached = int(_id(entry)), _time(entry)
            user = entry["user"]
            page.items.append(
                Like(user_id=_id(user), user_handle=user.get("screen_name"), created_at=page.reached)
            )
    continue_at(page, _next_id(body, last_id), split_cursor(cursor)[0], as_count(body.get("total_number")))
    return page


def comments(body: Json, post_id: str, cursor: str | None) -> Page[Comment]:
    entries = as_list(body["comments"])
    page, last_id = Page[Comment](counted=len(entries)), None
    for entry in entries:
        with setting_aside(page, entry):
            last_id, parent, user = int(_id(entry)), entry.get("reply_comment"), entry.get("user")
            page.items.append(
                Comment(
                    comment_id=_id(entry),
                    parent_id=_id(parent) if parent else post_id,
                    depth=2 if parent else 1,
                    author_id=_id(user) if user else None,
                    author_handle=user.get("screen_name") if user else None,
                    created_at=_time(entry),
                    text=entry.get("text"),
                    like_count=None,
                    parts=_parts(as_text(entry.get("text"))),
                )
            )
    continue_at(page, _next_id(body, last_id), split_cursor(cursor)[0], as_count(body.get("total_number")))
    return page


def _post(status: Json, now: datetime) -> Post:
    post_id, author_id, created_at = _id(status), _id(status["user"]), _time(status)
    pictures = [picture["thumbnail_pic"] for picture in status.get("pic_urls") or ()] or [
        f"https://wx1.sinaimg.cn/large/{name}.jpg" for name in as_list(status.get("pic_ids") or [])
    ]
    long_text = (status.get("longText") or {}).get("longTextContent")
    text, is_cut = as_text(long_text or status.get("text")), bool(status.get("isLongText")) and not long_text
    original = status.get("retweeted_status")
    return Post(
        post_id=post_id,
        author_id=author_id,
        created_at=created_at,
        listed_at=min(created_at, now),
        text=text,
        text_cut=is_cut,
        url=f"https://weibo.com/{author_id}/{_short_id(post_id)}",
        reply_to_id=None,
        like_count=as_count(status.get("attitudes_count")),
        comment_count=as_count(status.get("comments_count")),
        repost_count=as_count(status.get("reposts_count")),
        quote_count=None,
        media=[
            Media(kind="image", url=url.replace("/thumbnail/", "/large/"), alt_text=None) for url in pictures
        ],
        quoted_id=_id(original) if original else None,
        quoted_author_id=_id(original["user"]) if original and original.get("user") else None,
        # A cut text may end in half a name, and in Weibo's own link to the rest.
        parts=None if is_cut else _parts(text),
    )


def _repost(status: Json, original: Json, at: datetime) -> Repost:
    user, author = status["user"], original["user"]
    return Repost(
        _id(status),
        _id(original),
        at,
        _id(user),
        user.get("screen_name"),
        _id(author),
        author.get("screen_name"),
    )


def _parts(text: str | None) -> Parts | None:
    """Weibo marks none of them, so a mention has only a name."""
    if text is None:
        return None
    links = links_in(text)
    for link in links:
        text = text.replace(link, " ")
    tags = [tag for topic in _TOPIC.findall(text) if (tag := normal_tag(topic))]
    return Parts(links, tags, [Mention(None, name) for name in _MENTION.findall(text)])


def _is_notice(status: Json) -> bool:
    """A post that is gone, or closed to us, comes as an id and a sentence of Weibo's, with no author."""
    return isinstance(status.get("text"), str) and not status.get("user")


def _is_bare_repost(status: Json) -> bool:
    """A repost with words of its own is a post, as a quote is elsewhere."""
    return bool(status.get("retweeted_status")) and status["text"].strip() in _NO_WORDS


def _next_id(body: Json, last_id: int | None) -> str | None:
    following = int(body.get("next_cursor") or 0)
    return str(following - (following == last_id)) if following > 0 else None


def _id(entry: Any) -> str:
    return str(int(as_id(entry.get("idstr") or entry["id"])))


def _time(entry: Json) -> datetime:
    weekday, month, day, clock, zone, year = entry["created_at"].split()
    return parsedate_to_datetime(f"{weekday}, {day} {month} {year} {clock} {zone}").astimezone(UTC)


def _short_id(post_id: str) -> str:
    """As in a post's address: each seven digits, counted from the right, become four of base 62."""
    number, short = int(post_id), ""
    while number > 0:
        number, part = divmod(number, 10**7)
        short = "".join(_BASE_62[part // 62**place % 62] for place in (3, 2, 1, 0)) + short
    return short.lstrip("0")
