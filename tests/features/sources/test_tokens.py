"""A token is never shown, and goes to no new server unless someone who may edit its Connection says so."""

import pytest

from crowdtrace.core.home import Home
from tests.features.sources.forms import add_source, open_form, press, problems, submit, values
from tests.platforms.mastodon import TOKEN, running_mastodon
from tests.support import configure
from tests.web.pages import FROM_OUR_PAGES, text

OTHER_TOKEN = "another-simulated-token-0123456789"


@pytest.fixture(scope="module")
def servers():
    with running_mastodon(TOKEN) as own, running_mastodon() as other:
        yield own, other


@pytest.fixture
def own(servers):
    return servers[0]


@pytest.fixture
def other(servers):
    servers[1].calls.clear()
    return servers[1]


def on(server):
    return {"platform": "mastodon", "base_url": server.url, "accounts": server.account().id}


def tokens_seen(client, server, name="news"):
    """After a Test of the source."""
    server.calls.clear()
    client.post("sources/source", params={"name": name}, data={"do": "test"}, headers=FROM_OUR_PAGES)
    return {call.headers.get("Authorization") for call in server.calls} - {None}


@pytest.fixture
def connection(client, airflow, own):
    add_source(client, **on(own), token=f" Bearer {TOKEN} ", requests_per_second="1000").raise_for_status()
    [(connection_id, kept)] = airflow.connections.items()
    assert kept == TOKEN
    return connection_id


def test_a_pasted_token_reaches_its_server_and_no_page_or_file(client, home, own, connection):
    assert tokens_seen(client, own) == {f"Bearer {TOKEN}"}
    page = client.get("sources/source?name=news")
    refusals = [
        submit(client, open_form(client), token=TOKEN, coverage="80"),
        submit(client, open_form(client), token=f"{TOKEN} and more"),
        submit(client, open_form(client), token_connection=TOKEN),
        submit(client, open_form(client), base_url=f"{own.url}?access_token={TOKEN}"),
        submit(client, open_form(client), token=TOKEN, base_url="http://plain.test"),
    ]
    assert [refused.status_code for refused in refusals] == [400] * 5
    assert "Paste the token again" in problems(refusals[0])["token"]
    assert "not sent unencrypted" in problems(refusals[4])["token"]
    shown = [page, press(client, page, "test"), open_form(client), client.get("sources"), *refusals]
    assert [each.url for each in shown if TOKEN in each.text] == []
    assert [
        file for file in home.path.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()
    ] == []


def test_a_changed_server_gets_the_token_only_with_consent_to_that_server(client, other, own, connection):
    asked = submit(client, open_form(client), **on(other))
    assert f"Send the token in {connection} to {other.url}" in text(asked)
    assert "consent" not in values(asked)
    for consent in ("", "yes", f"{connection} {own.url}"):
        assert list(problems(submit(client, asked, consent=consent))) == ["consent"]
    moved_on = submit(client, asked, consent=f"{connection} {other.url}", base_url=f"{other.url}/more")
    assert list(problems(moved_on)) == ["consent"]
    assert tokens_seen(client, other) == set()
    submit(client, asked, consent=f"{connection} {other.url}").raise_for_status()
    assert tokens_seen(client, other) == {f"Bearer {TOKEN}"}


def test_every_other_way_to_a_new_server_asks_too(client, home, airflow, other, own, connection):
    airflow.connections["database"] = OTHER_TOKEN
    forged = open_form(client)
    forged = values(forged)["opened"].replace(own.url, "https://elsewhere.test")
    for page in (
        add_source(client, "new", **on(other), token_connection=connection),
        add_source(client, "new", **on(own), token_connection="database"),
        submit(client, open_form(client), platform="facebook", base_url="", accounts="page"),
        submit(client, open_form(client), **on(other), opened=forged),
    ):
        assert page.status_code in (400, 409)
        assert "consent" in problems(page)
    stream = f"ws://{other.name}/xrpc/com.atproto.sync.subscribeRepos"
    assert "stream_url" in problems(submit(client, open_form(client), stream_url=stream))
    to_bluesky = submit(client, open_form(client), platform="bluesky", accounts="a.test", stream_url=stream)
    assert "Bluesky takes no token" in problems(to_bluesky)["platform"]
    assert (
        "no such Connection"
        in problems(add_source(client, "new", **on(other), token_connection="later"))["token_connection"]
    )
    # Test takes nothing from the request but the source's name.
    press(client, client.get("sources/source?name=news"), "test", **on(other))
    assert (other.calls, [source.name for source in Home(home.path).settings.sources]) == ([], ["news"])


def test_a_removed_source_takes_its_token_along_unless_another_uses_it(
    client, airflow, own, other, connection
):
    add_source(client, "twin", **on(own), token_connection=connection).raise_for_status()
    submit(client, client.get("sources/remove?name=news"), "version")
    assert "consent" in problems(add_source(client, **on(other), token_connection=connection))
    add_source(client, **on(other)).raise_for_status()
    assert tokens_seen(client, other) == set()
    assert airflow.connections == {connection: TOKEN}
    submit(client, client.get("sources/remove?name=twin"), "version")
    assert airflow.connections == {}


def test_a_new_token_never_replaces_one_that_another_source_sends(client, airflow, own, other, connection):
    add_source(client, "twin", **on(own), token_connection=connection)
    submit(client, open_form(client), **on(other), token=OTHER_TOKEN).raise_for_status()
    assert tokens_seen(client, own, "twin") == {f"Bearer {TOKEN}"}
    assert tokens_seen(client, other) == {f"Bearer {OTHER_TOKEN}"}
    submit(client, open_form(client), token=OTHER_TOKEN * 2).raise_for_status()
    assert sorted(airflow.connections.values()) == [TOKEN, OTHER_TOKEN * 2]


def test_a_role_without_connections_can_neither_consent_nor_add_one(
    client, home, airflow, own, other, connection
):
    airflow.may_edit_connections = False
    refused = submit(client, open_form(client), **on(other), consent=f"{connection} {other.url}")
    assert "Only someone whose role" in problems(refused)["token_connection"]
    assert "does not let you" in problems(submit(client, open_form(client), token=OTHER_TOKEN))["token"]
    submit(client, open_form(client), seed="1").raise_for_status()
    source = Home(home.path).source("news")
    assert (source.base_url, source.token_connection, source.seed) == (own.url, connection, 1)


def test_a_token_does_not_follow_a_server_that_someone_changed_meanwhile(client, airflow, own, other):
    airflow.connections["mine"] = TOKEN
    add_source(client, **on(own))
    mine = open_form(client)
    submit(client, open_form(client), **on(other)).raise_for_status()
    assert "changed the server" in problems(submit(client, mine, token=TOKEN))["token"]
    assert "consent" in problems(submit(client, mine, token_connection="mine", consent=f"mine {own.url}"))
    assert tokens_seen(client, other) == set()


def test_a_variable_cannot_be_named_or_taken_to_another_server(client, home, own, other, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    configure(home, sources=[{"name": "written", **on(own), "token_env": "MY_TOKEN"}])
    assert "can no longer be used" in text(add_source(client, **on(other), token_env="MY_TOKEN"))
    home = Home(home.path)
    home.save_source(home.source("written").model_copy(update={"name": "news"}))
    submit(client, open_form(client), seed="1").raise_for_status()
    refused = submit(client, open_form(client), **on(other))
    assert "Untick this" in problems(refused)["token_env"]
    submit(client, refused, token_env="").raise_for_status()
    assert tokens_seen(client, other) == set()


def test_a_pasted_token_goes_when_the_last_source_clears_its_connection(client, airflow, own, connection):
    add_source(client, "twin", **on(own), token_connection=connection).raise_for_status()
    submit(client, open_form(client), token_connection="").raise_for_status()
    submit(client, client.get("sources/edit?name=twin"), requests_per_day="7").raise_for_status()
    assert airflow.connections == {connection: TOKEN}
    submit(client, client.get("sources/edit?name=twin"), token_connection="").raise_for_status()
    assert airflow.connections == {}
