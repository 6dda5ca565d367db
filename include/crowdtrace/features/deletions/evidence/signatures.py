"""The signed parts of an evidence file. The same checks choose them when it is made, and verify them."""

import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from crowdtrace.core.time import to_instant
from crowdtrace.features.deletions.evidence.archive import Files, MismatchError, from_json, in_folder, to_json
from crowdtrace.platforms.bluesky.key_history import verify_history
from crowdtrace.platforms.bluesky.labels import LABEL_KEY, signed_fields
from crowdtrace.platforms.bluesky.proofs import ACCOUNT_KEY, Identity, InvalidProofError, verify_proof
from crowdtrace.platforms.json_api import MALFORMED
from crowdtrace.platforms.lookup import Proof

_DID = r"did:[a-z]+:[\w.:%-]{1,250}"
# Any repository can prove that it lacks a post's address with an invisible character added, so none may be.
_POST_ID = re.compile(rf"at://({_DID})/app\.bsky\.feed\.post/[\w.:~-]{{1,200}}", re.ASCII)


@dataclass(frozen=True)
class Key:
    """A key, and whose a DID document says it is."""

    did: str
    name: str
    did_key: str


@dataclass(frozen=True)
class CheckedProof:
    key: Key
    proof: Proof


@dataclass(frozen=True)
class CheckedLabel:
    key: Key
    fields: dict[str, Any]
    made_at: datetime
    # As its file must be.
    content: bytes


@dataclass(frozen=True)
class Signatures:
    # Both by their files' names.
    proofs: dict[str, CheckedProof]
    labels: dict[str, CheckedLabel]
    # The keys that their DIDs' own histories vouch for.
    vouched: set[Key]

    @property
    def keys(self) -> set[Key]:
        return {proof.key for proof in self.proofs.values()} | {label.key for label in self.labels.values()}


def author_of(post_id: str) -> str:
    """Empty unless it is a post's at:// address."""
    found = _POST_ID.fullmatch(post_id)
    return found[1] if found else ""


def read_identity(document: Any) -> Identity | None:
    with suppress(*MALFORMED):
        if re.fullmatch(_DID, document["id"], re.ASCII) and document["verificationMethod"]:
            return Identity.from_document(document, document["id"])
    return None


def check_proof(car: bytes, post_id: str, identities: Iterable[Identity]) -> tuple[CheckedProof, Identity]:
    problem = InvalidProofError("the file has no DID document of the post's author")
    for identity in identities:
        if identity.did == author_of(post_id):
            try:
                proof = verify_proof(car, identity, post_id.split("/", 3)[3])
            except InvalidProofError as error:
                problem = error
            else:
                key = Key(identity.did, ACCOUNT_KEY, identity.did_key(ACCOUNT_KEY))
                return CheckedProof(key, proof), identity
    raise problem


def check_label(label: Any, post_id: str, identities: Iterable[Identity]) -> tuple[CheckedLabel, Identity]:
    """A label on the post's account counts too."""
    try:
        if not author_of(post_id) or label["uri"] not in (post_id, author_of(post_id)):
            raise InvalidProofError("it is about another post")
        for identity in identities:
            if signed := signed_fields(label, identity):
                fields, signature = signed
                content = to_json({**fields, "sig": {"$bytes": b64encode(signature).decode().rstrip("=")}})
                key = Key(identity.did, LABEL_KEY, identity.did_key(LABEL_KEY))
                return CheckedLabel(key, fields, to_instant(fields["cts"]), content), identity
    except (*MALFORMED, OverflowError) as error:
        raise InvalidProofError("it is malformed") from error
    raise InvalidProofError("it is not signed with the key in a DID document of its labeler")


def check_history(operations: Any, keys: set[Key]) -> set[Key]:
    """The keys of one DID, all of which its history must have."""
    did, had = verify_history(operations)
    own = {key for key in keys if key.did == did}
    if not own:
        raise InvalidProofError("it is of no account that signed anything here")
    if any((key.name, key.did_key) not in had for key in own):
        raise InvalidProofError(f"the DID document gives {did} a key that it has never had")
    return own


def check_signatures(files: Files, post_id: str) -> Signatures:
    identities = []
    for name in in_folder(files, "identities"):
        if (identity := read_identity(from_json(files, name))) is None:
            raise MismatchError(f"{name} is no DID document")
        identities.append(identity)
    found = Signatures({}, {}, set())
    try:
        for name in in_folder(files, "proofs"):
            found.proofs[name] = check_proof(files[name], post_id, identities)[0]
        for name in in_folder(files, "labels"):
            found.labels[name] = check_label(from_json(files, name), post_id, identities)[0]
            if found.labels[name].content != files[name]:
                raise InvalidProofError("it has been rewritten")
        for name in in_folder(files, "histories"):
            found.vouched.update(check_history(from_json(files, name), found.keys))
    except InvalidProofError as error:
        raise MismatchError(f"{name} is not valid, as {error}") from error
    return found
