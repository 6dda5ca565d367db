"""Adding, changing, pausing and removing sources, on the pages' own server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.home import Home
from crowdtrace.core.settings import Source
from crowdtrace.core.time import to_instant
from crowdtrace.features.posts import HarvestOptions
from crowdtrace.features.posts.pages.selection import Selection
from crowdtrace.features.posts.stages import HARVEST
from crowdtrace.features.sources.editing import merged_lines
from crowdtrace.features.sources.inputs import for_model
from crowdtrace.features.sources.source_form import FIELDS, INPUTS
from crowdtrace.maintenance.erase_preview import out_of_reach
from crowdtrace.platforms.accounts import named_by
from crowdtrace.store.erasure_register import Person
from crowdtrace.web.app import create_app
from tests.features.sources.forms import add_source, open_form, press, problems, submit, values
from tests.support import configure, planned
from tests.web.pages import FROM_OUR_PAGES, text

TABLE = "handle,party\nana.test,Green\nbo.test,Red\n"


def saved(home, name="news"):
    return Home(home.path).source(name)


def files_of(home):
    kept = [home.settings_file, *home.path.glob("sources/**/*"), *home.path.glob("uploads/**/*")]
    return {file: file.read_bytes() for file in kept if file.is_file()}


def test_an_empty_home_opens_on_the_first_step(client):
    assert "First, name a source" in text(client.get(""))
    add_source(client)
    assert client.get("").url.path.endswith("/overview")


def test_a_source_of_the_form_equals_the_same_source_in_the_settings(client, home, tmp_path):
    home.settings_file.write_text("# Mine.\nsources:\n  - {name: written, accounts: [a.test]}\n")
    written = home.settings_file.read_bytes()
    page = add_source(
        client,
        "Zürich 2",
        accounts=" @Ana.test \r\n\r\nhttps://bsky.app/profile/bo.test\r\n",
        topics="#ferry\r\nharbour bridge",
        languages="de, EN",
        since="2026-01-01",
        until="2026-01-01",
        requests_per_day="2,000",
        coverage="80%",
        crawl="",
    )
    expected = Source(
        name="Zürich 2",
        accounts=["@Ana.test", "https://bsky.app/profile/bo.test"],
        topics=["#ferry", "harbour bridge"],
        languages=["de", "en"],
        since="2026-01-01",
        until="2026-01-02",
        requests_per_day=2000,
        coverage=0.8,
        crawl=False,
    )
    assert saved(home, "zürich 2").model_dump() == expected.model_dump()
    assert "2 accounts, 2 topics on Bluesky" in text(page)
    before = files_of(home)
    submit(client, open_form(client, "Zürich 2")).raise_for_status()
    assert files_of(home) == before
    assert home.settings_file.read_bytes() == written
    assert "Look in" in next(out_of_reach(Home(home.path), Person("bluesky", frozenset({"bo.test"}))))


def test_the_form_has_every_setting():
    assert {*FIELDS, "paused"} == set(Source.model_fields)


def test_a_source_of_the_settings_is_shown_and_cannot_be_changed(client, home):
    configure(home, sources=[{"name": "written", "accounts": ["a.test"], "requests_per_day": 70}])
    before = files_of(home)
    assert "written Bluesky 1 account 70 Never crowdtrace.yaml" in text(client.get("sources"))
    assert "which these pages never change" in text(client.get("sources/source?name=written"))
    for path, form in (("source", {"do": "pause"}), ("remove", {})):
        refused = client.post(f"sources/{path}?name=written", data=form, headers=FROM_OUR_PAGES)
        assert (refused.status_code, "never change" in refused.text) == (400, True)
    assert client.get("sources/edit?name=written").status_code == 400
    assert problems(add_source(client, "WRITTEN")) == {"name": "Another source has this name."}
    assert files_of(home) == before


@pytest.mark.parametrize(
    ("typed", "field", "message"),
    [
        ({"name": ""}, "name", "Fill this in"),
        ({"name": "../up"}, "name", "up to 64 letters"),
        ({"name": "𠀀" * 64}, "name", "shorter"),
        ({"accounts": ""}, "accounts", "at least one"),
        ({"accounts": "a.test\n<b>no handle"}, "accounts", "'<b>no handle' is not a handle"),
        ({"accounts": "\n".join(f"a{n}.test" for n in range(2001))}, "accounts", "takes 2,000 lines"),
        ({"platform": "myspace"}, "platform", "should be 'bluesky'"),
        ({"requests_per_day": "2.000"}, "requests_per_day", "could mean 2000 or 2"),
        ({"requests_per_day": "many"}, "requests_per_day", "whole number"),
        ({"coverage": "80"}, "coverage", "from 0 to 1"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "until", "last day is before the first"),
        ({"base_url": "example.org"}, "base_url", "not an address"),
        ({"languages": "de"}, "languages", "posts of “Topics”"),
        ({"topics": "ok\n#a #b"}, "topics", "Entry 2: '#a #b' is not one hashtag"),
        ({"budget_of": "nobody"}, "budget_of", "no source named"),
        ({"accounts_file": "secret.key"}, "accounts_upload", "can no longer be used"),
        ({"accounts_file": "sources/lists/0123456789abcdef-\0"}, "accounts_upload", "can no longer be used"),
    ],
)
def test_a_bad_value_is_refused_beside_its_field_and_the_rest_stays_typed(
    client, home, typed, field, message
):
    page = add_source(client, **{"seed": "77", **typed})
    assert page.status_code == 400
    assert message in problems(page)[field]
    assert values(page)["seed"] == "77"
    assert files_of(home) == {}


def test_a_circle_of_budgets_is_refused_and_a_lender_stays(client, home):
    add_source(client, "c")
    add_source(client, "b", budget_of="c")
    add_source(client, "a", budget_of="b")
    assert "circle" in problems(submit(client, open_form(client, "b"), budget_of="a"))["budget_of"]
    refused = submit(client, client.get("sources/remove?name=b"), "version")
    assert "also caps a" in text(refused)
    assert len(Home(home.path).settings.sources) == 3


def test_a_table_of_accounts_outlives_a_refusal_and_goes_with_its_source(client, home):
    form, table = client.get("sources/edit"), {"accounts_upload": ("C:\\MPs.yaml", TABLE.encode("utf-16"))}
    refused = submit(client, form, files=table, name="news", coverage="80")
    assert "Keep the accounts in MPs.yaml" in text(refused)
    assert files_of(home) == {}
    submit(client, refused, coverage="").raise_for_status()
    assert named_by(saved(home), home).attributes == {
        "ana.test": {"party": "Green"},
        "bo.test": {"party": "Red"},
    }
    many = "\n".join(f"a{number}.test" for number in range(2001))
    asked = submit(client, open_form(client), files={"accounts_upload": ("new.csv", many)})
    assert "takes the place of MPs.yaml" in problems(asked)["accounts_upload"]
    assert [file.name[17:] for file in home.path.glob("sources/lists/*")] == ["MPs.yaml"]
    submit(client, asked).raise_for_status()
    assert [file.name[17:] for file in home.path.glob("sources/lists/*")] == ["new.csv"]
    submit(client, client.get("sources/remove?name=news"), "version").raise_for_status()
    assert files_of(home) == {}


@pytest.mark.parametrize(
    ("field", "content", "expected"),
    [
        ("accounts", "\ufeffhandle\r\nana.test\r\npaper.test\r\n", ["paper.test", "ana.test"]),
        ("topics", "# mine\n#ferry\nharbour bridge\n#topics\n", ["#ferry", "harbour bridge", "#topics"]),
        ("topics", "Hashtags;note\n#ferry;boats\n#北京;\n", ["#ferry", "#北京"]),
        ("topics", "#ferry, #bridge", ["#ferry", "#bridge"]),
    ],
)
def test_a_plain_list_joins_what_is_pasted(client, home, field, content, expected):
    add_source(client, files={f"{field}_upload": ("list.csv", content)}).raise_for_status()
    assert (getattr(saved(home), field), saved(home).accounts_file) == (expected, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\3\4\0\0", "list.csv is not text"),
        (b"no handles here", "list.csv holds nothing that is a handle"),
        (b"My list\nana.test\nbo.test", "list.csv, line 1: 'My list' is taken for a heading"),
    ],
)
def test_a_doubtful_list_stops_the_save(client, home, content, message):
    page = add_source(client, files={"accounts_upload": ("list.csv", content)})
    assert message in problems(page)["accounts_upload"]
    assert files_of(home) == {}


def test_a_change_keeps_the_comments_and_the_exact_times_of_a_file(client, home):
    file = home.folder("sources") / "other-name.yaml"
    file.write_text("name: news\naccounts: [a.test, oops]  # ask Bo\nuntil: 2026-03-01T14:00+02:00\n")
    submit(client, open_form(client), seed="3").raise_for_status()
    assert file.read_text().endswith("# ask Bo\nuntil: 2026-03-01T14:00+02:00\nseed: 3\n")


def test_a_pause_takes_a_source_out_of_scheduled_runs_and_a_watch_starts_by_itself(client, home, airflow):
    airflow.paused = {"deletion_watch", "ranked_crawl"}
    page = add_source(client, watch="yes", crawl="")
    assert (airflow.asked, airflow.paused) == ([("deletion_watch", {"source": "news"})], {"ranked_crawl"})
    page = press(client, page, "pause")
    assert (saved(home).watch, planned(home, HARVEST, HarvestOptions())) == (False, [])
    submit(client, open_form(client), seed="1")
    assert (saved(home).paused, len(airflow.asked)) == (True, 1)
    press(client, page, "resume")
    source = saved(home)
    assert (source.harvest, source.crawl, source.watch, len(airflow.asked)) == (True, False, True, 2)
    airflow.paused.add("metadata_harvest")
    page = client.get("sources/source?name=news")
    assert "Paused in Airflow: the daily harvest." in text(page)
    press(client, page, "unpause")
    assert airflow.paused == {"ranked_crawl"}


def test_topics_can_do_without_the_watch(client, home):
    add_source(client, topics="#ferry")
    assert saved(home).watch
    submit(client, open_form(client), watch="")
    assert not saved(home).watch


def test_two_people_who_change_different_things_both_keep_theirs(client, home):
    add_source(client, accounts="a.test\nb.test\nc.test")
    mine, theirs = open_form(client), open_form(client)
    submit(client, theirs, accounts="b.test\nc.test\nd.test", requests_per_day="100", crawl="")
    press(client, client.get("sources/source?name=news"), "pause")
    submit(client, mine, accounts="a.test\nb.test\ne.test", seed="5").raise_for_status()
    [source] = Home(home.path).saved_sources().values()
    assert source.accounts == ["b.test", "e.test", "d.test"]
    assert (source.requests_per_day, source.crawl, source.seed, source.paused) == (100, False, 5, True)


def test_two_people_who_change_one_value_are_told_and_lose_nothing(client, home):
    add_source(client)
    mine, removal = open_form(client), client.get("sources/remove?name=news")
    submit(client, open_form(client), requests_per_day="100", seed="9")
    told = submit(client, mine, requests_per_day="200", coverage="50%")
    assert (told.status_code, saved(home).requests_per_day, saved(home).coverage) == (409, 100, None)
    assert "changed this to “100”" in problems(told)["requests_per_day"]
    submit(client, told).raise_for_status()
    assert (saved(home).requests_per_day, saved(home).coverage, saved(home).seed) == (200, 0.5, 9)
    assert "Someone has changed news" in text(submit(client, removal, "version"))

    mine = open_form(client)
    submit(client, client.get("sources/remove?name=news"), "version")
    told = submit(client, mine, seed="10")
    assert (told.status_code, files_of(home)) == (409, {})
    submit(client, told).raise_for_status()
    assert (saved(home).seed, saved(home).requests_per_day) == (10, 200)


def test_saves_at_the_same_moment_lose_no_account(client, home):
    add_source(client)
    form, added = open_form(client), [f"a{number}.test" for number in range(12)]

    def add(account):
        if account in added[:3]:
            return Home(home.path).save_source(Source(name="news", accounts=[account]))
        return submit(client, form, accounts=f"paper.test\n{account}").raise_for_status()

    with ThreadPoolExecutor(6) as people:
        list(people.map(add, added))
    assert sorted(saved(home).accounts) == sorted([*added, "paper.test"])


@given(*[st.lists(st.sampled_from("abcdefg"), unique=True)] * 3)
def test_merged_lists_have_every_addition_and_no_removal(opened, mine, theirs):
    merged = merged_lines(*map("\n".join, (opened, mine, theirs))).splitlines()
    kept = {*opened} & {*mine} & {*theirs}
    assert sorted(merged) == sorted(kept | ({*mine, *theirs} - {*opened}))


def test_a_viewer_and_another_site_can_change_nothing(client, home, airflow):
    add_source(client)
    file = {"files": ("posts.csv", "id,created_at\n1,2026-01-01\n")}
    upload = client.post("sources/uploads", data={"kind": "posts"}, files=file, headers=FROM_OUR_PAGES).url
    before, form = files_of(home), {**values(open_form(client)), "seed": "1", "kind": "posts", "of": "likes"}
    routes = [r for r in create_app(lambda: None, "").routes if r.path.startswith("/sources")]
    posts = [route.path[1:] for route in routes if "POST" in route.methods]
    assert len(posts) == 6
    query = {"name": "news", "id": upload.params["id"]}
    for headers, why in (
        ({**FROM_OUR_PAGES, "user": "vi"}, "vi may read these pages"),
        ({"Sec-Fetch-Site": "cross-site"}, "did not come from"),
        ({"Sec-Fetch-Site": "same-site"}, "did not come from"),
        ({"Origin": "http://127.0.0.1:1"}, "did not come from"),
        ({}, "did not come from"),
    ):
        for path in posts:
            for action in ("test", "pause", "crawl", "delete"):
                refused = client.post(path, params=query, data={**form, "do": action}, headers=headers)
                assert (refused.status_code, why in refused.text) == (403, True), path
    for route in (route for route in routes if "GET" in route.methods):
        page = client.get(route.path[1:], params={**query, "of": "source news"}, headers={"user": "vi"})
        assert page.status_code == (403 if route.path.endswith(("edit", "remove")) else 200)
        assert 'method="post"' not in page.text
    assert (files_of(home), airflow.asked) == (before, [])


def test_an_oversized_or_broken_form_is_refused(client, home):
    large = add_source(client, files={"accounts_upload": ("large.csv", b"a" * (20 * 2**20 + 1))})
    assert (large.status_code, "more than the 20 MB" in large.text) == (413, True)
    headers = {**FROM_OUR_PAGES, "Content-Type": "application/x-www-form-urlencoded"}
    # Without a stated length, it is counted as it comes.
    endless = client.post(
        "sources/network", content=(b"a=" + b"b" * 2**19 + b"&" for _ in range(5)), headers=headers
    )
    assert (endless.status_code, "more than the 2 MB" in endless.text) == (413, True)
    for opened in ("", "[1]", json.dumps({"name": 1})):
        assert "This form is incomplete" in text(add_source(client, opened=opened))
    headers["Content-Type"] = "multipart/form-data; boundary=b"
    assert client.post("sources/edit", content=b"--x\r\nnonsense", headers=headers).status_code == 400
    assert files_of(home) == {}


def test_the_notes_beside_topics_do_not_become_topics(client, home):
    page = add_source(client, files={"topics_upload": ("list.csv", "#ferry;boats\n#bridge;cars\n")})
    assert "list.csv has several columns" in problems(page)["topics_upload"]
    assert files_of(home) == {}


@pytest.mark.parametrize(("typed", "until"), [("2024-02-29", "2024-03-01"), ("9999-12-31", None)])
def test_a_last_day_means_the_same_in_a_source_and_in_a_filter(typed, until):
    saved = Source.model_validate(for_model(INPUTS.values(), {"name": "news", "until": typed}))
    assert saved.until == Selection(last_day=typed).until == (until and to_instant(until))
