"""Mastodon accounts whose name has another domain than their server. All hosts are stand-ins on loopback."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.mastodon import servers
from crowdtrace.platforms.mastodon.connector import Mastodon
from tests.features.deletions.watching import Watching
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.platforms.contract import LONG_AGO
from tests.platforms.mastodon import TOKEN, running_mastodon
from tests.platforms.reader import reader_of
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import crawl, harvest
from tests.support import configure, query
from tests.web.pages import rows


@pytest.fixture
def stage(monkeypatch):
    monkeypatch.setattr(servers, "SCHEME", "http")
    with running_mastodon(TOKEN) as stage:
        yield stage


@pytest.fixture
def site(stage):
    """A web site that has WebFinger, by `answer`, and no API."""

    def serve(handler):
        url = urlsplit(handler.path)
        status, body = 404, b"<html>Not found</html>"
        if url.path == "/.well-known/webfinger":
            status, body = site.answer(dict(parse_qsl(url.query))["resource"])
        reply(status, body if isinstance(body, bytes) else json.dumps(body).encode())(handler)

    with ScriptedServer(FakeClock(), [serve]) as site:
        site.name, site.answer = urlsplit(site.url).netloc, stage.webfinger
        stage.domain = site.name
        yield site


def follow(home, *accounts, private=True, **more):
    source = {"name": "news", "platform": "mastodon", "accounts": accounts, "requests_per_second": 5000}
    configure(home, sources=[{**source, **more}], allow_private_addresses=private)


def column(home, sql):
    return [row[0] for row in query(home, sql)]


def fingered(*hosts):
    return sum("webfinger" in seen.path for calls in hosts for seen in calls)


def test_one_person_has_one_id_by_either_name(home, stage, site, sandbox, client):
    ana, bo = stage.account(), stage.account()
    kept, lost = (stage.post(ana, at=LONG_AGO) for _ in "12")
    stage.like(bo, kept)
    stage.people[bo.id].moved_to = "bo@elsewhere.example"
    follow(home, f"@person0@{site.name}", f"{stage.url}/@person0", bo.id, watch=True)
    assert "1 account has moved" in crawl(home)
    ids = [f"person{n}@{site.name}" for n in (0, 1)]
    assert column(home, "SELECT account_id FROM accounts ORDER BY 1") == ids
    assert query(home, "SELECT account_id, user_id FROM likes") == [tuple(ids)]
    assert query(home, "SELECT account_id, moved_to FROM moved_accounts") == [
        (ids[1], "bo@elsewhere.example")
    ]
    assert [row[2:4] for row in rows(client.get(""), "problems")] == [
        ["Moved", "It has moved to bo@elsewhere.example."]
    ]

    asked, watch = fingered(site.seen, stage.calls), Watching(home, sandbox)
    stage.people[bo.id].moved_to = None
    harvest(home)
    watch.round()
    stage.delete(lost)
    watch.round(), watch.round()
    assert list(watch.deletions()) == [lost.replace(stage.name, site.name)]
    assert (fingered(site.seen, stage.calls), query(home, "FROM moved_accounts")) == (asked, [])


@pytest.mark.parametrize("stored_as", ["host", "domain"])
def test_a_stored_account_keeps_its_id_and_a_token_stays_at_its_server(
    home, stage, site, monkeypatch, stored_as
):
    ana, bo = stage.account(), stage.account()
    stage.like(bo, stage.post(ana, at=LONG_AGO))
    name = stage.name if stored_as == "host" else site.name
    # As on a real server, its domain names its own accounts too.
    stage.people[f"person0@{site.name}"] = stage.people[ana.id]
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    follow(home, f"person0@{name}", base_url=stage.url, token_env=TOKEN_VARIABLE)
    crawl(home)
    assert (site.seen, fingered(stage.calls)) == ([], 0)
    tables = ("SELECT account_id FROM accounts", "SELECT post_id FROM posts", "SELECT user_id FROM likes")
    before = [column(home, sql) for sql in tables]
    assert before[0] == [f"person0@{name}"]

    follow(home, f"person0@{site.name}", f"{stage.url}/@person0", name="renamed")
    harvest(home)
    assert [column(home, sql) for sql in tables] == before
    assert column(home, "SELECT DISTINCT state FROM source_accounts") == ["ok"]
    assert not any("Authorization" in seen.headers for seen in site.seen)


def test_a_private_host_that_webfinger_names_is_not_asked(home, stage, site):
    stage.account()
    follow(home, f"person0@{site.name}", private=False)
    with pytest.raises(CrowdtraceError, match="is a private address"):
        harvest(home)
    assert stage.calls == []


def test_only_a_domain_and_a_server_that_agree_give_an_id(home, stage, site, monkeypatch):
    monkeypatch.setattr("crowdtrace.net.addresses.is_public", lambda address: address == "127.0.0.1")
    ana = stage.account()

    def id_of(account):
        with reader_of(Mastodon, "", home) as read:
            return read.profile(account).account_id

    # The server claims a domain that knows nothing of it.
    site.answer = lambda _: (404, b"")
    assert id_of(ana.id) == ana.id
    # It may only be down.
    site.answer = lambda _: (503, b"")
    with pytest.raises(FetchError, match="HTTP 503"):
        id_of(ana.id)
    # Someone's own domain is an alias, whatever it calls them.
    stage.domain = None
    site.answer = lambda _: (200, {**stage.webfinger(ana.id)[1], "subject": f"acct:me@{site.name}"})
    assert id_of(f"me@{site.name}") == ana.id
    stage.tamper = lambda path: (200, b"<html>") if "webfinger" in path else None
    assert id_of(ana.id) == ana.id
    with pytest.raises(FetchError, match="which does not know it"):
        id_of(f"me@{site.name}")
