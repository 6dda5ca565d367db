"""Proofs that Bluesky's own PDS gave, the sandbox's, and every way to spoil one."""

import json
from base64 import b64decode
from datetime import UTC, datetime

import libipld
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.platforms.bluesky.proofs import Identity, InvalidProofError, verify_proof
from crowdtrace.sandbox.signing import Repository, key_entry

DID = "did:plc:simulated"
IDENTITY = Identity.from_document({"id": DID, "verificationMethod": [key_entry(DID, "atproto")]}, DID)
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def recorded(real_data, name):
    return json.loads((real_data / "responses" / "bluesky-streams" / f"{name}.json").read_text())


def recorded_proof(real_data, name):
    reply = recorded(real_data, f"getRecord-{name}")
    _, _, did, path = reply["uri"].split("/", 3)
    return (
        b64decode(reply["car"]["$bytes"] + "=="),
        Identity.from_document(reply["didDocument"], did),
        path,
        reply,
    )


@pytest.mark.parametrize(
    "name", ["live", "before-delete", "deleted", "never-existed", "rewritten", "taken-down", "pds-takedown"]
)
def test_a_real_proof_says_what_the_repository_held(real_data, name):
    car, identity, path, reply = recorded_proof(real_data, name)
    proof = verify_proof(car, identity, path)
    assert (proof.record and proof.record["text"]) == reply["text"]
    assert (proof.record is None) == (name in ("deleted", "never-existed"))
    assert proof.cid == reply["cid"]
    assert proof.signed_at.date().isoformat() == "2026-12-31"


@pytest.mark.parametrize("name", ["live", "deleted"])
def test_a_real_proof_with_any_byte_changed_or_missing_is_invalid(real_data, name):
    car, identity, path, _ = recorded_proof(real_data, name)
    changed = [
        car[:at] + bytes([car[at] ^ bit]) + car[at + 1 :] for at in range(len(car)) for bit in (1, 128)
    ]
    for spoilt in (*changed, *(car[:length] for length in range(len(car)))):
        with pytest.raises(InvalidProofError):
            verify_proof(spoilt, identity, path)


def test_a_real_label_is_signed_over_its_fields(real_data):
    document = recorded(real_data, "labeler-did-document")
    labeler = Identity.from_document(document, document["id"])
    for label in recorded(real_data, "queryLabels-labeler")["labels"]:
        signature = b64decode(label.pop("sig")["$bytes"] + "==")
        assert labeler.has_signed("atproto_label", label, signature)
        assert not labeler.has_signed("atproto", label, signature)
        assert not labeler.has_signed("atproto_label", {**label, "neg": not label.get("neg")}, signature)


def test_a_p256_multikey_signs_but_not_with_high_s():
    key = ec.derive_private_key(7, ec.SECP256R1())
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
    multikey = libipld.encode_multibase("z", b"\x80\x24" + point)
    entry = {"id": "#atproto", "type": "Multikey", "publicKeyMultibase": multikey}
    identity = Identity.from_document({"id": DID, "verificationMethod": [entry]}, DID)
    r, s = decode_dss_signature(key.sign(libipld.encode_dag_cbor({"a": 1}), ec.ECDSA(SHA256())))
    signatures = [r.to_bytes(32) + twin.to_bytes(32) for twin in sorted((s, P256_ORDER - s))]
    assert [identity.has_signed("atproto", {"a": 1}, signature) for signature in signatures] == [True, False]


@settings(max_examples=25)
@given(kept=st.sets(st.integers(0, 300), max_size=120), asked=st.lists(st.integers(0, 300), max_size=10))
def test_a_proof_of_one_record_never_says_that_another_is_absent_when_it_is_there(kept, asked):
    repository = Repository(DID, {f"post/{n}": {"text": str(n)} for n in kept}, NOON)
    for number in (*asked, *sorted(kept)[:5]):
        car = repository.proof(f"post/{number}")
        proof = verify_proof(car, IDENTITY, f"post/{number}")
        assert (proof.signed_at, proof.record) == (NOON, {"text": str(number)} if number in kept else None)
        for other in sorted(kept - {number})[::10]:
            with pytest.raises(InvalidProofError, match="a block is missing"):
                verify_proof(car, IDENTITY, f"post/{other}")


@settings(max_examples=300)
@given(
    st.binary(max_size=200) | st.builds(lambda byte: b"\xa0\x9c\x01" + byte * 20_000, st.binary(max_size=1))
)
def test_any_other_bytes_are_no_proof(body):
    with pytest.raises(InvalidProofError):
        verify_proof(body, IDENTITY, "post/1")
