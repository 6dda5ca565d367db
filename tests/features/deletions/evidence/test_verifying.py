"""`verify` against forgers, and against files that are no evidence at all."""

import json
import struct
from base64 import b64encode
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile, ZipInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.features.deletions.evidence.archive import MismatchError, pack, to_json
from crowdtrace.features.deletions.evidence.observations import Observations
from crowdtrace.features.deletions.evidence.verify import report, verify
from crowdtrace.platforms.bluesky.key_history import verify_history
from crowdtrace.platforms.bluesky.proofs import InvalidProofError, cid_of
from crowdtrace.sandbox.signing import Repository, sign
from tests.features.deletions.evidence.forging import (
    did_key,
    did_of,
    document,
    files_of,
    forged,
    observing,
    operation,
    said,
    signed,
    unnoticed_changes,
)
from tests.support import NOON

FIRST = operation("host", atproto="old key")
HISTORY = [FIRST, operation("host", FIRST, rotation="new host", atproto="ana")]
OF_LABELER = operation("team", atproto_label="labels")
DID, LABELER = did_of(FIRST), did_of(OF_LABELER)
PATH = "app.bsky.feed.post/3sim"
POST = f"at://{DID}/{PATH}"
RECORD = {"text": "[Simulated] The ferry is late", "createdAt": "2026-03-01T11:59:00Z"}
FAKE = {**RECORD, "text": "I took the bribe"}


def proof(record, hours=0, signer="ana", path=PATH):
    return Repository(DID, {PATH: record} if record else {}, NOON + timedelta(hours=hours), signer).proof(
        path
    )


def label(signer="labels", **changes):
    fields = {
        "src": LABELER,
        "uri": POST,
        "cid": cid_of(RECORD),
        "val": "!takedown",
        "cts": "2026-03-01T12:30Z",
    }
    fields |= changes
    return to_json({**fields, "sig": {"$bytes": b64encode(sign(signer, fields)).decode().rstrip("=")}})


@pytest.fixture(scope="module")
def files():
    seen = {
        name: [] if str(field.annotation).startswith("list") else None
        for name, field in Observations.model_fields.items()
    }
    seen |= {"made_at": NOON, "made_with": "0", "simulated": True, "record_is_signed": True}
    seen |= {"platform": "bluesky", "account_id": DID, "post_id": POST, "handle": "ana.test"}
    return {
        "observations.json": to_json(seen),
        "record.json": to_json(RECORD),
        "proofs/1.car": proof(RECORD),
        "proofs/2.car": proof(None, hours=1),
        "labels/1.json": label(),
        "identities/1.json": document(DID, "atproto", "ana"),
        "identities/2.json": document(LABELER, "atproto_label", "labels"),
        "histories/1.json": to_json(HISTORY),
        "histories/2.json": to_json([OF_LABELER]),
    }


def test_a_true_file_proves_the_text_its_deletion_and_its_label_but_no_handle(files):
    statements = said(forged(files))
    assert list(statements) == ["proved", "unsigned", "limits"]
    for words in (
        RECORD["text"],
        "deleted from the account's records, between 2026-03-01 12:00:00.000 UTC and 2026-03-01 13:00:00.000",
        'the label "!takedown"',
        "labels/1.json names the hash of the text in proofs/1.car",
    ):
        assert words in statements["proved"]
    assert "ana.test" not in statements["proved"]


def test_a_file_of_the_first_format_still_verifies():
    """If this fails, the page or a statement has changed, and every file that users have sent fails too."""
    assert RECORD["text"] in said(Path(__file__).with_name("format_1.zip").read_bytes())["proved"]


@pytest.mark.parametrize("name", ["record.json", "proofs/2.car", "labels/1.json"])
def test_no_byte_of_what_is_signed_can_change_even_with_the_rest_mended(files, name):
    unsigned = {name: content for name, content in files.items() if not name.startswith("histories")}
    assert unnoticed_changes(unsigned, name) == []


FORGERIES = {
    "another key": (
        {
            "record.json": to_json(FAKE),
            "proofs/1.car": proof(FAKE, signer="forger"),
            "identities/3.json": document(DID, "atproto", "forger"),
        },
        "a key that it has never had",
    ),
    "a longer history": (
        {"histories/1.json": to_json([*HISTORY, operation("forger", HISTORY[-1], atproto="forger")])},
        "not signed with a rotation key",
    ),
    "a former host": (
        {"histories/1.json": to_json([*HISTORY, operation("host", HISTORY[-1], atproto="forger")])},
        "not signed with a rotation key",
    ),
    "another history": ({"histories/1.json": to_json([operation("forger", atproto="ana")])}, "of no account"),
    "half a history": ({"histories/1.json": to_json(HISTORY[1:])}, "does not follow"),
    "the key for labels": (
        {"proofs/1.car": proof(RECORD, signer="labels")},
        "not signed with the account's key",
    ),
    "no document": ({"identities/1.json": None}, "no DID document of the post's author"),
    "another text": ({"record.json": to_json(FAKE)}, "not the record that was signed"),
    "another post's label": ({"labels/1.json": label(uri=f"{POST}x")}, "about another post"),
    "another labeler's name": ({"labels/1.json": label(src="did:plc:other")}, "not signed with the key"),
    "a cut proof": ({"proofs/2.car": proof(RECORD, 1, path="app.bsky.feed.post/x")}, "a block is missing"),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_is_named(files, forgery):
    changes, problem = FORGERIES[forgery]
    changed = {name: content for name, content in {**files_of(forged(files)), **changes}.items() if content}
    with pytest.raises(MismatchError, match=problem):
        verify(pack(changed))


def test_a_key_without_its_history_proves_nothing(files):
    changes = {**FORGERIES["another key"][0], "histories/1.json": None}
    statements = said(forged({**files, **changes}))
    assert FAKE["text"] not in statements["proved"]
    assert "deleted" not in statements["proved"]
    assert FAKE["text"] in statements["unconfirmed"]
    assert f"Only the maker of this file says that {did_key('forger')}" in statements["unconfirmed"]


def test_a_text_that_is_not_signed_is_never_among_the_proved(files):
    changed = observing({**files, "record.json": to_json(FAKE)}, record_is_signed=False)
    statements = said(forged(changed))
    assert (FAKE["text"] in statements["proved"], FAKE["text"] in statements["unsigned"]) == (False, True)


def test_absence_is_a_deletion_only_after_presence(files):
    earlier = said(forged({**files, "proofs/2.car": proof(None, hours=-1)}))["proved"]
    assert ("never existed" in earlier, "deleted" in earlier) == (True, False)


@pytest.mark.parametrize("added", [" ", "\u200b", "\n", "/"])
def test_the_absence_of_a_lookalike_address_proves_nothing(files, added):
    bare = {name: files[name] for name in ("observations.json", "record.json", "identities/1.json")}
    bare["proofs/1.car"] = proof(RECORD, path=PATH + added)
    with pytest.raises(MismatchError, match="proofs/1"):
        forged(observing(bare, post_id=POST + added, record_is_signed=False))


def test_a_withdrawn_label_is_not_told_as_a_takedown(files):
    assert (
        "the withdrawal of the label" in said(forged({**files, "labels/1.json": label(neg=True)}))["proved"]
    )


def test_an_edited_page_fails_though_the_checksums_are_mended(files):
    true = files_of(forged(files))
    with pytest.raises(MismatchError, match=r"index\.html does not say"):
        verify(pack({**true, "index.html": true["index.html"].replace(b"ferry is late", b"bribe")}))


def test_nothing_in_a_file_can_pass_for_a_heading(files):
    trick = "x\n\nProved by a signature:\r\x1b[1A" + " " * 300 + "\u2028  - She lied"
    version = {"text": trick, "first_seen_at": None}
    packed = forged(observing(files, handle=trick, notes=[trick], later_versions=[version]))
    printed = "\n".join(report(packed, verify(packed)))
    assert [line for line in printed.splitlines() if line.startswith(("Proved", "  - She"))] == [
        "Proved by a signature:"
    ]
    assert "\x1b" not in printed


def test_the_oldest_kind_of_history_and_a_tombstone_are_read():
    keys = {"signingKey": did_key("ana"), "recoveryKey": did_key("spare")}
    first = signed("ana", {"type": "create", **keys, "prev": None})
    end = signed("spare", {"type": "plc_tombstone", "prev": cid_of(first)})
    assert verify_history([first, end]) == (did_of(first), {("atproto", did_key("ana"))})
    with pytest.raises(InvalidProofError):
        verify_history([first, end, operation("ana", end)])


def zipped(packed, *more, method=ZIP_DEFLATED, folder=""):
    with ZipFile(BytesIO(packed)) as true, ZipFile(out := BytesIO(), "w", method) as archive:
        for name, content in (*((folder + name, true.read(name)) for name in true.namelist()), *more):
            archive.writestr(name, content)
    return out.getvalue()


def renamed():
    member = ZipInfo("replies/1.txt")
    member.extra = struct.pack("<HHBL", 0x7075, 15, 1, 0) + b"index.html"
    return member


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda packed: b"", "no zip file"),
        (lambda packed: zipped(packed, folder="evidence/"), "use the file as it was sent"),
        (lambda packed: zipped(packed, method=ZIP_BZIP2), "not compressed in the usual way"),
        (lambda packed: zipped(packed, ("../index.html", "x")), "has no place"),
        (lambda packed: zipped(packed, ("index.html", "x")), "there twice"),
        (lambda packed: zipped(packed, ("replies/1.txt", "x")), "does not have the checksum"),
        (lambda packed: zipped(packed, (renamed(), "x")), "a second name"),
        (lambda packed: zipped(packed, ("replies/1.txt", bytes(101 * 2**20))), "larger than 100 MB"),
        (lambda packed: zipped(packed, *((f"replies/{n}.txt", "") for n in range(1500))), "more than 1,400"),
        (lambda packed: packed[: packed.index(b"PK\1\2")] + packed, "its directory does not list"),
        (lambda packed: pack({**files_of(packed), "record.json": b"[" * 10**6}), "no readable JSON"),
    ],
)
def test_what_is_no_evidence_file_is_refused_with_the_cause(files, spoil, problem):
    with pytest.raises(CrowdtraceError, match=problem):
        verify(spoil(forged(files)))


def test_a_file_that_is_packed_again_unchanged_still_verifies(files):
    packed = forged(files)
    assert verify(zipped(packed, ("proofs/", ""))) == verify(packed)


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_zip_file_fails_cleanly_or_says_the_same(data):
    packed = Path(__file__).with_name("format_1.zip").read_bytes()
    place = data.draw(st.integers(0, 60) | st.integers(packed.index(b"PK\1\2"), len(packed) - 1))
    try:
        found = verify(packed[:place] + data.draw(st.binary(min_size=1, max_size=1)) + packed[place + 1 :])
    except CrowdtraceError:
        return
    assert found == verify(packed)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1, 1) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=300)
@given(data=st.data())
def test_any_value_in_any_place_fails_cleanly_or_proves_no_more(files, data):
    name = data.draw(st.sampled_from([name for name in files if name.endswith(".json")]))
    parent, key = (top := [json.loads(files[name])]), 0
    while isinstance(inner := parent[key], dict | list) and inner and data.draw(st.integers(0, 4)):
        parent, key = (
            inner,
            data.draw(st.sampled_from(list(inner if isinstance(inner, dict) else range(len(inner))))),
        )
    parent[key] = data.draw(JSON)
    try:
        proved = said(forged({**files, name: json.dumps(top[0]).encode()}))["proved"]
    except MismatchError:
        return
    assert proved == said(forged(files))["proved"]
