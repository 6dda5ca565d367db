"""The watch's verdicts on each kind of removal, against Bluesky's own server."""

import json
from base64 import b64decode

import pytest

from crowdtrace.core.home import Home
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.stages import run_round
from crowdtrace.platforms.bluesky.proofs import Identity, InvalidProofError, verify_proof
from tests.support import cli, configure, query

pytestmark = pytest.mark.servers


@pytest.fixture
def watch(home, bluesky):
    def watch(*accounts):
        bluesky.settle()
        servers = {"base_url": bluesky.url, "plc_url": bluesky.plc_url, "labeler": bluesky.labeler_did}
        source = {"name": "real", "accounts": [account.handle for account in accounts], "watch": True}
        configure(
            home, allow_private_addresses=True, sources=[{**source, **servers, "requests_per_second": 100}]
        )
        list(run_round(Home(home.path), WatchOptions(poll_all=True)))
        verdicts = "SELECT post_id, cause || ', ' || certainty FROM deletions WHERE restored_at IS NULL"
        return dict(query(home, verdicts))

    return watch


def test_each_removal_of_a_post_gets_its_verdict(home, bluesky, watch):
    author, other = bluesky.account(), bluesky.account()
    deleted, taken_down, both, withheld, edited, _ = (bluesky.post(author, f"Post {n}") for n in range(6))
    original = bluesky.post(other)
    bluesky.repost(author, original)
    assert watch(author) == {}
    bluesky.take_down(taken_down), bluesky.take_down(both), bluesky.take_down_at_pds(withheld)
    bluesky.delete(deleted), bluesky.delete(both), bluesky.delete(original)
    bluesky.rewrite(edited, "Corrected")
    confirmed = {
        deleted: "author, confirmed",
        taken_down: "moderator, confirmed",
        both: "moderator, confirmed",
    }
    assert watch(author) == confirmed
    assert watch(author) == {**confirmed, withheld: "moderator, presumed"}
    bluesky.reverse_takedown(taken_down)
    assert set(watch(author)) == {deleted, both, withheld}
    assert query(home, "SELECT post_id FROM deletions WHERE restored_at IS NOT NULL") == [(taken_down,)]
    assert query(home, "SELECT post_id, old_text, new_text FROM post_edits") == [
        (edited, "Post 4", "Corrected")
    ]
    assert query(home, "SELECT original_id, removed FROM repost_removals") == [(original, "original")]


def test_a_takedown_whose_label_cannot_be_seen_is_unknown(home, bluesky, watch, monkeypatch):
    author = bluesky.account()
    post, _ = bluesky.post(author), bluesky.post(author)
    watch(author)
    bluesky.take_down(post)
    bluesky.settle()
    monkeypatch.setattr(bluesky, "settle", lambda: None)
    monkeypatch.setattr(bluesky, "labeler_did", "did:plc:" + "a" * 24)
    assert watch(author) == {}
    assert watch(author) == {post: "unknown, presumed"}


def test_each_removal_of_an_account_is_one_event(home, bluesky, watch):
    accounts = {kind: bluesky.account() for kind in ("taken_down", "suspended", "deactivated", "deleted")}
    for account in accounts.values():
        bluesky.post(account), bluesky.post(account)
    watch(*accounts.values())
    bluesky.take_down(accounts["taken_down"].id)
    bluesky.suspend(accounts["suspended"], hours=24)
    bluesky.deactivate(accounts["deactivated"])
    bluesky.delete_account(accounts["deleted"])
    events = [(account.id, kind) for kind, account in accounts.items()]
    for _ in range(2):
        assert watch(*accounts.values()) == {}
        assert sorted(query(home, "SELECT account_id, kind FROM account_events")) == sorted(events)
    bluesky.reactivate(accounts["deactivated"])
    assert watch(*accounts.values()) == {}
    assert query(home, "SELECT account_id FROM account_events WHERE kind = 'restored'") == [
        (accounts["deactivated"].id,)
    ]


def test_a_deletion_is_confirmed_by_a_real_proof_that_its_evidence_alone_verifies(home, bluesky, watch):
    author = bluesky.account()
    # Enough for a tree of several layers.
    posts = [bluesky.post(author, f"Post {number}") for number in range(60)]
    watch(author)
    deleted = posts[::12]
    for post in deleted:
        bluesky.delete(post)
    assert watch(author) == dict.fromkeys(deleted, "author, confirmed")
    for post, evidence in query(home, "SELECT post_id, evidence FROM deletions"):
        replies = {reply["url"].partition("?")[0].rpartition("/")[2]: reply for reply in json.loads(evidence)}
        identity = Identity.from_document(json.loads(replies[author.id]["body"]), author.id)
        car, path = b64decode(replies["com.atproto.sync.getRecord"]["body_base64"]), post.split("/", 3)[3]
        assert verify_proof(car, identity, path).record is None
        with pytest.raises(InvalidProofError):
            verify_proof(car[:-1] + bytes([car[-1] ^ 1]), identity, path)


def test_a_takedown_rests_on_ozones_signature_and_its_reversal_revises_the_verdict(home, bluesky, watch):
    author = bluesky.account()
    post, edited = bluesky.post(author), bluesky.post(author, "First")
    watch(author)
    bluesky.take_down(post), bluesky.rewrite(edited, "Second")
    assert watch(author) == {post: "moderator, confirmed"}
    assert '"sig' in query(home, "SELECT evidence FROM deletions")[0][0]
    bluesky.reverse_takedown(post), bluesky.delete(post), bluesky.rewrite(edited, "First")
    assert watch(author) == {post: "author, confirmed"}
    assert query(home, "SELECT new_text FROM post_edits ORDER BY edited_before") == [("Second",), ("First",)]
    assert cli(home, "doctor").stdout.count(" answers.") == 6
