from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.stage import stage_named
from tests.support import configure, post_row, query, stage
from tests.web.pages import FROM_OUR_PAGES, charts, fate, hold, part, rows, text, through_gate

RELEASE = {"state": "released", "reason": "Checked"}


def states(client, **filters):
    return [row[0] for row in rows(client.get("quality", params=filters), "batches")]


def test_the_list_has_every_batch_with_held_and_unfinished_first(client, home):
    hold(home, run_id="dag/manual__2026-03-01T00:00:00+00:00#2")
    stage(home, "harvest", posts=[post_row(1)], manifest={"run_id": "dag/other"})
    through_gate(home, posts=[post_row(2)], manifest={"source": "second"})
    assert states(client) == ["Held", "Not finished", "Published"]
    assert states(client, state="staged") == states(client, stage="harvest") == ["Not finished"]
    assert states(client, source="Second") == ["Published"]
    assert states(client, run="dag/manual__2026-03-01T00:00:00+00:00") == ["Held"]
    assert "This run has no batches" in text(client.get("quality?run=dag/manual"))
    trend, per_day = charts(client.get("quality"))
    assert [[value for _, value in trend[name]] for name in ("Failed", "Passed")] == [[0.75], [0]]
    assert {name: days[0][1] for name, days in per_day.items()} == {
        "Published": 1,
        "Held": 1,
        "Not finished": 1,
    }


def test_a_report_has_the_checks_the_rows_and_the_provenance(client, home):
    batch = hold(home, parameters={"timezone": "Asia/Bangkok"}, inputs=[{"name": "a.csv"}], simulated=True)
    page = client.get(f"quality/{batch.id}")
    assert "Import of test Held Simulated" in text(page)
    assert rows(page, "checks")[:2] == [
        [
            "Failed",
            "Share of the rows that were set aside as faulty set_aside_share · blocking",
            "75%",
            "at most 25%",
        ],
        ["Warning", "Rows that were set aside as faulty set_aside_rows · only warns", "3", "at most 0"],
    ]
    assert [row[1] for row in rows(page, "set-aside")] == ["line 0", "line 1", "line 2"]
    assert rows(page, "dropped") == [["set aside: unreadable date", "3"]]
    for fact in ("Asia/Bangkok", "a.csv", batch.manifest.code_version):
        assert fact in part(page, "provenance")


def test_a_report_works_before_the_store_knows_the_batch(client, home):
    batch = stage(home, posts=[post_row(1)], faulty=3)
    assert "waits for its audit" in text(client.get(f"quality/{batch.id}"))
    runner.audit(batch)
    page = client.get(f"quality/{batch.id}")
    assert rows(page, "checks")[0][0] == "Failed"
    assert len(rows(page, "set-aside")) == 3


def test_a_decision_needs_a_reason_and_is_final(client, home):
    batch = hold(home)
    address = f"quality/{batch.id}/decision"
    blank = client.post(address, data={**RELEASE, "reason": " "}, headers=FROM_OUR_PAGES)
    assert (blank.status_code, fate(batch)[0]) == (400, "held")
    assert "Give a reason" in text(blank)
    for size, status in ((2001, 400), (3 * 2**20, 413)):
        long = client.post(address, data={**RELEASE, "reason": "x" * size}, headers=FROM_OUR_PAGES)
        assert (long.status_code, fate(batch)[0]) == (status, "held")
    assert "Released by ada" in text(
        client.post(address, data=RELEASE, headers={"Origin": origin_of(client)})
    )
    again = client.post(address, data={**RELEASE, "state": "rejected"}, headers=FROM_OUR_PAGES)
    assert "Only a held batch can be rejected" in text(again)
    assert fate(batch) == ("released", "ada", "Checked")


def test_a_double_click_decides_once_and_reports_no_failure(client, home, tab):
    batch, sent = hold(home), []
    tab.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    tab.goto(f"quality/{batch.id}")
    tab.get_by_label("Reason").fill("Garbled")
    tab.get_by_role("button", name="Reject").dblclick()
    tab.get_by_text("Rejected by ada").wait_for()
    again = client.post(sent[0], data={"state": "rejected", "reason": "Garbled"}, headers=FROM_OUR_PAGES)
    assert (len(sent), again.status_code, fate(batch)) == (1, 200, ("rejected", "ada", "Garbled"))


def origin_of(client):
    return f"http://127.0.0.1:{client.base_url.port}"


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1"},
        {**FROM_OUR_PAGES, "User": "reader"},
    ],
)
def test_other_sites_and_readers_change_nothing(client, home, headers):
    batch = hold(home)
    configure(home, quality={"set_aside_share": 1})
    for action in ("decision", "audit"):
        assert client.post(f"quality/{batch.id}/{action}", data=RELEASE, headers=headers).status_code == 403
    assert fate(batch)[0] == "held"


def test_a_batch_that_would_damage_the_store_cannot_be_released(client, home):
    batch = through_gate(home, posts=[post_row("")])
    assert 'value="released"' not in part(client.get(f"quality/{batch.id}"), "decide")
    assert (
        client.post(f"quality/{batch.id}/decision", data=RELEASE, headers=FROM_OUR_PAGES).status_code == 400
    )
    assert fate(batch)[0] == "held"


def test_a_new_audit_uses_the_new_threshold(client, home):
    batch = hold(home)
    address = f"quality/{batch.id}/audit"
    assert "Audited again, and still held" in text(client.post(address, headers=FROM_OUR_PAGES))
    configure(home, quality={"set_aside_share": "80%"})
    assert "It passed every blocking check" in text(client.post(address, headers=FROM_OUR_PAGES))
    assert query(home, "SELECT post_id FROM posts") == [("kept",)]
    audited = query(home, "SELECT DISTINCT audited_at FROM quality_results")
    assert "It passed every blocking check" in text(client.post(address, headers=FROM_OUR_PAGES))
    assert query(home, "SELECT DISTINCT audited_at FROM quality_results") == audited


def test_both_requests_of_a_double_click_on_audit_again_lead_to_the_report(client, home):
    batch = hold(home)
    configure(home, quality={"set_aside_share": "80%"})
    with ThreadPoolExecutor(2) as clicks:
        pages = list(
            clicks.map(partial(client.post, headers=FROM_OUR_PAGES), [f"quality/{batch.id}/audit"] * 2)
        )
    assert ["It passed every blocking check" in text(page) for page in pages] == [True, True]


def test_the_watchs_published_batches_do_not_bury_the_rest(watched):
    page = watched.get("quality")
    assert [row[1].split(" 20")[0] for row in rows(page, "batches")] == ["Import of weibo"]
    assert "leave out 2 published batches of the watch" in text(page)
    assert states(watched, stage="watch") == states(watched, source="council") == ["Published"] * 2


@pytest.mark.parametrize(("action", "state"), [("decision", "released"), ("audit", "published")])
def test_a_follow_up_that_fails_is_shown(client, home, monkeypatch, action, state):
    def fail(self, batch):
        raise CrowdtraceError("The graph was not ranked.")

    batch = hold(home)
    configure(home, quality={"set_aside_share": 1})
    monkeypatch.setattr(type(stage_named(batch.manifest.stage)), "follow_up", fail)
    page = client.post(f"quality/{batch.id}/{action}", data=RELEASE, headers=FROM_OUR_PAGES)
    assert f"is {state}. The graph was not ranked." in text(page)
    assert fate(batch)[0] == state
