"""What each kind of disappearance is taken for."""

import json
from datetime import timedelta

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.time import utc_now
from crowdtrace.pipeline.runner import audit, publish
from crowdtrace.sandbox.world import repost_uri
from tests.simulation import add_post, harvest, uris
from tests.support import post_row, query, stage

pytestmark = pytest.mark.slow

AUTHOR, MODERATOR = "author, confirmed", "moderator, confirmed"


def evidence_of(home, post):
    [(evidence,)] = query(home, "SELECT evidence FROM deletions WHERE post_id = ?", [post.uri])
    return [(reply["url"].partition("?")[0].rpartition("/")[2], reply) for reply in json.loads(evidence)]


def test_falling_off_the_window_is_no_deletion(watch, world, paper):
    posts = watch.post(paper, 200)
    watch.follow(paper, recheck_share=0.1)
    watch.round()
    posts += watch.post(paper, 5)
    watch.round()
    assert (watch.deletions(), watch.looked_up()) == ({}, [])
    world.delete(posts[99])
    watch.round()
    assert watch.deletions() == {posts[99].uri: AUTHOR}
    assert query(watch.home, "SELECT count(*) FROM posts") == [(205,)]


def test_a_flicker_is_no_deletion_and_a_return_keeps_both_events(watch, world, paper):
    flickering, returning, _ = watch.post(paper, 3)
    watch.follow(paper)
    watch.round()
    flickering.unlisted = True
    world.delete(returning)
    watch.round()
    assert (watch.deletions(), watch.suspects()) == ({returning.uri: AUTHOR}, {})
    flickering.unlisted = False
    world.restore(returning)
    watch.round()
    assert watch.deletions() == {}
    returning.taken_down = True
    watch.round()
    episodes = "SELECT post_id, cause, restored_at > first_missing_at FROM deletions ORDER BY episode"
    assert query(watch.home, episodes) == [
        (returning.uri, "author", True),
        (returning.uri, "moderator", None),
    ]


def test_pins_do_not_stretch_the_compared_range(watch, sandbox, paper):
    old = watch.post(paper, 12)
    sandbox.appview.max_page_size = 5
    watch.follow(paper, watch_posts=5)
    watch.round()
    paper.pinned = old[:2]
    new = watch.post(paper, 3)
    watch.round()
    assert uris(new) <= {row[0] for row in query(watch.home, "SELECT post_id FROM posts")}
    assert watch.looked_up() == []
    paper.pinned = []
    watch.round()
    assert (watch.looked_up(), watch.deletions()) == ([], {})


def test_each_kind_of_removal_gets_its_verdict_interval_and_evidence(watch, world, paper):
    erased, taken_down, both, hidden, withheld, _ = watch.post(paper, 6)
    watch.follow(paper, recheck_share=0.1)
    watch.round()
    watch.clock.advance(timedelta(minutes=2))
    removed_at = watch.now()
    taken_down.taken_down = both.taken_down = hidden.hidden = withheld.withheld = True
    world.delete(erased), world.delete(both)
    watch.round(after_minutes=3)
    confirmed = {erased.uri: AUTHOR, taken_down.uri: MODERATOR, both.uri: MODERATOR}
    assert watch.deletions() == confirmed
    assert watch.suspects() == {hidden.uri: "open", withheld.uri: "open"}
    watch.round()
    presumed = {hidden.uri: "unknown, presumed", withheld.uri: "moderator, presumed"}
    assert (watch.deletions(), watch.suspects()) == (confirmed | presumed, {})
    for last_seen_at, first_missing_at in query(
        watch.home, "SELECT last_seen_at, first_missing_at FROM deletions"
    ):
        assert last_seen_at < removed_at < first_missing_at < removed_at + timedelta(minutes=4)

    replies = dict(evidence_of(watch.home, erased))
    assert json.loads(replies["app.bsky.feed.getPosts"]["body"]) == {"posts": []}
    assert replies["com.atproto.repo.getRecord"]["status"] == 400
    assert "RecordNotFound" in replies["com.atproto.repo.getRecord"]["body"]
    assert "!takedown" in dict(evidence_of(watch.home, both))["com.atproto.label.queryLabels"]["body"]
    assert [name for name, _ in evidence_of(watch.home, hidden)].count("com.atproto.repo.getRecord") == 2

    hidden.taken_down = True
    taken_down.taken_down = withheld.withheld = False
    watch.round()
    assert watch.deletions() == {erased.uri: AUTHOR, both.uri: MODERATOR, hidden.uri: MODERATOR}


def test_a_platform_that_lags_makes_no_moderator_and_no_restoration(watch, sandbox, world, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper, recheck_share=0.1)
    watch.round()
    world.delete(post)
    sandbox.appview.stale = [post]
    watch.round(), watch.round()
    assert (watch.deletions(), watch.suspects()) == ({}, {post.uri: "open"})
    for stale in ([], [post], []):
        sandbox.appview.stale = stale
        watch.round()
        assert watch.deletions() == {post.uri: AUTHOR}
    assert query(watch.home, "SELECT count(*) FROM deletions") == [(1,)]


def test_an_account_that_goes_is_one_event(watch, world):
    accounts = {
        kind: world.person(f"{kind[:4]}{n}.test")
        for n, kind in enumerate(("suspended", "taken_down", "deleted", "deactivated", "opted_out"))
    }
    for account in accounts.values():
        watch.post(account, 20)
    watch.follow(*accounts.values(), recheck_share=0.1)
    watch.round()
    for kind in ("suspended", "taken_down", "deleted"):
        accounts[kind].fate = kind.replace("_", " ")
    accounts["deactivated"].active, accounts["opted_out"].opted_out = False, True
    watch.round(), watch.round()
    assert watch.events() == sorted((account.did, kind) for kind, account in accounts.items())
    assert (watch.deletions(), watch.suspects()) == ({}, {})
    assert query(watch.home, "SELECT count(*) FROM account_events WHERE json_array_length(evidence) > 0") == [
        (5,)
    ]

    back = accounts["suspended"]
    back.fate = None
    world.delete(gone := back.posts[3])
    watch.round()
    assert [kind for did, kind in watch.events() if did == back.did] == ["suspended", "restored"]
    assert watch.deletions() == {gone.uri: AUTHOR}
    gaps = "SELECT reason, ended_at IS NOT NULL FROM watch_gaps WHERE account_id = ?"
    assert query(watch.home, gaps, [back.did]) == [("the account is suspended", True)]


def test_an_account_that_goes_behind_an_empty_feed_is_one_event(watch, sandbox, paper):
    watch.post(paper, 40)
    watch.follow(paper)
    watch.round()

    def empty_feed(call, answer):
        if call.method.endswith("getAuthorFeed"):
            answer.status, answer.body = 200, {"feed": []}

    paper.fate, sandbox.tamper = "suspended", empty_feed
    watch.round(), watch.round()
    assert (watch.events(), watch.deletions()) == ([(paper.did, "suspended")], {})
    paper.fate, sandbox.tamper = None, lambda *_: None
    watch.round()
    assert (watch.suspects(), watch.deletions()) == ({}, {})


def test_an_account_that_the_platform_merely_loses_is_a_gap_and_no_event(watch, sandbox, paper):
    watch.post(paper, 3)
    watch.follow(paper)
    watch.round()

    def lose(call, answer):
        if "actor" in call.query:
            answer.status, answer.body = 400, {"error": "InvalidRequest", "message": "Profile not found"}

    sandbox.tamper = lose
    with pytest.raises(CrowdtraceError, match="its PDS has it"):
        watch.round()
    assert (watch.events(), watch.deletions()) == ([], {})


@pytest.mark.parametrize("method", ["getPosts", "getProfile", "queryLabels", "repo.getRecord", "/did:"])
def test_a_failed_lookup_is_no_evidence_and_the_suspect_survives(watch, sandbox, world, paper, method):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    world.delete(post)
    for status, body in ((503, {}), (429, {}), (200, {"unexpected": 1}), (400, {"error": "InvalidRequest"})):

        def fail(call, answer, status=status, body=body):
            if method in call.method:
                answer.status, answer.body = status, body

        sandbox.tamper = fail
        watch.round()
        assert (watch.deletions(), watch.suspects()) == ({}, {post.uri: "open"})
    sandbox.tamper = lambda *_: None
    watch.round()
    assert watch.deletions() == {post.uri: AUTHOR}


def test_a_host_on_a_private_address_is_not_asked_unless_allowed(watch, sandbox, world, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper, top_level={"allow_private_addresses": False})
    watch.round()
    world.delete(post)
    watch.round()
    assert not [call for call in sandbox.calls if "getRecord" in call.method]
    assert "allow_private_addresses" in query(watch.home, "SELECT problem FROM suspects")[0][0]


def test_a_removed_repost_is_told_from_a_removed_original(watch, world, paper):
    undone, removed, kept = watch.post(world.person("other.test"), 3)
    watch.post(paper)
    for original in (undone, removed, kept):
        world.repost(paper, original, watch.now())
    watch.follow(paper)
    watch.round()
    world.undo_repost(paper, undone)
    world.delete(removed)
    watch.round(), watch.round()
    assert set(query(watch.home, "SELECT repost_id, original_id, removed FROM repost_removals")) == {
        (repost_uri(paper, undone), undone.uri, "repost"),
        (repost_uri(paper, removed), removed.uri, "original"),
    }
    assert watch.deletions() == {}
    assert query(watch.home, "SELECT DISTINCT account_id FROM posts") == [(paper.did,)]


def test_edits_keep_the_old_text(watch, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    for text in ("First", "First", "Second", "First"):
        post.text = text
        watch.round()
    edits = "SELECT old_text, new_text, edited_after < edited_before FROM post_edits ORDER BY edited_before"
    assert query(watch.home, edits) == [("First", "Second", True), ("Second", "First", True)]
    assert query(watch.home, "SELECT count(*) FROM post_counts") == [(4,)]


def test_rechecks_find_deletions_and_restorations_past_the_window(watch, world, paper):
    posts = [add_post(world, paper, days=400 - day) for day in range(380)]
    watch.follow(paper, recheck_share=0.1)
    harvest(watch.home)
    world.delete(posts[0]), world.delete(posts[-1])
    posts[170].taken_down = True
    watch.round()
    assert posts[-1].uri in watch.deletions()
    watch.round()
    assert watch.deletions() == {posts[0].uri: AUTHOR, posts[-1].uri: AUTHOR, posts[170].uri: MODERATOR}
    posts[170].taken_down = False
    watch.round(), watch.round()
    assert set(watch.deletions()) == uris([posts[0], posts[-1]])


def test_a_post_that_its_host_still_holds_is_not_put_down_to_its_author(watch, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    post.hidden = post.withheld = True
    watch.round()
    assert watch.deletions() == {}
    watch.round()
    assert watch.deletions() == {post.uri: "moderator, presumed"}


def test_the_interval_holds_an_erasure_that_follows_a_suspicion(watch, world, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    post.hidden = True
    watch.round()
    world.delete(post)
    erased_at = watch.now()
    watch.round()
    assert query(watch.home, "SELECT cause, first_missing_at > ? FROM deletions", [erased_at]) == [
        ("author", True)
    ]


def test_one_cached_copy_restores_nothing_and_a_real_return_does(watch, sandbox, world, paper):
    taken_down, hidden, erased, _ = posts = watch.post(paper, 4)
    watch.follow(paper)
    cached = {}
    sandbox.tamper = lambda _, answer: cached.update(answer.body)
    watch.round()
    taken_down.taken_down = hidden.hidden = True
    world.delete(erased)
    sandbox.tamper = lambda *_: None
    watch.round(), watch.round()

    def from_cache(call, answer):
        if "feed" in call.method:
            answer.body = {"feed": cached["feed"], "posts": [entry["post"] for entry in cached["feed"]]}

    for sandbox.tamper in (from_cache, lambda *_: None):
        watch.round()
        assert set(watch.deletions()) == uris(posts[:3])
    taken_down.taken_down = hidden.hidden = False
    world.restore(erased)
    watch.round(), watch.round()
    assert query(watch.home, "SELECT count(*), count(restored_at) FROM deletions") == [(3, 3)]


def test_a_proof_that_comes_as_404_is_still_a_proof(watch, sandbox, world, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper, recheck_share=0.1)
    watch.round()
    world.delete(post)
    sandbox.appview.stale = [post]

    def not_found(call, answer):
        if call.method.endswith("sync.getRecord"):
            answer.status, answer.body = 404, {"error": "RecordNotFound"}

    sandbox.tamper = not_found
    watch.round(), watch.round()
    assert watch.deletions() == {}


def test_an_import_does_not_count_as_a_sighting(watch, world, paper):
    post, _ = add_post(world, paper), add_post(world, paper)
    watch.follow(paper)
    harvest(watch.home)
    world.delete(post)
    deleted_at = utc_now()
    key = {"platform": "bluesky", "account_id": paper.did, "observed_at": utc_now()}
    batch = stage(watch.home, posts=[post_row(post.uri, **key)], accounts=[key])
    audit(batch), publish(batch)
    watch.round()
    assert query(watch.home, "SELECT last_seen_at < ? FROM deletions", [deleted_at]) == [(True,)]


def test_a_renamed_source_keeps_its_accounts(watch, world, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    world.people["paper.test"] = world.person("squatter.test")
    world.delete(post)
    watch.follow(paper, name="renamed")
    watch.round()
    assert watch.deletions() == {post.uri: AUTHOR}
