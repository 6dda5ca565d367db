"""Checking a PDS's proof that a record is, or is not, in an account's repository.

A proof is a CAR file: the commit that the account signed, and the blocks on the way from it down the
repository's Merkle search tree to where the record belongs (atproto.com/specs/repository).
"""

import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from io import BytesIO
from typing import Any

import libipld

from crowdtrace.platforms.bluesky.identity import Identity
from crowdtrace.platforms.lookup import Proof

# CID version 1, DAG-CBOR, and a SHA-256 of 32 bytes. Repositories use no other kind for their blocks.
_CID_PREFIX = b"\x01\x71\x12\x20"
_CID_BYTES = 36
# A record may have 1 MB, and the tree above it adds little.
_MOST_BYTES = 5 * 2**20
_TID_DIGITS = "234567abcdefghijklmnopqrstuvwxyz"
_TID = re.compile("[2-7a-j][2-7a-z]{12}")


class InvalidProofError(Exception):
    pass


def verify_proof(car: bytes, identity: Identity, path: str) -> Proof:
    """`path` is COLLECTION/RKEY."""
    try:
        root, blocks = _read_car(car)
        commit = _block(blocks, root)
        if commit["did"] != identity.did:
            raise InvalidProofError("it is of another account")
        if not identity.has_signed("atproto", commit, commit.pop("sig")):
            raise InvalidProofError("it is not signed with the account's key")
        if (signed_at := time_of(commit["rev"])) is None:
            raise InvalidProofError("its revision has no time")
        cid = _find(blocks, commit["data"], path.encode())
        return Proof(signed_at, None if cid is None else dict(_block(blocks, cid)))
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError) as error:
        raise InvalidProofError("it is no readable CAR file") from error


def time_of(tid: str) -> datetime | None:
    """The time in a timestamp identifier. Revisions are such, and so are most records' keys."""
    if not _TID.fullmatch(tid):
        return None
    number = sum(_TID_DIGITS.index(digit) << 5 * place for place, digit in enumerate(reversed(tid)))
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=number >> 10)


def _read_car(car: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """libipld's own reader drops the blocks' bytes, which are what must be hashed."""
    if len(car) > _MOST_BYTES:
        raise InvalidProofError(f"it is larger than {_MOST_BYTES // 2**20} MB")
    file, blocks = BytesIO(car), {}
    root = libipld.decode_dag_cbor(_read_section(file))["roots"][0]
    while file.tell() < len(car):
        section = _read_section(file)
        cid, block = section[:_CID_BYTES], section[_CID_BYTES:]
        if cid != _CID_PREFIX + sha256(block).digest():
            raise InvalidProofError("a block does not match its hash")
        blocks[cid] = block
    return root, blocks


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
