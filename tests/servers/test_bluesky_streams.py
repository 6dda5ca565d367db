"""What each event on the firehose and the label stream leads to, against Bluesky's own PDS and Ozone."""

import time
from datetime import timedelta

import pytest

from crowdtrace.core.home import Home
from crowdtrace.core.setting_types import FIREHOSE
from crowdtrace.core.time import utc_now
from crowdtrace.features.deletions import WatchOptions, run_round
from tests.support import configure, query

pytestmark = pytest.mark.servers


def follow(home, bluesky, accounts, **settings):
    source = {
        **{"name": "real", "accounts": [account.handle for account in accounts], "watch": True},
        **{"base_url": bluesky.url, "plc_url": bluesky.plc_url, "labeler": bluesky.labeler_did},
        **{"stream_url": bluesky.pds_url.replace("http", "ws") + FIREHOSE, "requests_per_second": 200},
    }
    configure(home, allow_private_addresses=True, sources=[{**source, **settings}])


def watch(home, bluesky, poll_all=True):
    bluesky.settle()
    said = " ".join(run_round(Home(home.path), WatchOptions(poll_all=poll_all)))
    assert "Not up to date" not in said
    return dict(
        query(home, "SELECT post_id, cause || ', ' || certainty FROM deletions WHERE restored_at IS NULL")
    )


def timed(action, *arguments):
    before = utc_now() - timedelta(milliseconds=1)
    action(*arguments)
    return before, utc_now()


@pytest.mark.parametrize("is_away", [False, True], ids=["a round between", "away"])
def test_each_event_gets_its_result(home, bluesky, is_away):
    author, other = bluesky.account(), bluesky.account()
    gone = {kind: bluesky.account() for kind in ("taken_down", "suspended", "deactivated", "deleted")}
    back, shy = bluesky.account(), bluesky.account()
    original = bluesky.post(other, "Original")
    kept = {account.id: bluesky.post(account, "Stays") for account in (author, back, *gone.values())}
    follow(home, bluesky, [author, back, shy, *gone.values()], include_replies=True)
    assert watch(home, bluesky) == {}

    link = {"$type": "app.bsky.richtext.facet#link", "uri": "https://example.org/whole/address"}
    facets = [{"index": {"byteStart": 5, "byteEnd": 16}, "features": [link]}]
    brief = bluesky.post(author, "Olé example.org", images=["A pier"], facets=facets)
    time.sleep(1)
    deleted_between = timed(bluesky.delete, brief)
    reply, quote = (
        bluesky.post(author, "Reply", parent=original),
        bluesky.post(author, "Quote", quote=original),
    )
    like, _ = bluesky.like(author, original), bluesky.repost(author, original)
    names = ("put", "replaced", "banned", "reversed", "hidden", "withheld")
    put, replaced, banned, reversed_, hidden, withheld = (bluesky.post(author, name) for name in names)
    bluesky.rewrite(put, "put again"), bluesky.replace(replaced, "replaced again")
    banned_between = timed(bluesky.take_down, banned)
    bluesky.take_down(reversed_), bluesky.label(hidden, add=["!hide"]), bluesky.take_down_at_pds(withheld)
    bluesky.opt_out(shy), bluesky.post(shy, "Not for strangers"), bluesky.deactivate(back)
    expected = {brief: "author, confirmed", banned: "moderator, confirmed"}
    if not is_away:
        # No poll is due, so all of this comes from the streams.
        assert watch(home, bluesky, poll_all=False) == {**expected, reversed_: "moderator, confirmed"}
        assert query(home, "SELECT kind FROM account_events WHERE account_id = ?", [back.id]) == [
            ("deactivated",)
        ]
    bluesky.reverse_takedown(reversed_), bluesky.reactivate(back), bluesky.unlike(author, like)
    bluesky.take_down(gone["taken_down"].id), bluesky.suspend(gone["suspended"], hours=24)
    bluesky.deactivate(gone["deactivated"]), bluesky.delete_account(gone["deleted"])
    # Samples may have found the host's takedown by now.
    assert watch(home, bluesky, poll_all=False) in (expected, {**expected, withheld: "moderator, presumed"})

    events = [(account.id, kind) for kind, account in gone.items()]
    events += [(back.id, "deactivated"), (back.id, "restored"), (shy.id, "opted_out")]
    assert sorted(query(home, "SELECT account_id, kind FROM account_events")) == sorted(events)
    for post, (before, after), by in ((brief, deleted_between, "stream"), (banned, banned_between, "label")):
        [row] = query(
            home, "SELECT last_seen_at, first_missing_at, timed_by FROM deletions WHERE post_id = ?", [post]
        )
        assert (before <= row[0] == row[1] <= after, row[2]) == (True, by)
    assert dict(query(home, "SELECT post_id, text FROM posts")) == {
        **dict.fromkeys(kept.values(), "Stays"),
        **{
            brief: "Olé example.org",
            reply: "Reply",
            quote: "Quote",
            put: "put again",
            replaced: "replaced again",
        },
        **{banned: "banned", reversed_: "reversed", hidden: "hidden", withheld: "withheld"},
    }
    assert query(home, "SELECT post_id, url FROM post_links") == [(brief, link["uri"])]
    assert query(home, "SELECT post_id, alt_text FROM post_media") == [(brief, "A pier")]
    refers = "SELECT coalesce(reply_to_id, quoted_id) FROM posts WHERE post_id IN (?, ?)"
    assert query(home, refers, [reply, quote]) == [(original,), (original,)]
    edits = query(home, "SELECT old_text, new_text FROM post_edits ORDER BY 1")
    assert edits == [("put", "put again"), ("replaced", "replaced again")]

    # No stream tells of the host's own takedown, or of a repost's original, so polls and samples go on.
    watch(home, bluesky)
    assert watch(home, bluesky) == {**expected, withheld: "moderator, presumed"}
    assert query(home, "SELECT post_id, user_id FROM reposts") == [(original, author.id)]
    standing = query(home, "SELECT post_id, value FROM post_labels WHERE withdrawn_at IS NULL ORDER BY 2")
    assert standing == [(hidden, "!hide"), (banned, "!takedown")]
    assert query(home, "SELECT post_id FROM deletions WHERE restored_at IS NOT NULL") == [(reversed_,)] * (
        not is_away
    )
    assert sorted(query(home, "SELECT account_id, kind FROM account_events")) == sorted(events)
    covered = "SELECT count(*) FROM stream_periods WHERE account_id = ? AND ? BETWEEN started_at AND ended_at"
    assert query(home, covered, [author.id, deleted_between[0]]) == [(1,)]
    assert query(home, "FROM stream_gaps") == query(home, "FROM suspects") == []


def test_a_topic_on_the_firehose(home, bluesky):
    ana, ben, shy = (bluesky.account() for _ in range(3))
    bluesky.opt_out(shy)
    follow(home, bluesky, [], topics=["#ferry", "harbour bridge"], save_proofs=True)
    watch(home, bluesky)
    stays = bluesky.post(ana, "Tagged outside its text", tags=["Ferry"])
    deleted, banned = bluesky.post(ben, "The harbour bridge"), bluesky.post(ben, "A harbour bridge")
    bluesky.post(ana, "Other news"), bluesky.post(shy, "My harbour bridge"), bluesky.like(ben, stays)
    bluesky.delete(deleted), bluesky.take_down(banned)
    assert watch(home, bluesky) == {deleted: "author, confirmed", banned: "moderator, confirmed"}
    assert {post: rest for post, *rest in query(home, "SELECT post_id, text, like_count FROM posts")} == {
        stays: ["Tagged outside its text", 1],
        deleted: [None, None],
        banned: ["A harbour bridge", None],
    }
    assert {row[0] for row in query(home, "SELECT post_id FROM post_proofs WHERE state = 'saved'")} == {
        stays,
        banned,
    }
