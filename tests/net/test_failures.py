"""Replies that stall, break off, make no sense or are too large."""

import gzip
import tracemalloc

import pytest

from crowdtrace.net.errors import FetchError, HostTroubleError
from tests.net.scripted import cut_short, drip, endless, hang_up, not_http, reply, stall

OK = {"ok": True}


def gzipped(body):
    return reply(body=body, content_encoding="gzip")


PASSING = {
    "500": reply(500),
    "408": reply(408),
    "hang up": hang_up,
    "cut short": cut_short,
    "not HTTP": not_http,
    "broken JSON": reply(body=b'{"feed": ['),
    "empty": reply(body=b""),
    "HTML": reply(body=b"<html>Log in to the network</html>"),
    "not UTF-8": reply(body=b'"\xff"'),
    "nested too deep": reply(body=b"[" * 100_000),
    "damaged gzip": gzipped(b"not gzip"),
    "gzip cut short": gzipped(gzip.compress(b"[1]")[:-6]),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_tried_again_and_paid_for(serve, fetch, ledger, fault):
    server = serve(PASSING[fault], reply())
    assert fetch(server.url) == [OK]
    assert len(server.seen) == ledger.spent_by_run("run") == 2


def test_a_lasting_fault_is_given_up_after_growing_waits(serve, fetch):
    server = serve(reply(502))
    with pytest.raises(FetchError, match="failed 4 times: HTTP 502") as raised:
        fetch(f"{server.url}/?token=secret")
    assert "secret" not in str(raised.value)
    first, second, third, fourth = server.times
    assert 0.5 <= second - first <= third - second <= fourth - third <= 4


@pytest.mark.parametrize("step", [stall, drip])
def test_the_timeout_covers_the_whole_reply(serve, fetch, ledger, step):
    with pytest.raises(FetchError, match=r"no whole reply in 0\.1 seconds"):
        fetch(serve(step).url, timeout_seconds=0.1, attempts=2)
    assert ledger.spent_by_run("run") == 2


def test_a_refusal_is_not_tried_again(serve, fetch):
    server = serve(reply(403, body=b"Forbidden"))
    with pytest.raises(FetchError, match="HTTP 403"):
        fetch(server.url)
    assert len(server.seen) == 1


def test_a_host_that_fails_every_request_stops_the_collecting(serve, fetch):
    results = fetch(*[serve(hang_up).url] * 3, at_once=True, attempts=1, failures_before_giving_up=3)
    assert sorted(type(result).__name__ for result in results) == [
        *[FetchError.__name__] * 2,
        HostTroubleError.__name__,
    ]


@pytest.mark.parametrize("pack", [lambda body: reply(body=body), lambda body: gzipped(gzip.compress(body))])
def test_the_size_limit_is_exact(serve, fetch, pack):
    server = serve(pack(b"1".ljust(1000)), pack(b"1".ljust(1001)))
    assert fetch(server.url, max_bytes=1000) == [1]
    with pytest.raises(FetchError, match="larger than 1,000 bytes"):
        fetch(server.url, max_bytes=1000)
    assert len(server.seen) == 2


def test_an_endless_reply_is_cut_off(serve, fetch):
    with pytest.raises(FetchError, match="larger than"):
        fetch(serve(endless).url, max_bytes=100_000)


@pytest.mark.parametrize(("members", "size"), [(1, 50_000_000), (100, 500_000)])
def test_a_gzip_bomb_is_never_inflated(serve, fetch, members, size):
    server = serve(reply(), gzipped(gzip.compress(b" " * size, 1) * members))
    # The first request imports modules, which would be measured too.
    fetch(server.url)
    tracemalloc.start()
    try:
        with pytest.raises(FetchError, match="larger than"):
            fetch(server.url, max_bytes=1_000_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000


def test_every_member_of_a_gzip_reply_is_read(serve, fetch):
    assert fetch(serve(gzipped(gzip.compress(b"12") + gzip.compress(b"34"))).url) == [1234]


@pytest.mark.parametrize("encoding", ["identity", "none", "UTF-8"])
def test_an_encoding_that_is_none_is_passed_over(serve, fetch, encoding):
    assert fetch(serve(reply(content_encoding=encoding)).url) == [{"ok": True}]


def test_an_unknown_compression_is_not_taken_for_content(serve, fetch):
    with pytest.raises(FetchError, match="damaged or unknown"):
        fetch(serve(reply(body=b"\x1f\x9d\x90\x01", content_encoding="compress")).url)
