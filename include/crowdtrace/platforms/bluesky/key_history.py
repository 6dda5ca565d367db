"""The history of a did:plc, which ties its keys to it with no need to trust the directory.

The DID is a hash of its first operation. Each later operation names the hash of the one before, and is
signed with a rotation key that that one lists. A DID document alone proves nothing: anyone can write one.
"""

from base64 import b32encode, urlsafe_b64decode
from hashlib import sha256
from typing import Any

import libipld

from crowdtrace.platforms.bluesky.calls import Calls, from_json, read_reply
from crowdtrace.platforms.bluesky.proofs import ACCOUNT_KEY, Identity, InvalidProofError, cid_of

_MOST_OPERATIONS = 200
_MOST_ROTATION_KEYS = 10


async def fetch_history(calls: Calls, did: str) -> list[Any]:
    """The operations that stand. A recovery can have cancelled others."""
    parse = from_json(lambda log: [entry["operation"] for entry in log if not entry["nullified"]])
    return await calls.get(
        f"{calls.directory}/{did}/log/audit",
        {},
        lambda reply: read_reply(reply, "the history of a DID", parse),
        [],
        untrusted=False,
    )


def verify_history(operations: Any) -> tuple[str, set[tuple[str, str]]]:
    """The DID whose history this is, and the name and the did:key of each key that it has had."""
    try:
        if len(operations) > _MOST_OPERATIONS:
            raise InvalidProofError(f"it has more than {_MOST_OPERATIONS} operations")
        keys: set[tuple[str, str]] = set()
        may_sign, before = _keys(operations[0])[0], None
        for operation in operations:
            if operation["prev"] != before:
                raise InvalidProofError("an operation does not follow the one before it")
            if not any(_has_signed(key, operation) for key in may_sign[:_MOST_ROTATION_KEYS]):
                raise InvalidProofError("an operation is not signed with a rotation key")
            may_sign, named = _keys(operation)
            keys.update(named.items())
            before = cid_of(operation)
        digest = sha256(libipld.encode_dag_cbor(operations[0])).digest()
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidProofError("it is no list of operations") from error
    return f"did:plc:{b32encode(digest).decode().lower()[:24]}", keys


def _keys(operation: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """The rotation keys, and the others by name. The oldest accounts begin with a `create`."""
    if operation["type"] == "create":
        return [operation["recoveryKey"], operation["signingKey"]], {ACCOUNT_KEY: operation["signingKey"]}
    if operation["type"] == "plc_tombstone":
        return [], {}
    return operation["rotationKeys"], operation["verificationMethods"]


def _has_signed(did_key: str, operation: dict[str, Any]) -> bool:
    key = {"type": "Multikey", "publicKeyMultibase": did_key.removeprefix("did:key:")}
    fields = {name: value for name, value in operation.items() if name != "sig"}
    signature = urlsafe_b64decode(operation["sig"] + "==")
    return Identity(did_key, {}, {"rotation": key}).has_signed("rotation", fields, signature)
