"""DID documents: where an account's services are, and the keys with which it signs."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import libipld
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256

_K256, _P256 = ec.SECP256K1(), ec.SECP256R1()
# A Multikey names its curve by a prefix. The older types of key name it themselves.
_CURVE_BY_PREFIX = {b"\xe7\x01": _K256, b"\x80\x24": _P256}
_CURVE_BY_TYPE = {"EcdsaSecp256k1VerificationKey2019": _K256, "EcdsaSecp256r1VerificationKey2019": _P256}
_ORDERS = {
    _K256.name: 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141,
    _P256.name: 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551,
}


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


def _name(item: Any) -> str:
    return str(item["id"]).rpartition("#")[2]


def _public_key(method: dict[str, Any]) -> ec.EllipticCurvePublicKey:
    point = libipld.decode_multibase(method["publicKeyMultibase"])[1]
    if method["type"] == "Multikey":
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE_BY_PREFIX[point[:2]], point[2:])
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE_BY_TYPE[method["type"]], point)
