"""Making an evidence file from what the store holds on a post."""

import asyncio
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import msgspec

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.home import Home
from crowdtrace.core.text import counted
from crowdtrace.core.time import utc_now
from crowdtrace.core.version import code_version
from crowdtrace.features.deletions.evidence.archive import (
    FOLDERS,
    MOST_BYTES,
    MOST_JSON_BYTES,
    OBSERVATIONS,
    PAGE,
    RECORD,
    Files,
    in_folder,
    pack,
    to_json,
)
from crowdtrace.features.deletions.evidence.gather import Row, Stored
from crowdtrace.features.deletions.evidence.observations import MOST_LISTED, Observations
from crowdtrace.features.deletions.evidence.signatures import (
    Key,
    Signatures,
    check_history,
    check_label,
    check_proof,
    check_signatures,
    read_identity,
)
from crowdtrace.features.deletions.evidence.verify import examine, record_file
from crowdtrace.net.client import ClientConfig, HttpClient
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.bluesky.calls import PUBLIC_DIRECTORY, Calls
from crowdtrace.platforms.bluesky.key_history import fetch_history
from crowdtrace.platforms.bluesky.proofs import Identity, InvalidProofError
from crowdtrace.privacy.visibility import OPTED_OUT
from crowdtrace.store.ledger import Allowance, Ledger

# The rest is for the page and the lists, which are written last.
_ROOM_BYTES = MOST_BYTES * 3 // 4
_LISTS = ("verdicts", "suspects", "gaps", "stream_periods", "account_events", "shown_labels")
_OF_THE_POST = """simulated platform account_id handle post_id url created_at first_seen_at last_seen_at
    watched_since watched_until""".split()  # noqa: SIM905


@dataclass(frozen=True)
class EvidenceFile:
    content: bytes
    # What its maker should be told.
    remarks: list[str]


class _Contents:
    """The files so far. A folder numbers its files, has each content once, and keeps to its limit."""

    def __init__(self) -> None:
        self.files: Files = {}
        self.left_out = Counter[str]()
        self._names: dict[bytes, str] = {}
        self._counts = Counter[str]()
        self._bytes = 0

    def add(self, folder: str, ending: str, content: bytes) -> str | None:
        if content not in self._names:
            room = MOST_JSON_BYTES if ending == "json" else _ROOM_BYTES
            is_full = self._counts[folder] >= FOLDERS[folder][0] or self._bytes + len(content) > _ROOM_BYTES
            if is_full or len(content) > room:
                self.left_out[folder] += 1
                return None
            self._counts[folder] += 1
            self._bytes += len(content)
            self._names[content] = f"{folder}/{self._counts[folder]}.{ending}"
            self.files[self._names[content]] = content
        return self._names[content]


def make_evidence(home: Home, stored: Stored, offline: bool = False) -> EvidenceFile:
    """Call this while the store is not open: unless `offline`, it asks the DID directory about the keys."""
    post, contents, remarks = stored.post, _Contents(), []
    bodies = [_body(reply) for reply in stored.replies]
    if post["platform"] == "bluesky":
        _add_signed(contents, post["post_id"], bodies)
    signatures = check_signatures(contents.files, post["post_id"])
    for did in sorted({key.did for key in signatures.keys}):
        if (
            problem := "--offline is given"
            if offline
            else _add_history(contents, home, stored, did, signatures)
        ):
            remarks.append(f"The file cannot prove which keys are those of {did}, as {problem}.")
    text = stored.versions[0]["text"] if stored.versions else post["text"]
    signed_record = _signed_record(signatures, text)
    contents.files[RECORD] = signed_record or _unsigned_record(stored, text)
    replies = [_add_reply(contents, *reply) for reply in zip(stored.replies, bodies, strict=True)]
    media = [
        {
            **medium,
            "file": (file := medium["file"]) and contents.add("images", file.suffix[1:], file.read_bytes()),
        }
        for medium in stored.media
    ]
    lists = {name: getattr(stored, name) for name in _LISTS}
    lists |= {"later_versions": stored.versions[1:], "media": media, "replies": replies}
    contents.left_out.update({name: max(len(rows) - MOST_LISTED, 0) for name, rows in lists.items()})
    notes = _notes(stored, text, +contents.left_out)
    seen = Observations(
        made_at=utc_now(),
        made_with=code_version(),
        record_is_signed=signed_record is not None,
        notes=notes,
        **{name: post[name] for name in _OF_THE_POST},
        **{name: rows[:MOST_LISTED] for name, rows in lists.items()},
    )
    files = {**contents.files, OBSERVATIONS: to_json(seen.model_dump(mode="json"))}
    packed = pack({PAGE: examine(files)[1], **files})
    return EvidenceFile(packed, [*_describe(stored, files, signed_record is not None), *notes, *remarks])


def _body(reply: Row) -> bytes:
    if "url" not in reply:
        return to_json(reply)
    encoded = reply.get("body_base64")
    try:
        return b64decode(encoded) if encoded else str(reply.get("body") or "").encode(errors="replace")
    except ValueError:
        return b""


def _add_reply(contents: _Contents, reply: Row, body: bytes) -> Row:
    file = contents.add("replies", "bin" if reply.get("body_base64") else "txt", body) if body else None
    if "url" not in reply:
        return {"url": None, "status": None, "received_at": None, "file": file}
    return {**{name: reply.get(name) for name in ("url", "status", "received_at")}, "file": file}


def _add_signed(contents: _Contents, post_id: str, bodies: list[bytes]) -> None:
    """Pick the valid proofs and labels out of the raw replies, with the DID documents that they need."""
    documents: list[tuple[Identity, bytes]] = []
    labels: list[Any] = []
    binary = []
    for body in dict.fromkeys(bodies):
        try:
            value = msgspec.json.decode(body)
        except (ValueError, RecursionError):
            binary.append(body)
            continue
        if identity := read_identity(value):
            documents.append((identity, body))
        elif isinstance(value, dict) and isinstance(value.get("labels"), list):
            labels += value["labels"]
    identities = [identity for identity, _ in documents]

    def add(folder: str, ending: str, content: bytes, signer: Identity) -> None:
        if contents.add("identities", "json", documents[identities.index(signer)][1]):
            contents.add(folder, ending, content)

    for car in binary:
        with suppress(InvalidProofError):
            add("proofs", "car", car, check_proof(car, post_id, identities)[1])
    for label in labels:
        with suppress(InvalidProofError):
            signed, labeler = check_label(label, post_id, identities)
            add("labels", "json", signed.content, labeler)


def _add_history(
    contents: _Contents, home: Home, stored: Stored, did: str, signatures: Signatures
) -> str | None:
    """Return why the DID's history could not be added. It is asked of the directory that gave the keys."""
    if not did.startswith("did:plc:"):
        return "only a did:plc has a signed history"
    asked = {reply.get("url") for reply in stored.replies}
    known = [PUBLIC_DIRECTORY, *(source.plc_url for source in home.settings.sources if source.plc_url)]
    directory = next((url for url in known if f"{url}/{quote(did, safe=':')}" in asked), None)
    if directory is None:
        return "no source has its directory as `plc_url` any more"
    try:
        operations = asyncio.run(_fetch(home, directory, did))
        keys: set[Key] = {key for key in signatures.keys if key.did == did}
        check_history(operations, keys)
    except (FetchError, StopCollectingError) as error:
        return f"the directory did not give its history ({error})"
    except InvalidProofError as error:
        return f"the directory's history does not bear them out ({error})"
    return None if contents.add("histories", "json", to_json(operations)) else "its history is too large"


async def _fetch(home: Home, directory: str, did: str) -> list[Any]:
    config = ClientConfig(5, home.settings.contact, timeout_seconds=10, attempts=2, longest_wait_seconds=10)
    name = f"evidence {uuid4()}"
    with Ledger(home) as ledger:
        async with HttpClient(Allowance(ledger, name, "(evidence files)", name), config) as client:
            return await fetch_history(Calls(client, "", directory), did)


def _signed_record(signatures: Signatures, text: str | None) -> bytes | None:
    """The earliest one with the text that was first seen."""
    proofs = sorted(
        (signed.proof for signed in signatures.proofs.values()), key=lambda proof: proof.signed_at
    )
    same = (proof for proof in proofs if proof.record is not None and proof.record.get("text") == text)
    return next(filter(None, map(record_file, same)), None)


def _unsigned_record(stored: Stored, text: str | None) -> bytes:
    """The store has the other fields only as last seen, so an edited post goes without them."""
    names = ["created_at", "author_id", "reply_to_id"]
    names += [] if stored.versions else ["language", "quoted_id", "cid", "text_cut"]
    return to_json({"text": text, **{name: stored.post[name] for name in names if stored.post[name]}})


def _notes(stored: Stored, text: str | None, left_out: Counter[str]) -> list[str]:
    notes = []
    if stored.withheld == OPTED_OUT:
        notes.append(f"The text, the images, the proofs and the raw replies are withheld, as {OPTED_OUT}.")
    elif text is None:
        notes.append("The store has no text of this post, or has it no longer.")
    elif stored.post["text_cut"]:
        notes.append("The platform showed only the beginning of the text.")
    for name, count in sorted(left_out.items()):
        notes.append(f"There was no room for {count:,} of the {name.replace('_', ' ')}.")
    return notes


def _describe(stored: Stored, files: Files, is_signed: bool) -> list[str]:
    proofs, labels = (len(in_folder(files, folder)) for folder in ("proofs", "labels"))
    signed = f"It has {counted(proofs, 'signed proof')} and {counted(labels, 'signed label')}."
    remarks = [signed if proofs or labels else "Nothing is signed in it, so all of it rests on your word."]
    if stored.post["simulated"]:
        remarks.append("It holds simulated data.")
    if stored.withheld != OPTED_OUT and stored.post["text"] is not None:
        if stored.post["platform"] == "bluesky" and not is_signed:
            remarks.append(
                "The text as first seen has no proof. `save_proofs: true` keeps those of later posts."
            )
        if stored.withheld:
            remarks.append(
                f"It has the post's text, though {stored.withheld}. Take care whom you give it to."
            )
    return remarks
