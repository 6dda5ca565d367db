"""What an anonymous client sees after each kind of removal. Verdicts on deleted posts rest on this."""

from datetime import timedelta

import httpx
import pytest

from crowdtrace.core.time import utc_now

pytestmark = pytest.mark.servers


def ask(server, method, **params):
    return httpx.get(f"{server}/xrpc/{method}", params=params, trust_env=False, timeout=60)


def record_of(post):
    return dict(zip(("collection", "rkey"), post.split("/")[3:], strict=True))


def look(bluesky, author, post):
    feed = ask(bluesky.url, "app.bsky.feed.getAuthorFeed", actor=author.id).json()
    profile = ask(bluesky.url, "app.bsky.actor.getProfile", actor=author.id).json()
    record = ask(bluesky.pds_url, "com.atproto.repo.getRecord", repo=author.id, **record_of(post)).json()
    repo = ask(bluesky.pds_url, "com.atproto.sync.getRepoStatus", did=author.id).json()
    subjects = {post: "post", author.id: "account"}
    labels = ask(
        bluesky.url, "com.atproto.label.queryLabels", uriPatterns=list(subjects), sources=bluesky.labeler_did
    ).json()["labels"]
    return {
        "feed": feed.get("message") or post in [entry["post"]["uri"] for entry in feed["feed"]],
        "profile": profile.get("error") or profile["postsCount"],
        "record": record.get("error", "there"),
        "repo": repo.get("error") or repo.get("status", "active"),
        "labels": {(label["val"], subjects[label["uri"]]) for label in labels},
    }


LIVE = {"feed": True, "profile": 1, "record": "there", "repo": "active", "labels": set()}
DELETED = {**LIVE, "feed": False, "profile": 0, "record": "RecordNotFound"}
TAKEN_DOWN = {**LIVE, "feed": False, "labels": {("!takedown", "post")}}
NO_ACCOUNT = {**LIVE, "feed": "Profile not found", "record": "InvalidRequest"}
BANNED = {**NO_ACCOUNT, "profile": "AccountTakedown", "repo": "takendown"}

EVENTS = {
    "delete": lambda bluesky, author, post: bluesky.delete(post),
    "take down": lambda bluesky, author, post: bluesky.take_down(post),
    "reverse": lambda bluesky, author, post: bluesky.reverse_takedown(post),
    "take down at the PDS": lambda bluesky, author, post: bluesky.take_down_at_pds(post),
    "ban": lambda bluesky, author, post: bluesky.take_down(author.id),
    "lift": lambda bluesky, author, post: bluesky.reverse_takedown(author.id),
    "suspend": lambda bluesky, author, post: bluesky.suspend(author, hours=24),
    "deactivate": lambda bluesky, author, post: bluesky.deactivate(author),
    "reactivate": lambda bluesky, author, post: bluesky.reactivate(author),
    "delete the account": lambda bluesky, author, post: bluesky.delete_account(author),
}
STORIES = [
    {"delete": DELETED},
    {"take down": TAKEN_DOWN, "reverse": LIVE},
    {"take down": TAKEN_DOWN, "delete": {**DELETED, "labels": TAKEN_DOWN["labels"]}},
    {"take down at the PDS": {**LIVE, "record": "RecordNotFound"}},
    {"ban": {**BANNED, "labels": {("!takedown", "account")}}, "lift": LIVE},
    {"suspend": {**BANNED, "labels": {("!suspend", "account")}}},
    {
        "deactivate": {**NO_ACCOUNT, "profile": "AccountDeactivated", "repo": "deactivated"},
        "reactivate": LIVE,
    },
    {"delete the account": {**NO_ACCOUNT, "profile": "InvalidRequest", "repo": "RepoNotFound"}},
]


@pytest.mark.parametrize("story", STORIES, ids=", ".join)
def test_each_event_leaves_its_own_traces(bluesky, story):
    author = bluesky.account()
    post = bluesky.post(author)
    bluesky.settle()
    assert look(bluesky, author, post) == LIVE
    for event, traces in story.items():
        EVENTS[event](bluesky, author, post)
        bluesky.settle()
        assert look(bluesky, author, post) == traces, event
        found = ask(bluesky.url, "app.bsky.feed.getPosts", uris=post).json()["posts"]
        assert bool(found) == (traces["feed"] is True), event


def test_the_labeler_shows_a_reversal_as_a_negated_label(bluesky):
    post = bluesky.post(bluesky.account())
    bluesky.settle()
    bluesky.take_down(post)
    bluesky.reverse_takedown(post)
    bluesky.settle()
    [label] = ask(bluesky.labeler_url, "com.atproto.label.queryLabels", uriPatterns=post).json()["labels"]
    assert (label["src"], label["val"], label["neg"]) == (bluesky.labeler_did, "!takedown", True)


def test_the_repository_keeps_what_its_operator_took_down_but_not_what_the_author_deleted(bluesky):
    author = bluesky.account()
    hidden, deleted = bluesky.post(author, "Words to find"), bluesky.post(author, "Words to find")
    bluesky.take_down_at_pds(hidden)
    bluesky.delete(deleted)
    for post, kept in ((hidden, True), (deleted, False)):
        proof = ask(bluesky.pds_url, "com.atproto.sync.getRecord", did=author.id, **record_of(post))
        assert (b"Words to find" in proof.raise_for_status().content) == kept


def test_a_rewritten_record_changes_its_text_and_place_under_the_same_uri(bluesky):
    author = bluesky.account()
    older, newer = (bluesky.post(author, "Draft", utc_now() - timedelta(days=age)) for age in (2, 1))
    bluesky.settle()
    bluesky.rewrite(older, "Corrected", utc_now())
    bluesky.settle()
    feed = ask(bluesky.url, "app.bsky.feed.getAuthorFeed", actor=author.id).json()["feed"]
    shown = [(entry["post"]["uri"], entry["post"]["record"]["text"]) for entry in feed]
    assert shown == [(older, "Corrected"), (newer, "Draft")]


def test_the_directory_names_the_pds(bluesky):
    document = httpx.get(f"{bluesky.plc_url}/{bluesky.account().id}", trust_env=False).json()
    [service] = document["service"]
    assert service["serviceEndpoint"] == bluesky.pds_url.replace("127.0.0.1", "localhost")
