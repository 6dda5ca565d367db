"""The readers of the firehose against a scripted server, and the frames that Bluesky's own PDS sent."""

import asyncio
import json
import random
from base64 import b64decode
from contextlib import suppress
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import libipld
import pytest

from crowdtrace.core.setting_types import FIREHOSE
from crowdtrace.core.time import Clock, utc_now
from crowdtrace.net.client import ClientConfig
from crowdtrace.net.websocket import MOST_FRAME_BYTES, StreamClient
from crowdtrace.platforms.bluesky import posts
from crowdtrace.platforms.bluesky.frames import Notice, from_firehose
from crowdtrace.platforms.bluesky.streams import TOO_OLD, Firehose
from crowdtrace.platforms.json_api import MALFORMED
from crowdtrace.sandbox.clock import FastClock
from crowdtrace.sandbox.server import Answer, LoopbackServer
from crowdtrace.store.ledger import Allowance, Ledger

EARLIER = utc_now() - timedelta(hours=1)


def framed(header, body):
    return libipld.encode_dag_cbor(header) + libipld.encode_dag_cbor(body)


def event(seq, at=EARLIER + timedelta(minutes=1), **more):
    return framed(
        {"op": 1, "t": "#identity"}, {"seq": seq, "did": "did:plc:a", "time": at.isoformat(), **more}
    )


class Host(LoopbackServer):
    def __init__(self, events, is_inclusive=False, first=()):
        super().__init__()
        self.events, self.is_inclusive, self.first, self.agents = events, is_inclusive, list(first), []
        self.instead = None

    def answer(self, target):
        self.agents.append(self.request.headers["User-Agent"])
        newest = max(self.events, default=0)
        cursor = int(parse_qs(urlsplit(target).query).get("cursor", [newest + self.is_inclusive])[0])
        if self.instead:
            return self.instead
        if cursor > newest and "cursor" in target:
            return Answer(101, [framed({"op": -1}, {"error": "FutureCursor"})])
        return Answer(
            101, [*self.first, *(e for seq, e in self.events.items() if seq + self.is_inclusive > cursor)]
        )


def catch_up(home, host, seq, clock=None):
    """The reading, and the numbers that it was given."""
    seen = []

    async def read():
        with Ledger(home) as ledger:
            config = ClientConfig(5000, contact="ada@example.org")
            async with StreamClient(Allowance(ledger, "b", "s", "r"), config, clock) as client:
                url = host.url.replace("http", "ws") + FIREHOSE
                reader = Firehose(
                    client, url, EARLIER, seq, lambda frame: bool(seen.append(frame.seq)), clock or Clock()
                )
                return await reader.catch_up(asyncio.get_running_loop().time() + 30)

    with host:
        return asyncio.run(read()), seen


@pytest.mark.parametrize("is_inclusive", [False, True])
def test_a_quiet_host_is_proved_by_its_answer_and_a_large_frame_costs_only_itself(home, is_inclusive):
    events = {seq: event(seq, padding="x" * MOST_FRAME_BYTES * (seq == 3)) for seq in range(1, 6)}
    began_at = utc_now()
    reading, seen = catch_up(home, host := Host(events, is_inclusive), 1)
    assert (set(seen) - {1}, reading.seq, reading.problem) == ({2, 4, 5}, 5, None)
    assert reading.reached >= began_at
    assert (reading.dropped, "over 6 MB" in reading.hole.reason) == ({"a frame of over 6 MB": 1}, True)
    assert {agent.partition(" ")[2] for agent in host.agents} == {"(research crawler; ada@example.org)"}


def test_one_host_with_a_fast_clock_proves_nothing_and_silence_neither(home):
    events = {
        seq: event(seq, utc_now() + timedelta(minutes=5)) if seq == 30 else event(seq) for seq in range(1, 40)
    }
    host = Host(events)
    host.instead = Answer(101, list(events.values()))
    reading, _ = catch_up(home, host, 0)
    assert (reading.seq, reading.reached) == (39, EARLIER + timedelta(minutes=1))
    assert "has more events" in reading.problem


def test_a_cursor_that_is_too_old_or_unknown_leaves_a_hole(home):
    info = framed({"op": 1, "t": "#info"}, {"name": "OutdatedCursor"})
    reading, _ = catch_up(home, Host({9: event(9)}, first=[info]), 2)
    assert (reading.hole.since, reading.hole.until, reading.hole.reason) == (
        EARLIER,
        EARLIER + timedelta(minutes=1),
        TOO_OLD,
    )
    began_at = utc_now()
    reading, seen = catch_up(home, Host({1: event(1)}), 500)
    assert (seen, reading.seq, reading.hole.until >= began_at) == ([1], 1, True)


def test_a_long_history_is_not_read_to_find_its_end(home):
    began_at = utc_now()
    reading, seen = catch_up(home, Host({seq: event(seq) for seq in (1, 5000, 20_000)}), None)
    assert (seen, reading.began_at >= began_at, reading.problem) == ([20_000], True, None)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (Answer(302, {}, {"Location": "/elsewhere"}), "refused the connection with HTTP 302"),
        (Answer(200, {}), "refused the connection with HTTP 200"),
        (Answer(429, {}, {"Retry-After": "80000"}), "asks for no requests until"),
        (Answer(101, [], hangs_up=True), "the connection was lost"),
        (Answer(101, [framed({"op": -1}, {"error": "ConsumerTooSlow"})]), "ConsumerTooSlow"),
    ],
)
def test_a_server_that_fails_covers_nothing(home, answer, problem):
    host = Host({})
    host.instead = answer
    reading, _ = catch_up(home, host, 1, FastClock(utc_now()))
    assert (problem in reading.problem, reading.reached, len(host.agents) <= 3) == (True, EARLIER, True)


def recorded(real_data, name):
    def unpacked(value):
        if "$bytes" in value:
            return b64decode(value["$bytes"] + "==")
        return libipld.decode_multibase(value["$link"])[1] if "$link" in value else value

    found = json.loads((real_data / "responses/bluesky-streams" / name).read_text(), object_hook=unpacked)
    return [framed(frame["header"], frame["body"]) for frames in found.values() for frame in frames]


def test_recorded_frames(real_data):
    def changes(name):
        return [
            (frame, change)
            for frame in map(from_firehose, recorded(real_data, name))
            for change in frame.changes
        ]

    [(frame, change)] = changes("03-post-facets.json")
    post, _ = posts.from_record("at://a/b/c", frame.did, change.cid, change.record, frame.time)
    assert post.cid.startswith("bafyrei")
    assert all((post.parts.links, post.parts.tags, post.parts.mentions))
    assert [change.operation for _, change in changes("09-post-deleted-after-1s.json")] == [
        "create",
        "delete",
    ]
    [(_, change)] = changes("12-rewrite-delete-and-create.json")
    assert (change.operation, posts.words_of(change.record)) == ("update", "Third wording")
    assert changes("06-like.json") == changes("08-repost.json") == []
    account, labels = map(from_firehose, recorded(real_data, "23-account-suspended.json"))
    assert (account.status, labels.labels[0]["val"]) == ("takendown", "!suspend")


def test_a_damaged_frame_is_only_malformed(real_data):
    [whole], rng = recorded(real_data, "03-post-facets.json"), random.Random(0)
    for _ in range(3000):
        damaged = bytearray(whole[: rng.choice((None, rng.randrange(len(whole))))])
        for _ in range(rng.randrange(4) if damaged else 0):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        with suppress(*MALFORMED):
            frame = from_firehose(bytes(damaged))
            assert frame is None or isinstance(frame, Notice) or frame.seq >= 0
    with pytest.raises(MALFORMED):
        from_firehose(libipld.encode_dag_cbor({"op": 1, "t": "#commit"}) + b"\x81" * 100_000 + b"\0")
