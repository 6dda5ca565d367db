"""A stand-in for graph.facebook.com, written from the Graph API's reference and Meta's own SDKs."""

import json
import re
from base64 import b64decode, b64encode
from urllib.parse import urlencode

from tests.platforms.stand_in import ApiError, StandIn

_AMBIGUOUS = "does not exist, cannot be loaded due to missing permissions, or does not support this operation"


def error(code, message="An error", status=400, **more):
    return ApiError(status, {"error": {"message": message, "type": "OAuthException", "code": code, **more}})


class FacebookStandIn(StandIn):
    platform = "facebook"
    token = "EAAStandInOnly0NotARealToken0ZD|x"
    unknown_accounts = ("nobody", "1999999999")

    def __init__(self):
        super().__init__()
        self.report_usage(1)
        # Posts that are up, and that the ranking leaves out of the feed.
        self.unranked = set()
        # Without it, comments have no ids and no authors.
        self.moderates = True
        # A token that has lost its permission is told that each post does not exist.
        self.may_look_up = self.may_list = True
        # A larger page is too much data.
        self.largest_page = 100

    def report_usage(self, percent):
        self.headers["X-App-Usage"] = json.dumps({"call_count": percent, "total_time": 1, "total_cputime": 1})

    def new_id(self, author, parent):
        return f"{parent.root.id.partition('_')[2] if parent else author.id}_{10**14 + next(self.numbers)}"

    def answer(self, path, query):
        if query.get("access_token") != self.token:
            raise error(190, f"Malformed access token {query.get('access_token')}")
        if self.expired:
            raise error(190, "Error validating access token: Session has expired", error_subcode=463)
        if self.spent:
            raise error(4, "(#4) Application request limit reached", 403, is_transient=True)
        node, _, edge = path[1:].partition("/")
        fields = _names(query.get("fields", ""))
        if "_" in node:
            post = self._find_post(node)
            if edge == "comments":
                thread = [c for c in self.thread(post) if query.get("filter") == "stream" or c.parent is post]
                page = self._paged(path, query, thread, lambda comment: self._comment(comment, fields))
                return {**page, **({"summary": {"total_count": len(thread)}} if "summary" in query else {})}
            return self._post(post, fields)
        if not (account := self.find_account(node)):
            if node.isdigit():
                raise error(100, f"Object with ID '{node}' {_AMBIGUOUS}", error_subcode=33)
            raise error(803, f"(#803) Some of the aliases you requested do not exist: {node}", 404)
        if edge == "published_posts":
            posts = [p for p in self.posts_of(account) if self.may_list and p.id not in self.unranked]
            return self._paged(path, query, posts, lambda post: self._post(post, fields))
        followers = self.followers.get(account.id, 0)
        view = {"id": account.id, "name": "A Page", "username": account.handle, "followers_count": followers}
        return _only(view, fields)

    def _find_post(self, post_id):
        post = self.entries.get(post_id)
        if not (post and self.may_look_up) or post.gone or post.author.id in self.away:
            raise error(10, f"(#10) Object {_AMBIGUOUS}")
        return post

    def _paged(self, path, query, entries, view):
        size = int(query.get("limit", 25))
        if size > 100:
            raise error(100, "(#100) The 'limit' parameter should not exceed 100")
        if size > self.largest_page:
            raise error(1, "Please reduce the amount of data you're asking for, then retry your request", 500)
        start = int(b64decode(query["after"])) if "after" in query else 0
        if not (listed := entries[start : start + size]):
            return {"data": []}
        before, after = (b64encode(b"%d" % place).decode() for place in (start, start + len(listed)))
        paging = {"cursors": {"before": before, "after": after}}
        if start + size < len(entries):
            paging["next"] = f"https://graph.facebook.invalid{path}?{urlencode({**query, 'after': after})}"
        return {"data": list(map(view, listed)), "paging": paging}

    def _post(self, post, fields):
        # An image's address is signed anew each time.
        photos = [
            {"type": "photo", "media": {"image": {"src": f"{self.url}/{n}.jpg?oh={len(self.calls)}"}}}
            for n in range(post.images)
        ]
        album = [{"type": "album", "subattachments": {"data": photos}}]
        view = {
            "id": post.id,
            "created_time": f"{post.at:%Y-%m-%dT%H:%M:%S+0000}",
            "message": post.text,
            "permalink_url": f"https://www.facebook.com/{post.id.replace('_', '/posts/')}",
            "reactions": {"data": [], "summary": {"total_count": len(post.likes)}},
            "comments": {"data": [], "summary": {"total_count": len(self.thread(post))}},
            "shares": {"count": post.reposts} if post.reposts else None,
            "attachments": {"data": album if len(photos) > 1 else photos} if photos else None,
        }
        return _only(view, fields)

    def _comment(self, comment, fields):
        view = {
            "created_time": f"{comment.at:%Y-%m-%dT%H:%M:%S+0000}",
            "message": comment.text,
            "like_count": len(comment.likes),
        }
        if self.moderates:
            view |= {"id": comment.id, "from": {"id": comment.author.id, "name": "A Name"}}
            view["parent"] = {"id": comment.parent.id} if comment.parent.parent else None
        return _only(view, fields)


def _names(fields):
    """Without their modifiers and nested fields."""
    while "{" in fields:
        fields = re.sub(r"\{[^{}]*\}", "", fields)
    return {field.partition(".")[0] for field in fields.split(",")}


def _only(view, fields):
    """A field comes only if it is asked for and has a value."""
    return {name: value for name, value in view.items() if name in fields and value is not None}
