"""Redirects, and the guard against addresses that are not public."""

import pytest

from crowdtrace.net import client
from crowdtrace.net.addresses import is_public
from crowdtrace.net.errors import FetchError
from tests.net.scripted import reply

OK = {"ok": True}


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_within_the_host_is_followed(serve, fetch, status):
    server = serve(reply(status, location="new?page=2"), reply())
    assert fetch(f"{server.url}/api/old?page=1") == [OK]
    assert [seen.path for seen in server.seen] == ["/api/old?page=1", "/api/new?page=2"]


def test_a_redirect_loop_ends(serve, fetch):
    server = serve(reply(302, location="/again"))
    with pytest.raises(FetchError, match="more than 5 redirects"):
        fetch(server.url)
    assert len(server.seen) == 6


@pytest.mark.parametrize("location", ["file:///nothing", "mailto:nobody", "http://[broken", "http://xn--/"])
def test_a_redirect_to_no_web_address_fails_plainly(serve, fetch, location):
    server = serve(reply(302, location=location))
    with pytest.raises(FetchError, match="address"):
        fetch(server.url)
    assert len(server.seen) == 1


@pytest.mark.parametrize("url", ["", "no scheme", "http://[broken", "http://xn--/", "http://127.0.0.1:99999"])
def test_an_invalid_learned_address_costs_nothing(fetch, ledger, url):
    with pytest.raises(FetchError, match="address"):
        fetch(url, untrusted=True, allow_private_addresses=True)
    assert ledger.spent_by_run("run") == 0


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"])
def test_a_learned_private_address_gets_no_request(serve, fetch, ledger, name):
    server = serve()
    with pytest.raises(FetchError, match="private address; set allow_private_addresses"):
        fetch(f"http://{name}:{server.server_port}", untrusted=True)
    assert server.seen == []
    assert ledger.spent_by_run("run") == 0


def test_a_redirect_to_another_private_host_needs_the_setting(serve, fetch):
    inner = serve()
    outer = serve(reply(302, location=inner.url))
    with pytest.raises(FetchError, match="private address"):
        fetch(outer.url)
    assert inner.seen == []
    assert fetch(outer.url, allow_private_addresses=True) == [OK]


def test_the_address_that_was_checked_is_the_one_connected_to(serve, fetch, monkeypatch):
    async def approve(host):
        return "127.0.0.1"

    monkeypatch.setattr(client, "public_address", approve)
    server = serve()
    host = f"pds.invalid:{server.server_port}"
    assert fetch(f"http://{host}", untrusted=True) == [OK]
    assert server.seen[0].headers["Host"] == host


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.2", "169.254.1.1", "172.16.0.1", "192.168.1.1"),
        *("198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
        *("::", "::1", "fc00::1", "fe80::1", "fe80::1%eth0", "fec0::1", "ff02::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::"),
    ],
)
def test_these_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "64:ff9b::8.8.8.8"])
def test_these_addresses_are_public(address):
    assert is_public(address)
