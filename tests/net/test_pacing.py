"""Pacing, rate limits and budgets, as the server sees them."""

from datetime import timedelta
from itertools import pairwise

import pytest

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.version import VERSION
from crowdtrace.net.errors import HostTroubleError
from tests.net.scripted import START, reply
from tests.support import NOON

OK = {"ok": True}


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("retry_after", ["7", "Sun, 01 Mar 2026 12:00:07 GMT"])
def test_retry_after_is_waited_out_and_nothing_is_lost(serve, fetch, status, retry_after):
    server = serve(reply(status, retry_after=retry_after), reply(body=b"1"), reply(body=b"2"))
    assert fetch(f"{server.url}/first", f"{server.url}/second") == [1, 2]
    assert [seen.path for seen in server.seen] == ["/first", "/first", "/second"]
    assert server.times[:2] == [0, 7]


@pytest.mark.parametrize("retry_after", ["", "soon", "nan", "inf", "-5", "0"])
def test_a_429_with_no_usable_delay_still_gets_a_pause(serve, fetch, retry_after):
    server = serve(reply(429, retry_after=retry_after), reply())
    assert fetch(server.url) == [OK]
    assert server.times == [0, 2]


def test_a_pause_binds_the_next_client_too(serve, fetch):
    server = serve(reply(429, retry_after=60), reply())
    with pytest.raises(HostTroubleError):
        fetch(server.url, attempts=1)
    assert fetch(server.url) == [OK]
    assert server.times == [0, 60]


def test_a_host_that_keeps_throttling_stops_the_collecting(serve, fetch):
    server = serve(reply(429, retry_after=7))
    with pytest.raises(HostTroubleError, match="429"):
        fetch(server.url, server.url)
    assert server.times == [0, 7, 14, 21]


@pytest.mark.parametrize(
    "spent",
    [
        reply(429, retry_after=20 * 86400),
        reply(429, ratelimit_remaining=0, ratelimit_reset=int(START) + 20 * 86400),
        reply(200, ratelimit_remaining=0, ratelimit_reset=int(START) + 20 * 86400),
    ],
)
def test_a_spent_monthly_quota_stops_cleanly_and_is_tried_again_the_next_day(serve, fetch, clock, spent):
    server = serve(spent, reply())
    with pytest.raises(StopCollectingError, match="asks for no requests until 2026-03-02 12:00 UTC"):
        fetch(server.url, server.url)
    assert len(server.seen) == 1
    assert clock.now() - START <= 1
    clock.time += 86400
    assert fetch(server.url) == [OK]


@pytest.mark.parametrize(
    "headers",
    [
        {"ratelimit_remaining": 2, "ratelimit_reset": int(START) + 300},
        {"x_ratelimit_remaining": 2, "x_ratelimit_reset": "2026-03-01T12:05:00.000Z"},
        {"x_ratelimit_remaining": "2.0", "x_ratelimit_reset": 300},
    ],
)
def test_the_advertised_quota_is_used_up_and_then_waited_for(serve, fetch, headers):
    server = serve(reply(**headers), reply())
    assert fetch(*[server.url] * 5) == [OK] * 5
    assert [round(at) for at in server.times] == [0, 0, 0, 300, 300]


@pytest.mark.parametrize(("remaining", "reset"), [("many", 300), ("nan", 300), ("inf", 300), (0, "later")])
def test_unreadable_quota_headers_are_ignored(serve, fetch, remaining, reset):
    server = serve(reply(ratelimit_remaining=remaining, ratelimit_reset=reset))
    assert fetch(server.url, server.url) == [OK, OK]
    assert server.times[1] < 1


def test_each_host_has_its_own_pace(serve, fetch):
    one, other = serve(), serve()
    fetch(*[one.url, other.url] * 4, requests_per_second=2)
    assert one.times == other.times
    assert all(0.5 <= later - earlier < 0.55 for earlier, later in pairwise(one.times))


def test_concurrent_requests_share_one_pace(serve, fetch, clock):
    server = serve()
    assert fetch(*[server.url] * 11, at_once=True, requests_per_second=2) == [OK] * 11
    assert 5 <= clock.now() - START < 5.5


def test_a_very_slow_pace_is_not_taken_for_trouble(serve, fetch):
    server = serve()
    assert fetch(server.url, server.url, requests_per_second=1 / 3600) == [OK, OK]
    assert server.times[1] >= 3600


@pytest.mark.parametrize("cap", ["batch_requests", "run_requests", "requests_per_day"])
def test_retries_and_redirects_count_against_the_budget(serve, fetch, ledger, cap):
    server = serve(reply(), reply(503), reply(302, location="/moved"), reply())
    with pytest.raises(StopCollectingError, match="is spent"):
        fetch(*[server.url] * 5, caps={cap: 5})
    assert len(server.seen) == ledger.spent_by_run("run") == 5


def test_concurrent_requests_cannot_pass_the_budget(serve, fetch):
    server = serve()
    results = fetch(*[server.url] * 12, at_once=True, caps={"run_requests": 5})
    assert results.count(OK) == len(server.seen) == 5


def test_a_wait_that_would_pass_the_deadline_is_not_begun(serve, fetch, clock):
    server = serve(reply(429, retry_after=120), reply())
    with pytest.raises(StopCollectingError, match="deadline"):
        fetch(server.url, caps={"deadline": NOON + timedelta(minutes=1)})
    assert len(server.seen) == 1
    assert clock.now() - START <= 1


@pytest.mark.parametrize(("contact", "suffix"), [(None, ""), ("lab@example.org", "; lab@example.org")])
def test_the_user_agent_is_honest(serve, fetch, contact, suffix):
    server = serve()
    fetch(server.url, contact=contact)
    assert server.seen[0].headers["User-Agent"] == f"Crowdtrace/{VERSION} (research crawler{suffix})"
