"""`save_proofs`, and the proof that a takedown's own lookup brings."""

import pytest
from pydantic import ValidationError

from crowdtrace.core.settings import Source
from crowdtrace.features.deletions import saved_proofs
from tests.support import query

PROOF = "com.atproto.sync.getRecord"


def proofs(watch):
    return query(watch.home, "SELECT post_id, state FROM post_proofs ORDER BY post_id, observed_at")


def asked(watch):
    return sum(call.method == PROOF for call in watch.sandbox.calls)


def test_each_version_of_a_post_is_proved_once_and_the_newest_first(watch, paper, monkeypatch):
    monkeypatch.setattr(saved_proofs, "PROOFS_PER_ROUND", 2)
    oldest, *newer = watch.post(paper, 3)
    watch.follow(paper, save_proofs=True)
    assert "Saved 2 of 3 proofs." in watch.round()
    assert proofs(watch) == [(post.uri, "saved") for post in newer]
    newer[0].text = "Rewritten"
    (fresh,) = watch.post(paper)
    watch.round()
    assert proofs(watch) == [(post.uri, "saved") for post in (oldest, *newer, fresh)]
    watch.round()
    assert (asked(watch), proofs(watch).count((newer[0].uri, "saved"))) == (1, 2)
    watch.round()
    assert asked(watch) == 0


def test_a_host_that_gives_no_proof_is_asked_again_and_the_poll_stands(watch, paper):
    def spoil(call, answer):
        if call.method == PROOF:
            answer.body = answer.body[:-1]

    first, second = watch.post(paper, 2)
    watch.follow(paper, save_proofs=True)
    watch.sandbox.tamper, healthy = spoil, watch.sandbox.tamper
    assert "Saved 0 of 2 proofs." in watch.round()
    assert query(watch.home, "SELECT post_id, state, problem FROM post_proofs") == [
        (second.uri, "failed", "This is no proof, as it is no readable CAR file.")
    ]
    assert query(watch.home, "FROM watch_gaps") == []
    watch.sandbox.tamper = healthy
    watch.round()
    assert proofs(watch) == [(first.uri, "saved"), (second.uri, "failed"), (second.uri, "saved")]


def test_without_the_setting_only_a_takedown_keeps_its_proof_and_only_once(watch, paper):
    removed, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    assert asked(watch) == 0
    watch.world.take_down(removed)
    for _ in range(2):
        watch.round()
        assert (asked(watch), proofs(watch)) == (1, [(removed.uri, "saved")])


def test_the_setting_is_refused_where_nothing_is_signed():
    with pytest.raises(ValidationError, match="only Bluesky signs posts"):
        Source(name="toots", platform="mastodon", save_proofs=True)
