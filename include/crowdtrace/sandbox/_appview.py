"""The simulated world as Bluesky's AppView would answer for it, quirks included."""

import base64
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar

from crowdtrace.sandbox._world import Person, Post, World

Json = dict[str, Any]
Query = Mapping[str, str]
T = TypeVar("T")


class XrpcError(Exception):
    def __init__(self, error: str, message: str, status: int = 400) -> None:
        self.status = status
        self.body = {"error": error, "message": message}


class AppView:
    def __init__(self, world: World) -> None:
        self.world = world
        # A real server may cap a thread's depth below what is asked for.
        self.max_thread_depth = 10

    def answer(self, method: str, query: Query) -> Json:
        methods: dict[str, Callable[[Query], Json]] = {
            "app.bsky.actor.getProfile": self._profile,
            "app.bsky.feed.getAuthorFeed": self._feed,
            "app.bsky.feed.getLikes": self._likes,
            "app.bsky.feed.getPostThread": self._thread,
        }
        if method not in methods:
            raise XrpcError("MethodNotImplemented", "Method Not Implemented", 501)
        try:
            return methods[method](query)
        except (KeyError, ValueError) as error:
            raise XrpcError("InvalidRequest", f"Invalid parameter: {error}") from error

    def _profile(self, query: Query) -> Json:
        person = self.world.people.get(query["actor"])
        if person is None:
            raise XrpcError("InvalidRequest", "Profile not found")
        if not person.active:
            raise XrpcError("AccountDeactivated", "Account is deactivated")
        return {**_actor(person), "followersCount": person.followers, "postsCount": len(person.posts)}

    def _feed(self, query: Query) -> Json:
        person = self.world.people.get(query["actor"])
        if person is None or not person.active:
            raise XrpcError("InvalidRequest", "Profile not found")
        own = [
            post for post in person.posts if not (post.parent and query.get("filter") == "posts_no_replies")
        ]
        entries = [(post.listed_at, post.uri, (post, None)) for post in own]
        reposts = [(at, f"repost {post.uri}", (post, at)) for post, at in person.reposts]
        shown, paging = _page([*entries, *reposts], query)
        feed = []
        for post, reposted_at in shown:
            if self._visible(post):
                feed.append({"post": _post_view(post)})
                if reposted_at:
                    reason = {"$type": "app.bsky.feed.defs#reasonRepost", "by": _actor(person)}
                    feed[-1]["reason"] = {**reason, "indexedAt": _stamp(reposted_at)}
        return {"feed": feed, **paging}

    def _likes(self, query: Query) -> Json:
        # The likes are other people's records, so they outlive the post.
        post = self.world.posts.get(query["uri"]) or self.world.deleted.get(query["uri"])
        shown, paging = _page([(at, fan.did, (fan, at)) for fan, at in post.likes] if post else [], query)
        likes = [
            {"actor": _actor(fan), "createdAt": _stamp(at), "indexedAt": _stamp(at)}
            for fan, at in shown
            if fan.active
        ]
        return {"uri": query["uri"], "likes": likes, **paging}

    def _thread(self, query: Query) -> Json:
        post = self.world.posts.get(query["uri"])
        if post is None or not self._visible(post):
            raise XrpcError("NotFound", f"Post not found: {query['uri']}")
        return {"thread": self._node(post, min(int(query.get("depth", 6)), self.max_thread_depth))}

    def _node(self, post: Post, depth: int) -> Json:
        node: Json = {"$type": "app.bsky.feed.defs#threadViewPost", "post": _post_view(post)}
        if depth:
            node["replies"] = [self._node(reply, depth - 1) for reply in post.replies if self._visible(reply)]
        return node

    def _visible(self, post: Post) -> bool:
        return post.author.active and post.uri in self.world.posts


def _page(entries: list[tuple[datetime, str, T]], query: Query) -> tuple[list[T], Json]:
    """Newest first, behind an opaque cursor. Hidden entries are removed afterwards, so pages can be short."""
    limit = int(query.get("limit", 50))
    if not 1 <= limit <= 100:
        raise ValueError("limit")
    if "cursor" in query:
        stamp, _, name = base64.urlsafe_b64decode(query["cursor"]).decode().partition("|")
        after = (datetime.fromisoformat(stamp), name)
        entries = [entry for entry in entries if entry[:2] < after]
    entries.sort(key=lambda entry: entry[:2], reverse=True)
    shown = [entry[2] for entry in entries[:limit]]
    if len(entries) <= limit:
        return shown, {}
    at, name, _ = entries[limit - 1]
    return shown, {"cursor": base64.urlsafe_b64encode(f"{at.isoformat()}|{name}".encode()).decode()}


def _actor(person: Person) -> Json:
    labels = [{"src": person.did, "val": "!no-unauthenticated"}] if person.opted_out else []
    return {"did": person.did, "handle": person.handle, "displayName": person.name, "labels": labels}


def _post_view(post: Post) -> Json:
    created_at = "yesterday-ish" if post.garbled else _stamp(post.created_at)
    record: Json = {"$type": "app.bsky.feed.post", "text": post.text, "createdAt": created_at}
    if post.parent:
        root = post.parent
        while root.parent:
            root = root.parent
        record["reply"] = {"root": {"uri": root.uri}, "parent": {"uri": post.parent.uri}}
    view = {
        "uri": post.uri,
        "author": _actor(post.author),
        "record": record,
        "likeCount": len(post.likes),
        "replyCount": len(post.replies),
        "repostCount": post.reposts,
        "quoteCount": 0,
        "indexedAt": _stamp(post.indexed_at),
        "labels": [],
    }
    if post.image_alt is not None:
        image = {"fullsize": f"https://images.sandbox.test/{post.uri[-13:]}.jpg", "alt": post.image_alt}
        view["embed"] = {"$type": "app.bsky.embed.images#view", "images": [image]}
    return view


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
