"""The frames of Jetstream (version 2), of the firehose and of a labeler's stream.

A round may read millions, so only the fields that decide whether to keep an event are decoded.
"""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import libipld
from msgspec import DecodeError, Meta, Raw, Struct, convert, field, json

from crowdtrace.core.text import without_half_characters
from crowdtrace.core.time import to_instant
from crowdtrace.platforms.json_api import MALFORMED

POSTS, PROFILES = "app.bsky.feed.post", "app.bsky.actor.profile"
_KIND = "network.bsky.jetstream.subscribeEvents#"
_COMMIT, _ACCOUNT, _INFO = (_KIND + name for name in ("commit", "account", "info"))
_OPERATIONS = ("create", "update", "delete")
_NOTHING = Raw(b"null")

_Seq = Annotated[int, Meta(ge=0, lt=2**62)]
_Name = Annotated[str, Meta(min_length=1, max_length=512)]


class Change(Struct, gc=False):
    """To one record. An `operation` is `create`, `update` or `delete`."""

    operation: str
    collection: str
    rkey: str
    cid: str | None
    # As JSON.
    record: Raw


class Frame(Struct, gc=False):
    seq: int
    # A relay passes on whatever time an account's host gave, so it may be unreadable.
    time: datetime | None
    kind: Literal["commit", "account", "sync", "labels", "other"] = "other"
    did: str = ""
    rev: str | None = None
    changes: tuple[Change, ...] = ()
    # The account's revision before this commit. Only the firehose has it.
    since: str | None = None
    # Of an account: `active`, or why it is not.
    status: str | None = None
    # As a labeler's `queryLabels` would give them.
    labels: tuple[Any, ...] = ()


class Notice(Struct, gc=False):
    name: str
    # An error ends the stream.
    is_error: bool = False


# It returns None for a kind that it does not know, and raises one of MALFORMED for an unreadable frame.
Decode = Callable[[bytes], Frame | Notice | None]


class _Status(Struct, gc=False):
    active: bool
    status: str | None = None

    def __str__(self) -> str:
        return "active" if self.active else self.status or "unavailable"


class _Payload(Struct, gc=False):
    type: str = field(name="$type")
    seq: _Seq | None = None
    did: _Name | None = None
    time: Annotated[datetime, Meta(tz=True)] | None = None
    rev: _Name | None = None
    operation: str | None = None
    collection: str | None = None
    rkey: _Name | None = None
    cid: _Name | None = None
    record: Raw = _NOTHING
    account: _Status | None = None
    name: str = ""


class _Message(Struct, gc=False):
    type: str = field(name="$type")
    payload: _Payload | None = None
    error: str = ""


_MESSAGE = json.Decoder(_Message)


def from_jetstream(raw: bytes) -> Frame | Notice | None:
    try:
        message = _MESSAGE.decode(raw)
    except DecodeError:
        message = _MESSAGE.decode(without_half_characters(raw.decode()))
    if (event := message.payload) is None:
        if message.type == "message":
            raise TypeError
        return Notice(message.error[:100], is_error=True) if message.type == "error" else None
    if event.type == _INFO:
        return Notice(event.name[:100])
    if event.seq is None or event.time is None or event.did is None:
        if event.type in (_COMMIT, _ACCOUNT):
            raise TypeError
        return None
    if event.type == _COMMIT:
        if event.operation is None or event.collection is None or event.rkey is None or event.rev is None:
            raise TypeError
        change = Change(event.operation, event.collection, event.rkey, event.cid, event.record)
        changes = (change,) if event.operation in _OPERATIONS else ()
        return Frame(event.seq, event.time, "commit", event.did, event.rev, changes)
    if event.type == _ACCOUNT:
        if event.account is None:
            raise TypeError
        return Frame(event.seq, event.time, "account", event.did, status=str(event.account))
    return Frame(event.seq, event.time)


class _Operation(Struct, gc=False):
    action: str
    path: _Name
    cid: bytes | None = None


class _Body(Struct, gc=False):
    seq: _Seq
    time: Any = None
    repo: _Name | None = None
    did: _Name | None = None
    rev: _Name | None = None
    since: _Name | None = None
    ops: list[_Operation] = []
    blocks: bytes = b""
    labels: list[Any] = []


def from_firehose(raw: bytes, is_wanted: Callable[[str], bool] = lambda _: True) -> Frame | Notice | None:
    """Also for a labeler's stream. Only the records of the accounts that are wanted are unpacked."""
    header, fields = libipld.decode_dag_cbor_multi(raw)
    if header["op"] == -1:
        return Notice(str(fields["error"])[:100], is_error=True)
    if (kind := header["t"]) == "#info":
        return Notice(str(fields["name"])[:100])
    if kind not in ("#commit", "#account", "#sync", "#labels") and "seq" not in fields:
        return None
    body = convert(fields, _Body)
    if kind == "#labels":
        times = filter(None, (_time(label.get("cts")) for label in body.labels if isinstance(label, dict)))
        return Frame(body.seq, max(times, default=None), "labels", labels=tuple(map(_as_json, body.labels)))
    frame = Frame(body.seq, _time(body.time))
    if kind not in ("#commit", "#account", "#sync"):
        return frame
    if (did := body.repo or body.did) is None or (kind != "#account" and body.rev is None):
        raise TypeError
    frame.kind, frame.did, frame.rev, frame.since = kind[1:], did, body.rev, body.since
    if kind == "#account":
        frame.status = str(convert(fields, _Status))
    elif body.ops and is_wanted(did):
        frame.changes = _changes(body)
    return frame


def _changes(body: _Body) -> tuple[Change, ...]:
    ours = [op for op in body.ops if op.path.startswith((POSTS, PROFILES)) and op.action in _OPERATIONS]
    blocks = {}
    if any(op.cid for op in ours):
        # The change is then left with no record, and counted.
        with suppress(*MALFORMED):
            blocks = libipld.decode_car(body.blocks)[1]
    changes: dict[str, Change] = {}
    for op in ours:
        record, cid = _NOTHING, None
        with suppress(*MALFORMED):
            record, cid = Raw(json.encode(blocks[op.cid or b""])), libipld.encode_cid(op.cid or b"")
        # A delete and a create of one path, in one commit, are a rewrite.
        if op.path not in changes or op.action != "delete":
            collection, _, rkey = op.path.partition("/")
            changes[op.path] = Change(
                "update" if op.path in changes else op.action, collection, rkey, cid, record
            )
        else:
            changes[op.path].operation = "update"
    return tuple(changes.values())


def _time(value: object) -> datetime | None:
    with suppress(ValueError):
        return to_instant(value) if isinstance(value, str) else None
    return None


def _as_json(label: Any) -> Any:
    if isinstance(label, dict) and isinstance(label.get("sig"), bytes):
        return {**label, "sig": {"$bytes": b64encode(label["sig"]).decode()}}
    return label
