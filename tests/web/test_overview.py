from datetime import timedelta

import pytest

from crowdtrace.core.time import utc_now
from crowdtrace.features.posts.pages.overview_charts import SourceStatus, source_charts
from crowdtrace.store.ledger import Ledger
from tests.support import NOON, configure, post_row
from tests.web.pages import charts, follow, hold, publish, rows, text, through_gate


def named(source, given_as, state="ok"):
    account = {"platform": "test", "account_id": "a", "observed_at": NOON}
    return {**account, "source": source, "given_as": given_as, "state": state}


def test_totals_are_exact_and_labelled_as_simulated(filled):
    shown = text(filled.get("overview"))
    assert "Posts 34 from 2 accounts" in shown
    assert "83 80 likes, 3 comments" in shown
    assert "Interactions covered 80% by crawling 25% of the posts" in shown
    assert "include simulated data, from News." in shown


def test_an_import_is_not_crawlable_and_does_not_dilute_coverage(filled):
    page = filled.get("overview")
    assert [(row[0], row[2], row[-1]) for row in rows(page, "sources")] == [
        ("News Simulated", "4", "80%"),
        ("test Imported", "30", "Not crawlable"),
    ]
    assert [row[2:] for row in rows(page, "accounts")] == [
        ["4", "100", "1", "80%"],
        ["30", "435", "–", "Imported, so not crawlable"],
    ]


def test_charts_hold_the_known_figures(filled, known):
    coverage, concentration, requests = charts(filled.get("overview"))
    assert coverage == {"Interactions covered": [(0.8, 0)], "Posts crawled": [(0.25, 0)]}
    assert concentration["News (simulated)"] == [(0, 0), (0.25, 0.8), (0.5, 0.95), (0.75, 1), (1, 1)]
    assert sum(count for _, count in requests["News (simulated)"]) == len(known[1].calls)


def test_the_budget_counts_only_today_whatever_the_case_of_the_name(client, home):
    configure(home, sources=[{"name": "Straße", "requests_per_day": 10}])
    today = utc_now().date()
    with Ledger(home) as ledger:
        for day in (today, today, today, today - timedelta(days=1)):
            ledger.charge("batch", day, "STRASSE", "run")
        ledger.charge("other", today, "unnamed", "run")
    page = client.get("overview")
    assert "Requests today (UTC) 4 7 left of 10 budgeted; 1 sent with no budget" in text(page)
    assert rows(page, "sources") == [["Straße", "0", "0", "Never", "Never", "3 of 10 7 left", "–"]]
    assert "No posts are published yet" in text(page)


def test_an_account_counts_once_and_unavailable_posts_are_left_out(client, home):
    configure(home, sources=[{"name": "one"}, {"name": "two"}])
    listing = {"kind": "likes", "platform": "test", "account_id": "a", "known": 0, "observed_at": NOON}
    through_gate(
        home,
        posts=[
            post_row("done", like_count=1),
            post_row("left", like_count=3),
            post_row("gone", like_count=96),
        ],
        source_accounts=[named("one", "a.test"), named("one", "did:a")],
        likes=[
            {"platform": "test", "account_id": "a", "post_id": "done", "user_id": "u", "observed_at": NOON}
        ],
        listings=[
            {
                **listing,
                "post_id": "done",
                "subject_id": "done",
                "state": "done",
                "advertised": 1,
                "fetched": 1,
            },
            {**listing, "post_id": "gone", "subject_id": "gone", "state": "unavailable", "fetched": 0},
        ],
        name="harvest",
        manifest={"source": "one"},
    )
    through_gate(home, name="harvest", manifest={"source": "two"}, source_accounts=[named("two", "a.test")])
    page = client.get("overview")
    assert [row[2:] for row in rows(page, "accounts")] == [["3", "100", "1", "25%"]]
    assert [(row[0], row[2], row[-1]) for row in rows(page, "sources")] == [
        ("one Stale", "3", "25%"),
        ("two Stale", "3", "25%"),
    ]


def test_an_account_that_cannot_be_read_is_listed(filled):
    assert [row[:4] for row in rows(filled.get("overview"), "problems")] == [
        ["typo.test", "News Simulated", "Unavailable", "there is no such account"]
    ]


@pytest.mark.parametrize(("accounts", "listed"), [(["@Typo.test"], True), (["fixed.test"], False)])
def test_a_problem_shows_only_while_the_settings_name_the_account(client, home, accounts, listed):
    through_gate(home, source_accounts=[named("one", "typo.test", "unavailable")])
    configure(home, sources=[{"name": "one", "accounts": accounts}])
    assert ("typo.test" in text(client.get("overview").raise_for_status())) == listed


def test_a_missing_accounts_file_is_a_problem_of_its_source(client, home):
    configure(home, sources=[{"name": "one", "accounts_file": "missing.csv"}])
    assert "Cannot read the accounts file" in rows(client.get("overview"), "problems")[0][3]


@pytest.mark.parametrize("stage", ["extract", "webcrawl", "graph", "rank", "evaluate"])
def test_a_collection_graph_or_study_is_no_source(client, home, stage):
    publish(home, posts=[post_row(1)], manifest={"source": "of-posts"})
    publish(home, name=stage, manifest={"source": "of-something-else", "parameters": {"fingerprint": ""}})
    for page in (client.get("overview"), client.get("posts")):
        assert "of-posts" in page.text
        assert "of-something-else" not in page.text


def test_a_held_batch_is_called_out(client, home):
    batch = hold(home)
    page = client.get("overview")
    assert "1 batch is held" in text(page)
    assert follow(client, page, "Review").url.path.endswith(batch.id)


def test_a_watched_source_shows_its_last_poll_and_is_not_called_unharvested(watched):
    page = watched.get("overview")
    assert rows(page, "sources")[0][:5] == ["council Simulated Watched", "2", "13", "Only watched", "–"]
    [row] = rows(page, "watch")
    assert row.pop(2).endswith("2026-03-03 12:00 UTC")
    assert row == ["council Simulated", "2", "0", "0 h", "6 3 of them presumed", "0"]


def test_an_open_gap_counts_for_the_last_week_only(client, home):
    failing = {**named("one", "a"), "watched_since": NOON, "problem": "HTTP 503"}
    publish(home, name="watch", watched_accounts=[failing])
    assert rows(client.get("overview"), "watch")[0][2:5] == ["Never", "1 account", "168 h"]


def test_images_and_streams_are_no_part_of_the_budget(client, home):
    configure(home, sources=[{"name": "one", "requests_per_day": 10, "watch": True}])
    with Ledger(home) as ledger:
        for name in ("one", "one (images)", "one (images)", "one (stream)"):
            ledger.charge(name, utc_now().date(), name, "run")
    page = client.get("overview")
    assert (
        "Requests today (UTC) 1 9 left of 10 budgeted; 2 image downloads, 1 stream request besides"
        in text(page)
    )
    assert list(charts(page)[0]) == ["one"]
    assert rows(page, "watch") == [["one", "No account has been polled for this source yet."]]


def test_accounts_that_are_only_watched_have_no_coverage(client, home):
    watching = {"name": "A Watch", "watch": True, "harvest": False, "crawl": False}
    configure(home, sources=[watching, {"name": "crawled"}])
    publish(
        home,
        name="watch",
        manifest={"source": "A Watch"},
        source_accounts=[named("A Watch", "a")],
        posts=[post_row(1, like_count=9)],
    )
    page = client.get("overview")
    assert "Interactions covered – Watched posts are not crawled" in text(page)
    assert rows(page, "sources")[0][-1] == rows(page, "accounts")[0][-1] == "Only watched"
    publish(home, name="harvest", source_accounts=[named("crawled", "a")])
    assert [row[-1] for row in rows(client.get("overview"), "accounts")] == ["0%"]


def test_a_source_has_one_colour_in_both_charts():
    day = NOON.date()
    stored = [{"source": f"s{n}", "interactions": n + 1} for n in range(9)]
    sources = [SourceStatus(row["source"].upper(), stored=row) for row in stored]
    spending = [(day, f"s{n}", 100 - n) for n in range(9)]
    drawn = [
        trace for chart in source_charts(sources, [], spending, day, day).values() for trace in chart["data"]
    ]
    pairs = {(trace["name"], trace["tone"]) for trace in drawn if trace["tone"] != "neutral"}
    assert len(pairs) == len(dict(pairs)) == len({tone for _, tone in pairs}) == 9
