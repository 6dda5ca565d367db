"""A verdict claims no more than its evidence, and later evidence revises it."""

import json
from datetime import timedelta

import pytest

from crowdtrace.sandbox.signing import Repository
from crowdtrace.store.connection import writing
from tests.alerts.receivers import Webhook
from tests.features.deletions.watching import healthy
from tests.support import cli, query

pytestmark = pytest.mark.slow

AUTHOR, MODERATOR = "author, confirmed", "moderator, confirmed"
LABELS = "com.atproto.label.queryLabels"


def answering(ending, body, status=200):
    def tamper(call, answer):
        if call.method.endswith(ending):
            answer.status, answer.body = status, body(call) if callable(body) else body

    return tamper


def proof_by(person, at, signer=None, did=None):
    """A proof that the account has no records."""
    return lambda call: Repository(did or person.did, {}, at, signer).proof("any/path")


@pytest.fixture
def post(watch, paper):
    post, _ = watch.post(paper, 2)
    watch.follow(paper)
    watch.round()
    return post


@pytest.mark.parametrize(
    "fault", ["an error page", "empty", "cut", "forged", "another's", "older than the post"]
)
def test_without_a_valid_proof_a_deletion_is_presumed_and_asked_about_again(
    watch, sandbox, world, paper, post, fault
):
    world.delete(post)
    other = world.person("other.test").did
    body = {
        "an error page": b"<html><h1>We will be back soon</h1></html>",
        "empty": b"",
        "cut": sandbox.pds.repository(paper).proof(post.uri.split("/", 3)[3])[:-9],
        "forged": proof_by(paper, watch.now(), signer=other),
        "another's": proof_by(paper, watch.now(), did=other),
        "older than the post": proof_by(paper, post.created_at - timedelta(seconds=1)),
    }[fault]
    sandbox.tamper = answering("sync.getRecord", body)
    watch.round()
    assert (watch.deletions(), watch.suspects()) == ({}, {post.uri: "open"})
    watch.round()
    assert watch.deletions() == {post.uri: "author, presumed"}
    sandbox.tamper = healthy
    watch.round(after_minutes=10, poll_all=False)
    assert watch.deletions() == {post.uri: AUTHOR}
    [(evidence,)] = query(watch.home, "SELECT evidence FROM deletions")
    replies = {reply["url"].partition("?")[0].rpartition("/")[2]: reply for reply in json.loads(evidence)}
    assert "publicKeyMultibase" in replies[paper.did]["body"]
    assert "signed its records without this one" in replies["com.atproto.sync.getRecord"]["checked"]


def test_an_error_page_does_not_make_the_hosts_takedown_the_authors_deletion(watch, sandbox, post):
    post.hidden = post.withheld = True
    sandbox.tamper = answering("sync.getRecord", b"<html>Error</html>")
    watch.round()
    assert watch.deletions() == {}
    sandbox.tamper = healthy
    watch.round(), watch.round()
    assert watch.deletions() == {post.uri: "moderator, presumed"}


def test_without_a_proof_a_lagging_platform_makes_no_moderator(watch, sandbox, world, paper, post):
    watch.follow(paper, recheck_share=0.1)
    world.delete(post)
    sandbox.appview.stale, sandbox.tamper = [post], answering("sync.getRecord", {"error": "NotFound"}, 404)
    watch.round(), watch.round()
    assert (watch.deletions(), watch.suspects()) == ({}, {post.uri: "open"})


def test_an_undone_repost_needs_a_proof_too(watch, sandbox, world, paper, post):
    world.repost(paper, post, watch.now())
    watch.round()
    world.undo_repost(paper, post)
    sandbox.tamper = answering("sync.getRecord", b"<html>Error</html>")
    watch.round(), watch.round()
    assert query(watch.home, "SELECT certainty FROM repost_removals") == [("presumed",)]
    sandbox.tamper = healthy
    watch.round()
    assert query(watch.home, "SELECT certainty FROM repost_removals") == [("confirmed",)]


def test_a_verdict_whose_proof_was_never_checked_is_asked_about_again(watch, sandbox, world, post):
    world.delete(post)
    watch.round()
    with writing(watch.home) as con:
        con.execute("UPDATE internal.suspicions SET proved_absent_at = NULL")
    world.restore(post)
    post.hidden = post.withheld = True
    watch.round(poll_all=False), watch.round(poll_all=False)
    assert watch.deletions() == {post.uri: "moderator, presumed"}


def age_unchecked_verdicts(watch):
    """As in a store that is upgraded 90 days after its verdicts, which were last looked up yesterday."""
    with writing(watch.home) as con:
        con.execute(
            """UPDATE internal.suspicions SET proved_absent_at = NULL, reviewed_at = NULL,
                last_seen_at = last_seen_at - INTERVAL 90 DAY,
                first_missing_at = first_missing_at - INTERVAL 90 DAY,
                checked_at = checked_at - INTERVAL 20 HOUR
            WHERE conclusion IS NOT NULL"""
        )


def test_an_old_verdict_with_no_valid_proof_does_not_stay_confirmed(watch, sandbox, world, post):
    world.delete(post)
    watch.round()
    age_unchecked_verdicts(watch)
    sandbox.tamper = answering("sync.getRecord", b"<html>Error</html>")
    watch.round(poll_all=False), watch.round(poll_all=False)
    assert watch.deletions() == {post.uri: "author, presumed"}


def test_the_first_valid_proof_of_an_old_verdict_is_kept(watch, world, post):
    world.delete(post)
    watch.round()
    age_unchecked_verdicts(watch)
    watch.round(poll_all=False), watch.round(poll_all=False)
    proofs = "SELECT count(*) FROM lookups WHERE evidence LIKE '%signed its records without this one%'"
    assert (watch.deletions(), query(watch.home, proofs)) == ({post.uri: AUTHOR}, [(2,)])


def test_old_verdicts_do_not_take_the_turn_of_a_suspect(watch, world, paper):
    other = world.person("other.test")
    old, [new, _] = watch.post(paper, 10)[:9], watch.post(other, 2)
    watch.follow(paper, other)
    watch.round()
    for post in old:
        world.delete(post)
    new.hidden = True
    watch.round()
    age_unchecked_verdicts(watch)
    # The round can pay for eight lookups of the ten that are due.
    watch.clock.advance(timedelta(minutes=60 - watch.now().minute))
    watch.follow(paper, other, watch_requests_per_hour=24)
    watch.round(poll_all=False)
    assert watch.deletions().get(new.uri) == "unknown, presumed"


def test_a_label_that_the_labeler_has_not_signed_is_no_takedown(watch, sandbox, post):
    post.hidden = True
    label = {
        "src": sandbox.settings["labeler"],
        "uri": post.uri,
        "val": "!takedown",
        "cts": "2026-01-01T00:00:00Z",
    }
    sandbox.tamper = answering(LABELS, {"labels": [{**label, "sig": {"$bytes": "A" * 86}}]})
    watch.round(), watch.round()
    assert (watch.deletions(), watch.suspects()) == ({}, {post.uri: "open"})


@pytest.fixture
def hook(watch, paper, monkeypatch):
    with Webhook() as hook:
        monkeypatch.setenv("HOOK_URL", hook.url)
        watch.follow(paper, top_level={"alerts": [{"name": "desk", "url_env": "HOOK_URL"}]})
        yield hook


def corrections(hook):
    sent = (item for payload in hook.payloads for item in payload["corrections"])
    return [(item["reported_cause"], item["cause"], item["certainty"]) for item in sent]


def test_a_label_that_comes_a_round_late_makes_it_a_takedown(watch, world, post, hook):
    world.delete(post)
    watch.round(poll_all=False)
    assert watch.deletions() == {post.uri: AUTHOR}
    post.taken_down = True
    assert "1 revised verdict" in watch.round(poll_all=False)
    assert watch.deletions() == {post.uri: MODERATOR}
    assert corrections(hook) == [("author", "moderator", "confirmed")]


def test_a_reversed_takedown_that_the_author_then_deletes_is_the_authors(watch, world, post, hook, tmp_path):
    post.text, post.taken_down = "Xylophones quiver in the harbour tonight", False
    watch.round()
    post.taken_down = True
    watch.round(poll_all=False)
    assert watch.deletions() == {post.uri: MODERATOR}
    post.taken_down = False
    world.delete(post)
    deleted_at = watch.now()
    watch.round(poll_all=False)
    verdicts = "SELECT cause, certainty, first_missing_at > ?, basis LIKE '%: moderator.' FROM deletions"
    assert query(watch.home, verdicts, [deleted_at]) == [("author", "confirmed", True, True)]
    assert corrections(hook) == [("moderator", "author", "confirmed")]
    cli(watch.home, "export", "posts", "--to", tmp_path / "posts.csv", "--share")
    assert "Xylophones" not in (tmp_path / "posts.csv").read_text()


def test_a_presumption_that_is_proved_is_corrected_in_alerts(watch, sandbox, world, post, hook):
    world.delete(post)
    sandbox.tamper = answering("sync.getRecord", b"")
    watch.round(), watch.round()
    sandbox.tamper = healthy
    watch.round()
    assert corrections(hook) == [("author", "author", "confirmed")]


def test_a_takedown_that_its_author_deletes_too_stays_one_but_is_not_shared(watch, world, post, tmp_path):
    post.taken_down = True
    watch.round()
    world.delete(post)
    watch.round(poll_all=False)
    assert watch.deletions() == {post.uri: MODERATOR}
    cli(watch.home, "export", "posts", "--to", tmp_path / "posts.csv", "--share")
    assert post.text not in (tmp_path / "posts.csv").read_text()


def test_neither_an_empty_nor_a_stale_list_of_labels_revises_a_verdict(watch, sandbox, world, post):
    post.taken_down = True
    world.delete(post)
    watch.round()
    standing = {"labels": sandbox.appview.labeler.labels([post.uri])}
    for sandbox.tamper in (answering(LABELS, {"labels": []}), healthy):
        watch.round()
        assert watch.deletions() == {post.uri: MODERATOR}
    post.taken_down = False
    for sandbox.tamper in (healthy, answering(LABELS, standing)):
        watch.round()
        assert watch.deletions() == {post.uri: AUTHOR}


def test_reviews_cost_a_request_for_25_verdicts_and_grow_rare(watch, sandbox, world):
    accounts = [world.person(f"a{number}.test") for number in range(5)]
    posts = [post for account in accounts for post in watch.post(account, 30)[:5]]
    watch.follow(*accounts)
    watch.round()
    for post in posts:
        world.delete(post)
    watch.round()
    asked = []
    for _ in range(5):
        watch.round(poll_all=False, after_minutes=5.1 if len(asked) % 2 else 5)
        asked.append(sum(call.method == LABELS for call in sandbox.calls))
    assert (asked[0], sum(asked)) == (1, 3)


def test_where_the_appview_refuses_the_label_query_the_labeler_is_asked(watch, sandbox, world, paper, post):
    def refuse(call, answer):
        if call.method == LABELS:
            answer.status, answer.body = 501, {"error": "MethodNotImplemented"}

    sandbox.tamper, post.taken_down = refuse, True
    world.delete(erased := paper.posts[1])
    watch.round()
    assert watch.deletions() == {post.uri: MODERATOR, erased.uri: AUTHOR}
    watch.return_to_the_present()
    assert "The labeler is asked instead" in cli(watch.home, "doctor").stdout


def test_doctor_tries_every_call_that_a_verdict_needs(watch, sandbox, paper):
    watch.post(paper)
    watch.follow(paper)
    assert "signed proof from the account's PDS answers" in cli(watch.home, "doctor").stdout
    for part, named in (
        ("getPosts", "the lookup of a listed post"),
        (LABELS, "the label query at the labeler"),
        (paper.did, "the DID directory"),
        ("repo.getRecord", "a record at the account's PDS"),
        ("sync.getRecord", "a signed proof from the account's PDS"),
    ):
        sandbox.tamper = answering(part, b"<html>Sign in to this network</html>")
        done = cli(watch.home, "doctor", check=False)
        assert done.returncode == 1
        assert f"{named} " in next(
            line for line in done.stdout.splitlines() if " failed: " in line and "instead" not in line
        )
