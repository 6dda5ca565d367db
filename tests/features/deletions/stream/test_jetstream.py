"""Rounds with the sandbox's Jetstream and label stream, sound and faulty."""

import csv
import json
import socket
from datetime import timedelta

import pytest

from crowdtrace.features.deletions.stream import collect, sifter
from crowdtrace.features.evaluation import EvaluationOptions, run_evaluation
from crowdtrace.features.evaluation import deletions as study
from crowdtrace.net.websocket import MOST_FRAME_BYTES
from crowdtrace.sandbox.signing import LABELER
from crowdtrace.sandbox.streams import JETSTREAM, LABELS
from tests.exports.files import command
from tests.features.deletions.watching import healthy
from tests.simulation import dropped
from tests.support import cli, query
from tests.web.pages import rows, text

MILLISECOND = timedelta(milliseconds=5)


def on_stream(change):
    """A `tamper` for Jetstream's connections."""

    def tamper(call, answer):
        if call.method == JETSTREAM and answer.status == 101:
            change(answer)

    return tamper


def periods(watch, account):
    sql = "SELECT started_at, ended_at FROM stream_periods WHERE account_id = ? ORDER BY 1"
    return query(watch.home, sql, [account.did])


def is_covered(watch, account, moment):
    return any(since <= moment <= until for since, until in periods(watch, account))


def gaps(watch):
    return {row[0] for row in query(watch.home, "SELECT reason FROM stream_gaps WHERE kind = 'accounts'")}


def brief_post(watch, author, words="Gone in a second"):
    post = watch.say(author, words)
    watch.wait(seconds=1)
    watch.world.delete(post)
    return post


def twice(answer):
    """Each event comes again, as a new one."""
    again = [json.loads(frame) for frame in answer.body]
    for frame in again:
        frame["payload"]["seq"] = frame["payload"].get("seq", 0) + 1000
    answer.body = [*answer.body, *answer.body, *map(json.dumps, again)]


def after_two(answer):
    answer.hangs_up, answer.body = len(answer.body) > 2, answer.body[:2]


@pytest.mark.parametrize(
    "fault", [healthy, on_stream(twice), on_stream(after_two)], ids=["sound", "repeats", "drops"]
)
def test_each_event_gets_its_result_though_the_reader_was_away(watch, world, sandbox, paper, fault):
    away = {
        name: world.person(f"{name}.test") for name in ("deactivated", "suspended", "deleted", "back", "shy")
    }
    reversed_, hidden = watch.post(paper, 2)
    watch.stream(paper, *away.values())
    sandbox.tamper = fault
    brief = watch.say(paper, "Gone in a second").write(
        "Gone in a second", ["https://example.org/a"], ["Ferry"]
    )
    brief.image_alt = "A pier"
    watch.wait(seconds=1), world.delete(brief)
    deleted_at = world.happenings[-1].at
    rewritten, split, banned = (watch.say(paper, words) for words in ("First", "Before", "Banned"))
    watch.wait(seconds=1), world.rewrite(rewritten, "Second")
    # A delete and a create in one commit.
    watch.wait(seconds=1), world.rewrite(split, "After"), world.delete(split), world.restore(split)
    world.happenings.pop(-3)
    world.happenings[-1].at = world.happenings[-2].at
    watch.wait(seconds=1), world.take_down(banned), world.take_down(reversed_)
    banned_at = world.happenings[-2].at
    watch.wait(seconds=1), world.reverse_takedown(reversed_)
    brief_post(watch, away["shy"], "Not for strangers")
    away["shy"].opted_out = True
    world.set_status(away["deactivated"], active=False), world.set_status(away["suspended"], fate="suspended")
    world.set_status(away["deleted"], fate="deleted"), world.set_status(away["back"], active=False)
    watch.wait(seconds=1), world.set_status(away["back"])
    watch.say(paper, "A reply", parent=hidden), watch.say(world.person("stranger.test"), "Not ours")
    for _ in range(2):
        watch.round(after_minutes=180)

    assert watch.deletions() == {brief.uri: "author, confirmed", banned.uri: "moderator, confirmed"}
    assert watch.suspects() == {}
    times = query(watch.home, "SELECT timed_by, last_seen_at, first_missing_at FROM deletions ORDER BY 1")
    assert times[1] == ("stream", deleted_at, deleted_at)
    assert times[0][0] == "label"
    assert times[0][1] == times[0][2] == pytest.approx(banned_at, abs=MILLISECOND)
    stored = dict(query(watch.home, "SELECT post_id, text FROM posts"))
    assert stored == {post.uri: post.text for post in (reversed_, hidden, brief, rewritten, split, banned)}
    parts = (
        "SELECT url, tag, alt_text FROM post_links JOIN post_tags USING (post_id) JOIN (SELECT post_id, "
        "alt_text FROM post_media) USING (post_id)"
    )
    assert query(watch.home, parts) == [("https://example.org/a", "ferry", "A pier")]
    edits = query(watch.home, "SELECT old_text, new_text FROM post_edits ORDER BY 1")
    assert edits == [("Before", "After"), ("First", "Second")]
    events = [(away[name].did, name) for name in ("deactivated", "suspended", "deleted")]
    events += [
        (away["back"].did, "deactivated"),
        (away["back"].did, "restored"),
        (away["shy"].did, "opted_out"),
    ]
    assert sorted(watch.events()) == sorted(events)
    assert is_covered(watch, paper, deleted_at)
    assert gaps(watch) == set()
    # Polls were overdue, but the stream covered that time.
    assert query(
        watch.home, "SELECT created_while_watched FROM watched_posts WHERE post_id = ?", [brief.uri]
    ) == [(True,)]
    assert {frame.opcode.name for frame in sandbox.received} == {"CLOSE"}
    assert all(call.query["dids"] for call in watch.calls_to(JETSTREAM))


def test_an_event_is_only_a_suspect_until_the_proof_and_the_labels_agree(watch, world, sandbox, paper):
    forged, lagging, banned, _ = watch.post(paper, 4)
    watch.stream(paper)
    world.delete(forged), world.restore(forged), world.happenings.pop()
    watch.wait(seconds=1), world.delete(lagging), sandbox.appview.stale.append(lagging)
    deleted_at = world.happenings[-1].at
    world.take_down(banned), world.delete(banned)

    def without_labels(call, answer):
        if call.method.endswith("queryLabels"):
            answer.body = {"labels": []}

    sandbox.tamper = without_labels
    watch.round()
    assert (watch.deletions(), watch.suspects()) == ({}, {lagging.uri: "open", banned.uri: "open"})
    sandbox.tamper, sandbox.appview.stale = healthy, []
    watch.round()
    assert watch.deletions() == {lagging.uri: "author, confirmed", banned.uri: "moderator, confirmed"}
    assert query(watch.home, "SELECT first_missing_at FROM deletions WHERE cause = 'author'") == [
        (deleted_at,)
    ]
    watch.wait(seconds=1), world.restore(lagging), world.reverse_takedown(banned)
    watch.round()
    assert watch.deletions() == {banned.uri: "author, confirmed"}
    assert query(watch.home, "SELECT value, withdrawn_at > applied_at FROM post_labels") == [
        ("!takedown", True)
    ]


def test_a_cursor_that_is_too_old_is_a_gap(watch, world, paper, client, tmp_path):
    watch.post(paper)
    watch.stream(paper)
    first = brief_post(watch, paper)
    watch.round()
    lost = brief_post(watch, paper)
    watch.wait(hours=40), watch.post(paper)
    caught = brief_post(watch, paper)
    assert "There is a gap from" in watch.round()
    assert watch.deletions().keys() == {first.uri, caught.uri}
    assert [is_covered(watch, paper, post.created_at) for post in (first, lost)] == [True, False]
    assert gaps(watch) == {"the server no longer had the events since the last round"}
    assert query(
        watch.home, "SELECT count(*) FROM quality_results WHERE check_name = 'stream_gaps' AND NOT passed"
    ) == [(1,)]
    assert "no longer had the events" in rows(client.get("deletions/gaps"), "stream-gaps")[0][3]
    page = client.get("deletions/rates")
    assert sum("posts and deletions of 1 account" in row[0] for row in rows(page, "stream")) == 2
    assert "2 of the posts were made in periods that rest on the stream" in text(page)
    assert "2 of the deletions are timed exactly" in text(page)
    command(watch.home, "export", "deletions:rates_per_day", "--to", file := tmp_path / "days.csv")
    days = csv.DictReader(file.read_text("utf-8-sig").splitlines())
    assert sum(int(row["streamed"] or 0) for row in days) == 2
    command(watch.home, "evidence", caught.uri, "--to", file := tmp_path / "post.zip")
    said = " ".join(command(watch.home, "verify", file).split())
    assert ("by the time of a stream's delete event" in said, said.count("A stream covered it")) == (True, 1)
    assert "Stream read up to" in text(client.get("overview"))
    assert "by the stream’s delete event" in text(
        client.get("deletions/post", params={"platform": "bluesky", "account": paper.did, "post": caught.uri})
    )


def test_polls_slow_down_only_while_the_stream_brings_what_they_see(watch, world, sandbox, paper):
    def polls_after_a_post(minutes=5):
        post = watch.say(paper, "News")
        watch.round(minutes, poll_all=False)
        return len(watch.calls_to("getAuthorFeed")), post

    watch.post(paper)
    watch.stream(paper)
    assert [polls_after_a_post()[0] for _ in range(2)] == [1, 0]
    sandbox.outages = {"stream"}
    assert polls_after_a_post()[0] == 1
    sandbox.outages = set()
    assert polls_after_a_post()[0] == 0
    # The filter falls silent, and a poll finds a post that the stream did not bring.
    proved_to, sandbox.tamper = periods(watch, paper)[-1][1], on_stream(lambda answer: answer.body.clear())
    polls, unheard = polls_after_a_post(minutes=16)
    assert (polls, periods(watch, paper)[-1][1]) == (1, proved_to)
    # It speaks again, and has lost that post for good.
    sandbox.tamper = healthy
    world.happenings.pop()
    assert [polls_after_a_post()[0] for _ in range(2)] == [1, 1]
    assert not is_covered(watch, paper, unheard.created_at)
    assert gaps(watch) == {"the stream did not bring a post that was made then"}
    assert (watch.deletions(), watch.suspects()) == ({}, {})


def test_bad_frames_are_counted_and_passed_over_and_leave_a_gap(watch, world, sandbox, paper):
    watch.post(paper)
    watch.stream(paper, other := world.person("other.test"))
    before, huge, unreadable = (
        brief_post(watch, paper),
        watch.say(other, "x" * MOST_FRAME_BYTES),
        watch.say(other, "Bad"),
    )
    odd = watch.say(other, "Half \ud83d")
    odd.garbled = True
    for post in (huge, unreadable, odd):
        post.unlisted = post.hidden = True
    after = brief_post(watch, paper)

    def spoil(answer):
        answer.body = [frame[:50] if '"Bad"' in frame else frame for frame in answer.body]
        answer.body[:0] = ['{"$type": "new kind"}']

    sandbox.tamper = on_stream(spoil)
    watch.round()
    assert watch.deletions().keys() == {before.uri, after.uri}
    assert query(watch.home, "SELECT text FROM posts WHERE post_id = ?", [odd.uri]) == [("Half \ufffd",)]
    assert dropped(watch.home).keys() >= {
        "a malformed frame",
        "a frame of over 6 MB",
        "a frame of an unknown kind",
    }
    covered = [is_covered(watch, paper, post.created_at) for post in (before, huge, unreadable, after)]
    assert covered == [True, False, False, True]


def test_posts_wait_for_their_authors_profiles_and_a_full_round_goes_on_later(
    watch, world, sandbox, monkeypatch
):
    accounts = [world.person(f"person{number}.test") for number in range(6)]
    watch.stream(*accounts)
    monkeypatch.setattr(collect, "_MOST_FILTER_BYTES", 80)
    posts = [brief_post(watch, account) for account in accounts]

    def no_profiles(call, answer):
        if call.method.endswith("getProfiles"):
            answer.status = 503

    sandbox.tamper = no_profiles
    assert "profiles can be checked" in watch.round()
    assert sorted(len(call.query["dids"].split()) for call in watch.calls_to(JETSTREAM)) == [2, 2, 2]
    assert query(watch.home, "FROM posts") == []
    assert not any(is_covered(watch, event.subject.author, event.at) for event in world.happenings)
    sandbox.tamper = healthy
    with monkeypatch.context() as patch:
        patch.setattr(sifter, "MOST_EVENTS", 3)
        assert "as many posts as it may" in watch.round()
    watch.round()
    assert watch.deletions() == {post.uri: "author, confirmed" for post in posts}
    assert query(watch.home, "SELECT count(*) FROM stream_events") == [(12,)]


def test_a_label_that_its_labeler_did_not_sign_is_dropped(watch, world, sandbox, paper):
    [post] = watch.post(paper)
    watch.stream(paper)
    world.take_down(post)
    sandbox.appview.labeler.history()[0][1]["sig"] = {"$bytes": "A" * 86}
    watch.round()
    assert dropped(watch.home)["a label without its labeler's signature"] == 1
    assert (watch.deletions(), query(watch.home, "FROM post_labels")) == ({}, [])


def test_the_evaluation_says_what_polling_alone_would_have_missed(watch, world, paper, monkeypatch):
    watch.clock.advance(timedelta(hours=-1))
    watch.post(paper)
    watch.stream(paper, save_proofs=True)
    quick, slow = watch.say(paper, "A minute"), watch.say(paper, "Ten minutes")
    watch.wait(seconds=59), world.delete(quick)
    watch.round()
    watch.wait(minutes=5), world.delete(slow)
    watch.round()
    assert query(watch.home, "SELECT state FROM post_proofs WHERE post_id = ?", [slow.uri]) == [("saved",)]
    watch.return_to_the_present()
    monkeypatch.setattr(study, "run_trial", lambda _: study.Trial(set(), {"a": None}, {}))
    list(run_evaluation(watch.home, EvaluationOptions(studies=["deletions"])))
    found = dict(query(watch.home, "SELECT metric, value FROM evaluation_metrics WHERE metric ^@ 'missed'"))
    # One lived for a fifth of the five minutes between polls, and the other for longer than those.
    assert found == {"missed_by_polls": 0.5, "missed_by_polling_alone": pytest.approx(0.4, abs=0.005)}


def test_a_source_on_another_server_opens_only_the_streams_that_it_names(watch, sandbox, paper, monkeypatch):
    resolve, hosts = socket.getaddrinfo, set()

    def only_loopback(host, *arguments, **options):
        hosts.add(host)
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    watch.post(paper)
    watch.follow(paper)
    for _ in range(2):
        watch.round()
        assert watch.calls_to(JETSTREAM) == watch.calls_to(LABELS) == []
    assert query(watch.home, "FROM batches WHERE stage = 'stream'") == []
    # Without a directory of its own, only the public one could name a labeler's host.
    watch.follow(paper, stream_url=sandbox.stream_url, plc_url=None, labeler=None)
    watch.round()
    assert (len(watch.calls_to(JETSTREAM)), watch.calls_to(LABELS)) == (1, [])
    # A labeler's host comes from fetched content, so it must be public.
    watch.follow(paper, stream_url=sandbox.stream_url, top_level={"allow_private_addresses": False})
    assert f"the labels of {LABELER}: 127.0.0.1 is a private address" in watch.round()
    assert (watch.calls_to(LABELS), hosts) == ([], {"127.0.0.1"})


def test_doctor_tries_the_streams(watch, sandbox):
    watch.follow(stream_url=sandbox.stream_url, topics=["ferry"])
    sandbox.outages = {"labeler"}
    said = cli(watch.home, "doctor", check=False).stdout
    assert f"the stream {sandbox.stream_url} answers" in said
    assert f"the label stream of {LABELER} failed: HTTP 503" in said


def test_slowing_down_opens_no_gap(watch, world):
    """On this budget an account's polls are half an hour apart, and five times that would be overdue."""
    accounts = [world.person(f"person{number}.test") for number in range(30)]
    watch.stream(*accounts, watch_requests_per_hour=60, poll_by="round_robin")
    polls = []
    for _ in range(7):
        watch.wait(minutes=40), watch.post(accounts[0])
        watch.round(0, poll_all=False)
        polls.append(len(watch.calls_to("getAuthorFeed")))
    assert sum(polls[-3:]) < 45
    assert query(watch.home, "FROM internal.closed_gaps") == []
