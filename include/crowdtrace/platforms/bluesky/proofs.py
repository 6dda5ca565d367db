"""DID documents with their keys, and checking a PDS's proof that a record is, or is not, in a repository.

A proof is a CAR file: the commit that the account signed, and the blocks on the way from it down the
repository's Merkle search tree to where the record belongs (atproto.com/specs/repository).
"""

import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from io import BytesIO
from typing import Any

import libipld
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from crowdtrace.platforms.lookup import Proof

ACCOUNT_KEY = "atproto"

_K256, _P256 = ec.SECP256K1(), ec.SECP256R1()
# A Multikey names its curve by a prefix. The older types of key name it themselves.
_CURVE_BY_PREFIX = {b"\xe7\x01": _K256, b"\x80\x24": _P256}
_CURVE_BY_TYPE = {"EcdsaSecp256k1VerificationKey2019": _K256, "EcdsaSecp256r1VerificationKey2019": _P256}
_ORDERS = {
    _K256.name: 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141,
    _P256.name: 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551,
}

# CID version 1, DAG-CBOR, and a SHA-256 of 32 bytes. Repositories use no other kind for their blocks.
_CID_PREFIX = b"\x01\x71\x12\x20"
_BLOB_PREFIX = b"\x01\x55\x12\x20"
_CID_BYTES = 36
# A record may have 1 MB, and the tree above it adds little.
_MOST_BYTES = 5 * 2**20
_TID_DIGITS = str.maketrans("234567abcdefghijklmnopqrstuvwxyz", "0123456789abcdefghijklmnopqrstuv")
_TID = re.compile("[2-7a-j][2-7a-z]{12}")


@dataclass(frozen=True)
class Identity:
    did: str
    # Both by the name after "#" in their ids, such as "atproto_pds" and "atproto".
    services: dict[str, str]
    keys: dict[str, dict[str, Any]]

    @classmethod
    def from_document(cls, document: Any, did: str) -> "Identity":
        if document["id"] != did:
            raise TypeError
        services = {_name(item): item["serviceEndpoint"] for item in document.get("service") or ()}
        return cls(
            did,
            {name: url.rstrip("/") for name, url in services.items() if isinstance(url, str)},
            {_name(item): item for item in document.get("verificationMethod") or ()},
        )

    def has_signed(self, key_name: str, fields: dict[str, Any], signature: object) -> bool:
        """Whether `signature` is this key's, over the fields as DAG-CBOR."""
        if not isinstance(signature, bytes) or len(signature) != 64:
            return False
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        with suppress(InvalidSignature, KeyError, TypeError, ValueError):
            key = _public_key(self.keys[key_name])
            key.verify(encode_dss_signature(r, s), libipld.encode_dag_cbor(fields), ec.ECDSA(SHA256()))
            # Anyone can turn a signature into its high-S twin, so the protocol forbids those.
            return s <= _ORDERS[key.curve.name] // 2
        return False

    def did_key(self, key_name: str) -> str:
        """The key as the DID directory's history spells it. Ask only for one that has signed something."""
        key = _public_key(self.keys[key_name])
        prefix = next(prefix for prefix, curve in _CURVE_BY_PREFIX.items() if curve.name == key.curve.name)
        point = key.public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
        return f"did:key:{libipld.encode_multibase('z', prefix + point)}"


def _name(item: Any) -> str:
    return str(item["id"]).rpartition("#")[2]


def _public_key(method: dict[str, Any]) -> ec.EllipticCurvePublicKey:
    point = libipld.decode_multibase(method["publicKeyMultibase"])[1]
    if method["type"] == "Multikey":
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE_BY_PREFIX[point[:2]], point[2:])
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE_BY_TYPE[method["type"]], point)


class InvalidProofError(Exception):
    pass


def verify_proof(car: bytes, identity: Identity, path: str) -> Proof:
    """`path` is COLLECTION/RKEY."""
    try:
        root, blocks = _read_car(car)
        commit = _block(blocks, root)
        if commit["did"] != identity.did:
            raise InvalidProofError("it is of another account")
        if not identity.has_signed(ACCOUNT_KEY, commit, commit.pop("sig")):
            raise InvalidProofError("it is not signed with the account's key")
        if (signed_at := time_of(commit["rev"])) is None:
            raise InvalidProofError("its revision has no time")
        cid = _find(blocks, commit["data"], path.encode())
        if cid is None:
            return Proof(signed_at, None)
        return Proof(signed_at, dict(_block(blocks, cid)), libipld.encode_cid(cid))
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError) as error:
        raise InvalidProofError("it is no readable CAR file") from error


def cid_of(value: object) -> str:
    return libipld.encode_cid(_CID_PREFIX + sha256(libipld.encode_dag_cbor(value)).digest())


def as_json(value: object) -> object:
    """A signed record as the protocol writes it in JSON."""
    match value:
        case dict():
            return {name: as_json(item) for name, item in value.items()}
        case list():
            return [as_json(item) for item in value]
        # libipld decodes links as bytes. Records link to blocks and to blobs.
        case bytes() if len(value) == _CID_BYTES and value.startswith((_CID_PREFIX, _BLOB_PREFIX)):
            return {"$link": libipld.encode_cid(value)}
        case bytes():
            return {"$bytes": b64encode(value).decode().rstrip("=")}
    return value


def time_of(tid: str) -> datetime | None:
    """The time in a timestamp identifier. Revisions are such, and so are most records' keys."""
    if not _TID.fullmatch(tid):
        return None
    number = int(tid.translate(_TID_DIGITS), 32)
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=number >> 10)


def _read_car(car: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """libipld's own reader drops the blocks' bytes, which are what must be hashed."""
    if len(car) > _MOST_BYTES:
        raise InvalidProofError(f"it is larger than {_MOST_BYTES // 2**20} MB")
    file, blocks = BytesIO(car), {}
    header = libipld.decode_dag_cbor(_read_section(file))
    if header["version"] != 1:
        raise ValueError
    while file.tell() < len(car):
        section = _read_section(file)
        cid, block = section[:_CID_BYTES], section[_CID_BYTES:]
        if cid != _CID_PREFIX + sha256(block).digest():
            raise InvalidProofError("a block does not match its hash")
        blocks[cid] = block
    return header["roots"][0], blocks


def _read_section(file: BytesIO) -> bytes:
    length = 0
    for shift in range(0, 28, 7):
        byte = file.read(1)[0]
        length |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    if len(section := file.read(length)) < length:
        raise ValueError
    return section


def _block(blocks: dict[bytes, bytes], cid: bytes) -> Any:
    if cid not in blocks:
        raise InvalidProofError("a block is missing")
    return libipld.decode_dag_cbor(blocks[cid])


def _find(blocks: dict[bytes, bytes], cid: bytes | None, wanted: bytes) -> bytes | None:
    """The record's CID. Each key of a node is stored as its difference from the key before it."""
    while cid is not None:
        node, key = _block(blocks, cid), b""
        cid = node["l"]
        for entry in node["e"]:
            key = key[: entry["p"]] + entry["k"]
            if key == wanted:
                return bytes(entry["v"])
            if key > wanted:
                break
            cid = entry["t"]
    return None
