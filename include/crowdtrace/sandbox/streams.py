"""The simulated world as Jetstream (version 2) and the labeler's stream would tell it.

Each connection gets its backlog and then silence. It follows Jetstream's source, and no running one.
"""

import json
from base64 import b64decode
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import libipld

from crowdtrace.sandbox.appview import Json, Query, XrpcError, post_view
from crowdtrace.sandbox.signing import Labeler, tid
from crowdtrace.sandbox.world import Happening, Person, World

JETSTREAM, LABELS = "network.bsky.jetstream.subscribeEvents", "com.atproto.label.subscribeLabels"
# Text for Jetstream, and bytes for a labeler.
Frames = list[str | bytes]


class Streams:
    def __init__(self, world: World, labeler: Labeler) -> None:
        self._world, self._labeler = world, labeler
        self.window = timedelta(hours=36)

    def start(self, now: Callable[[], datetime]) -> None:
        """From here on, what happens in the world is told, with the time that `now` gives."""
        self._world.happenings, self._world.now = [], now

    def jetstream(self, query: Query) -> Frames:
        events = self._world.happenings or []
        dids, kinds = (set(query.get(name, "").split()) for name in ("dids", "kinds"))
        collections = query.get("collections", "").split()
        if "wantedDids" in query or len(dids) > 10_000 or (collections and kinds and "commit" not in kinds):
            raise XrpcError("InvalidRequest", "The filter is invalid")
        frames: Frames = []
        oldest = self._world.now() - self.window
        kept_from = bisect_left(events, oldest, key=lambda event: event.at)
        if (cursor := int(query.get("cursor", 10**15 - 1))) >= 10**15:
            since = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=cursor)
            if since < oldest:
                frames.append(_message("info", name="OutdatedCursor", message="The cursor was moved up"))
            first = max(bisect_left(events, since, key=lambda event: event.at), kept_from)
        elif (first := max(cursor - 1, 0)) < kept_from:
            raise XrpcError("CursorTooOld", "The cursor is below the window")
        for seq, event in enumerate(events[first:], first + 1):
            person = event.subject if isinstance(event.subject, Person) else event.subject.author
            kind = "account" if event.kind == "account" else "commit"
            if "label" in event.kind or (dids and person.did not in dids) or (kinds and kind not in kinds):
                continue
            if kind == "account" or not collections or "app.bsky.feed.post" in collections:
                stamp = event.at.isoformat(timespec="microseconds").replace("+00:00", "Z")
                frames.append(_message(kind, seq=seq, did=person.did, time=stamp, **_fields(event)))
        return frames

    def labels(self, query: Query) -> Frames:
        history = self._labeler.history()
        newest = history[-1][0] if history else 0
        if (cursor := int(query.get("cursor", newest))) > newest:
            return [_framed({"op": -1}, {"error": "FutureCursor", "message": "Cursor in the future."})]
        signed = (
            (seq, {**label, "sig": b64decode(label["sig"]["$bytes"] + "==")})
            for seq, label in history
            if seq > cursor
        )
        return [_framed({"op": 1, "t": "#labels"}, {"seq": seq, "labels": [label]}) for seq, label in signed]


def _fields(event: Happening) -> Json:
    if isinstance(post := event.subject, Person):
        return {
            "account": {"active": True}
            if event.value == "active"
            else {"active": False, "status": event.value}
        }
    collection, rkey = post.uri.split("/")[3:]
    fields: Json = {"rev": tid(event.at), "operation": event.kind, "collection": collection, "rkey": rkey}
    if event.kind != "delete":
        view = post_view(post if event.value is None else replace(post, text=event.value))
        fields |= {"cid": view["cid"], "record": view["record"]}
        if post.image_alt is not None:
            image = {"alt": post.image_alt, "image": {"$type": "blob", "mimeType": "image/png"}}
            fields["record"]["embed"] = {"$type": "app.bsky.embed.images", "images": [image]}
    return fields


def _message(kind: str, **fields: object) -> str:
    return json.dumps({"$type": "message", "payload": {"$type": f"{JETSTREAM}#{kind}", **fields}})


def _framed(header: Json, body: Json) -> bytes:
    return libipld.encode_dag_cbor(header) + libipld.encode_dag_cbor(body)
