"""The watch's verdicts on each kind of removal, against Bluesky's own server."""

import pytest

from crowdtrace._home import Home
from crowdtrace.deletions._steps import run_round
from crowdtrace.posts._run import Options
from tests.support import configure, query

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
        list(run_round(Home(home.path), Options(poll_all=True)))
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
    post = bluesky.post(author)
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
