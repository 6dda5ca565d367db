"""What a forger with Crowdtrace's own source can do to an evidence file, and signed histories of DIDs."""

import json
from base64 import b32encode, urlsafe_b64encode
from hashlib import sha256
from io import BytesIO
from zipfile import ZipFile

import libipld

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.deletions.evidence.archive import MANIFEST, PAGE, pack, to_json
from crowdtrace.features.deletions.evidence.verify import examine, verify
from crowdtrace.platforms.bluesky.proofs import cid_of
from crowdtrace.sandbox.signing import key_entry, sign


def files_of(packed):
    with ZipFile(BytesIO(packed)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name != MANIFEST}


def said(packed):
    """Each section's statements as one text, by its kind."""
    return {
        section.kind: "\n".join(f"{s.words} {s.quote or ''}" for s in section.statements)
        for section in verify(packed)
    }


def forged(files):
    """With the page drawn anew and the checksums mended. None stands for a file that is taken out."""
    files = {name: content for name, content in files.items() if content is not None and name != PAGE}
    return pack({PAGE: examine(files)[1], **files})


def observing(files, **changes):
    return {**files, "observations.json": to_json(json.loads(files["observations.json"]) | changes)}


def unnoticed_changes(files, name, bits=(1,)):
    """The places in a file at which a forger can change a byte, and still have the whole verify."""
    content, found = files[name], []
    for place in range(len(content)):
        for bit in bits:
            changed = content[:place] + bytes([content[place] ^ bit]) + content[place + 1 :]
            try:
                verify(forged({**files, name: changed}))
            except CrowdtraceError:
                continue
            found.append(place)
    return found


def did_key(secret):
    return f"did:key:{key_entry(secret, '')['publicKeyMultibase']}"


def operation(signer, before=None, rotation=None, **keys):
    """Keys are given by the names from which the sandbox derives them."""
    fields = {
        "type": "plc_operation",
        "rotationKeys": [did_key(rotation or signer)],
        "verificationMethods": {name: did_key(secret) for name, secret in keys.items()},
        "prev": before and cid_of(before),
    }
    return signed(signer, fields)


def signed(signer, fields):
    return {**fields, "sig": urlsafe_b64encode(sign(signer, fields)).decode().rstrip("=")}


def did_of(first):
    return "did:plc:" + b32encode(sha256(libipld.encode_dag_cbor(first)).digest()).decode().lower()[:24]


def document(did, name, secret):
    return to_json({"id": did, "verificationMethod": [{**key_entry(secret, name), "id": f"{did}#{name}"}]})
