"""From the AppView's JSON to profiles, likes and comments. A malformed entry is set aside alone."""

from contextlib import suppress
from typing import Any

from crowdtrace.platforms.bluesky import facets
from crowdtrace.platforms.bluesky.shown_labels import labels_of
from crowdtrace.platforms.json_api import MALFORMED, Json, setting_aside
from crowdtrace.platforms.protocol import OptedOutError, UnavailableError
from crowdtrace.platforms.records import (
    Branch,
    Comment,
    LabelRead,
    Like,
    Page,
    Profile,
)

OPT_OUT_LABEL = "!no-unauthenticated"


def profile(body: Json) -> Profile:
    return Profile(
        account_id=body["did"],
        handle=body.get("handle"),
        display_name=body.get("displayName"),
        follower_count=body.get("followersCount"),
        post_count=body.get("postsCount"),
        opted_out=_opted_out(body),
    )


def profiles(body: Json) -> list[Profile]:
    """One that is malformed is left out, like one that the server does not show."""
    found = []
    for entry in _listed(body["profiles"]):
        with suppress(*MALFORMED):
            found.append(profile(entry))
    return found


def likes(body: Json) -> Page[Like]:
    page = Page[Like](cursor=body.get("cursor") or None, counted=len(_listed(body["likes"])))
    for entry in body["likes"]:
        with setting_aside(page, entry):
            actor = entry["actor"]
            if _opted_out(actor):
                page.skip_opted_out(actor.get("did"))
                continue
            like = Like(
                user_id=actor["did"], user_handle=actor.get("handle"), created_at=entry.get("createdAt")
            )
            page.items.append(like)
            page.reached = like.created_at
    return page


def reposters(body: Json) -> Page[Like]:
    return likes({**body, "likes": [{"actor": actor} for actor in _listed(body["repostedBy"])]})


def thread(body: Json, read: LabelRead | None = None) -> Page[Comment]:
    root = body["thread"]
    if _hidden(root):
        raise UnavailableError("the platform does not show it")
    if _opted_out(root["post"]["author"]):
        raise OptedOutError(str(root["post"]["author"].get("did")))
    direct = _listed(root.get("replies") or [])
    page = Page[Comment](counted=len(direct), label_read=read or LabelRead())
    # With each reply go its parent's id and its nearest ancestor that may be asked for.
    waiting: list[tuple[Any, str | None, Branch | None, int]] = [
        (node, root["post"]["uri"], None, 1) for node in direct
    ]
    branches: dict[str, Branch] = {}
    while waiting:
        node, parent_id, entrance, depth = waiting.pop()
        parts = node if isinstance(node, dict) else {}
        own_id = None
        with setting_aside(page, {k: v for k, v in parts.items() if k != "replies"} or node):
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
            elif node.get("replies") is not None:
                page.unlisted_replies += max((view.get("replyCount") or 0) - len(node["replies"]), 0)
            if opted_out:
                page.skip_opted_out(view["author"].get("did"))
            else:
                page.items.append(_comment(view, parent_id, depth, page.label_read))
        # The replies below a faulty comment are not faulty.
        with setting_aside(page, parts.get("replies")):
            waiting += [(reply, own_id, entrance, depth + 1) for reply in _listed(parts.get("replies") or [])]
    page.branches = list(branches.values())
    return page


def _comment(view: Json, parent_id: str | None, depth: int, read: LabelRead) -> Comment:
    record = view["record"]
    embed = record.get("embed") or view.get("embed")
    quoted_id, quoted_author_id = facets.quoted(embed)
    return Comment(
        comment_id=view["uri"],
        parent_id=parent_id,
        depth=depth,
        author_id=view["author"]["did"],
        author_handle=view["author"].get("handle"),
        created_at=record["createdAt"],
        text=record.get("text"),
        like_count=view.get("likeCount"),
        language=facets.language(record.get("langs")),
        quoted_id=quoted_id,
        quoted_author_id=quoted_author_id,
        cid=view.get("cid"),
        parts=facets.parts_of(record.get("text"), record.get("facets"), record.get("tags"), embed),
        labels=labels_of(view.get("labels"), view["author"]["did"], read),
    )


def _opted_out(actor: Json) -> bool:
    labels = actor.get("labels") or ()
    return any(label.get("val") == OPT_OUT_LABEL and not label.get("neg") for label in labels)


def _hidden(node: Json) -> bool:
    return bool(node.get("notFound") or node.get("blocked"))


def _listed(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value
