"""Keys, signed labels, signed repositories and proofs, in the AT Protocol's formats. No key is a secret."""

import threading
from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256
from typing import Any

import libipld
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from crowdtrace.core.time import BEGINNING
from crowdtrace.sandbox.world import Post, World

# The order of the curve secp256k1.
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def key_entry(did: str, name: str) -> dict[str, str]:
    """The public key, as a DID document has it."""
    point = _key(did).public_key().public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
    multikey = libipld.encode_multibase("z", b"\xe7\x01" + point)
    return {"id": f"{did}#{name}", "type": "Multikey", "controller": did, "publicKeyMultibase": multikey}


def sign(did: str, fields: Mapping[str, Any]) -> bytes:
    r, s = decode_dss_signature(_key(did).sign(libipld.encode_dag_cbor(dict(fields)), ec.ECDSA(SHA256())))
    return r.to_bytes(32) + min(s, ORDER - s).to_bytes(32)


class Repository:
    """One commit of an account's records, which are by path. Another `signer` forges it."""

    def __init__(
        self, did: str, records: Mapping[str, dict[str, Any]], at: datetime, signer: str | None = None
    ) -> None:
        self.records, self.at = records, at
        self._blocks: dict[bytes, bytes] = {}
        # The blocks that a search passes, by the paths that it looks for: from one, up to but not another.
        self._spans: list[tuple[bytes, bytes, bytes]] = []
        entries = sorted((path.encode(), self._put(record)) for path, record in records.items())
        self._spans += [(path, path + b"\0", cid) for path, cid in entries]
        top = max((_layer(path) for path, _ in entries), default=0)
        tree = self._node(entries, top, b"", b"\xff")
        commit = {"did": did, "version": 3, "data": tree, "rev": tid(at), "prev": None}
        self._root = self._put({**commit, "sig": sign(signer or did, commit)})

    def proof(self, path: str) -> bytes:
        passed = [cid for start, end, cid in self._spans if start <= path.encode() < end]
        sections = [libipld.encode_dag_cbor({"roots": [self._root], "version": 1})]
        sections += [cid + self._blocks[cid] for cid in (self._root, *passed)]
        return b"".join(_varint(len(section)) + section for section in sections)

    def _node(self, entries: list[tuple[bytes, bytes]], layer: int, start: bytes, end: bytes) -> bytes:
        own = [(path, cid) for path, cid in entries if _layer(path) == layer]
        bounds = zip(
            [start, *(path + b"\0" for path, _ in own)], [*(path for path, _ in own), end], strict=True
        )
        subtrees = []
        for low, high in bounds:
            below = [entry for entry in entries if low <= entry[0] < high]
            subtrees.append(self._node(below, layer - 1, low, high) if below else None)
        listed, last = [], b""
        for (path, cid), subtree in zip(own, subtrees[1:], strict=True):
            shared = next((n for n, (a, b) in enumerate(zip(last, path, strict=False)) if a != b), len(last))
            listed.append({"p": shared, "k": path[shared:], "v": cid, "t": subtree})
            last = path
        self._spans.append((start, end, cid := self._put({"l": subtrees[0], "e": listed})))
        return cid

    def _put(self, value: dict[str, Any]) -> bytes:
        block = libipld.encode_dag_cbor(value)
        self._blocks[cid := b"\x01\x71\x12\x20" + sha256(block).digest()] = block
        return cid


@cache
def _key(did: str) -> ec.EllipticCurvePrivateKey:
    return ec.derive_private_key(int.from_bytes(sha256(did.encode()).digest()) % ORDER, ec.SECP256K1())


@cache
def _layer(path: bytes) -> int:
    return (256 - int.from_bytes(sha256(path).digest()).bit_length()) // 2


def tid(at: datetime) -> str:
    number = round(at.timestamp() * 1e6) << 10
    return "".join("234567abcdefghijklmnopqrstuvwxyz"[number >> shift & 31] for shift in range(60, -1, -5))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


LABELER = "did:plc:simulatedmoderationteam"


class Labeler:
    """The simulated moderation service. It shows a reversal as a negated label."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._labels: dict[tuple[str, str], dict[str, Any]] = {}
        self._last_made_at = BEGINNING
        self._lock = threading.Lock()
        # Every label that it has made, in order, and how many of the world's happenings it has seen.
        self._history: list[dict[str, Any]] = []
        self._seen = 0

    def history(self) -> list[tuple[int, dict[str, Any]]]:
        """Each label's last state with its number, as a replay has them."""
        with self._lock:
            self._catch_up()
            numbered = enumerate(self._history, 1)
            return [
                (seq, label) for seq, label in numbered if self._labels[label["uri"], label["val"]] is label
            ]

    def _catch_up(self) -> None:
        new = (self._world.happenings or [])[self._seen :]
        self._seen += len(new)
        for event in new:
            if event.kind in ("label", "unlabel") and event.value:
                subject = event.subject.uri if isinstance(event.subject, Post) else event.subject.did
                self._set(subject, event.value, event.kind == "label", event.at)

    def labels(self, subjects: list[str]) -> list[dict[str, Any]]:
        """Each label's last state. One is made when it is first asked for. A takedown's outlives the post."""
        with self._lock:
            self._catch_up()
            for subject in subjects:
                post = self._world.posts.get(subject) or self._world.deleted.get(subject)
                fate = person.fate if (person := self._world.people.get(subject)) else None
                self._set(subject, "!takedown", bool(post and post.taken_down) or fate == "taken down")
                self._set(subject, "!suspend", fate == "suspended")
            keys = ((subject, value) for subject in subjects for value in ("!takedown", "!suspend"))
            return [self._labels[key] for key in keys if key in self._labels]

    def _set(self, subject: str, value: str, stands: bool, at: datetime | None = None) -> None:
        last = self._labels.get((subject, value))
        if stands != bool(last and not last.get("neg")):
            self._last_made_at = max(at or self._world.now(), self._last_made_at + timedelta(milliseconds=1))
            made_at = self._last_made_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            label = {"ver": 1, "src": LABELER, "uri": subject, "val": value, "cts": made_at}
            label |= {} if stands else {"neg": True}
            signature = b64encode(sign(LABELER, label)).decode().rstrip("=")
            self._labels[subject, value] = {**label, "sig": {"$bytes": signature}}
            self._history.append(self._labels[subject, value])
