"""What is sent, and what is not."""

from datetime import timedelta

from crowdtrace.alerts.news import MOST_IN_FIELDS, Medium, compose, read_news
from crowdtrace.alerts.send import Outcome, send_alerts
from crowdtrace.alerts.state import AlertState
from crowdtrace.core.time import utc_now
from tests.alerts.verdicts import delete, hold, release, restore
from tests.support import configure


def filtered(home, **filters):
    return configure(home, alerts=[{"name": "desk", "url_env": "HOOK_URL", **filters}])


def test_a_round_is_one_message_that_is_sent_once(desk, webhook):
    delete(desk, {"p1": "One", "p2": "Two"})
    assert [send_alerts(desk), send_alerts(desk)] == [Outcome(sent=1), Outcome()]
    (payload,) = webhook.payloads
    assert payload["title"] == "Crowdtrace (desk): 2 new deletions"
    assert payload["message"].split("\n\n")[0].splitlines() == [
        "Post by paper.test: removed by a moderator (confirmed)",
        "Last seen 2026-03-01 12:00:00 UTC, first missing 2026-03-01 12:05:00 UTC.",
        "Basis: A lookup said so.",
        "Text: “One”",
        "https://social.test/p1",
    ]
    assert payload["deletions"][0] == {
        "source": "news",
        "simulated": False,
        "platform": "test",
        "account_id": "a",
        "handle": "paper.test",
        "post_id": "p1",
        "episode": 1,
        "cause": "moderator",
        "certainty": "confirmed",
        "basis": "A lookup said so.",
        "last_seen_at": "2026-03-01T12:00:00+00:00",
        "first_missing_at": "2026-03-01T12:05:00+00:00",
        "restored_at": None,
        "url": "https://social.test/p1",
        "text": "One",
        "text_withheld": False,
        "reported_cause": None,
    }


def test_history_and_imports_are_not_sent(desk, webhook):
    delete(desk, {"old": ""}, hours_ago=2)
    restore(desk, "old")
    delete(desk, {"imported": ""}, stage="import")
    delete(desk, {"fresh": ""}, hours_ago=0.5)
    send_alerts(desk)
    assert (webhook.posts(), webhook.posts("corrections")) == ([["fresh"]], [[]])


def test_an_alert_that_comes_back_skips_its_absence_but_corrects_itself(desk, webhook, monkeypatch):
    with monkeypatch.context() as last_week:
        for module in ("state", "send"):
            last_week.setattr(f"crowdtrace.alerts.{module}.utc_now", lambda: utc_now() - timedelta(days=7))
        delete(desk, {"told": ""}, "unknown", hours_ago=7 * 24)
        send_alerts(desk)
    send_alerts(configure(desk))
    delete(desk, {"told": "", "missed": ""}, hours_ago=48)
    send_alerts(desk)
    assert (webhook.posts(), webhook.posts("corrections")) == ([["told"], []], [[], ["told"]])


def test_a_deletion_must_pass_every_filter(home, webhook):
    home = filtered(home, causes=["Moderator"], keywords=["北京", "strike"], sources="NEWS")
    delete(home, {"a": "我在北京市", "b": "STRIKES", "c": "ｓｔｒｉｋｅ", "d": "上海", "e": None})
    delete(home, {"f": "strike"}, "unknown")
    delete(home, {"g": "strike"}, source="other")
    send_alerts(home)
    delete(home, {"f": "strike"})
    send_alerts(home)
    assert webhook.posts() == [["a", "b", "c"], ["f"]]


def test_a_held_batch_is_told_once_and_its_deletions_follow_its_release(home, webhook):
    home = filtered(home, causes="unknown", keywords="strike", sources="news")
    batch_id = hold(home, 1200, hours_ago=5)
    hold(home, 7, source="other")
    assert [send_alerts(home).sent, send_alerts(home).sent] == [1, 0]
    (payload,) = webhook.payloads
    assert payload["title"] == "Crowdtrace (desk): 1,200 verdicts held"
    assert [(held["batch_id"], held["accounts"]) for held in payload["held"]] == [(batch_id, ["paper.test"])]
    for words in ("1,200 verdicts on paper.test", "posts lost at once", f"batches release {batch_id}"):
        assert words in payload["message"]
    release(home, batch_id, {"p1": "strike"})
    send_alerts(home)
    assert (webhook.posts(), webhook.payloads[1]["held"]) == ([[], ["p1"]], [])


def test_a_new_cause_and_a_restoration_are_corrected_whatever_the_filter(home, webhook):
    home = filtered(home, causes="unknown")
    delete(home, {"p1": "One"}, "unknown")
    send_alerts(home)
    delete(home, {"p1": "One"}, "unknown")
    assert send_alerts(home) == Outcome()
    delete(home, {"p1": "One"})
    send_alerts(home)
    restore(home, "p1")
    assert [send_alerts(home).sent, send_alerts(home).sent] == [1, 0]
    _, changed, restored = webhook.payloads
    assert changed["title"] == "Crowdtrace (desk): 1 correction"
    assert "CORRECTION: Post by paper.test: removed by a moderator" in changed["message"]
    assert "An earlier alert said: gone, cause unknown." in changed["message"]
    assert changed["corrections"][0]["reported_cause"] == "unknown"
    assert "restored since the earlier alert: seen again 2026-03-01 14:00:00 UTC" in restored["message"]


def test_a_deletion_that_was_restored_before_it_was_sent_says_so(desk, webhook):
    delete(desk, {"p1": "One"})
    restore(desk, "p1")
    assert [send_alerts(desk).sent, send_alerts(desk).sent] == [1, 0]
    assert "already restored" in webhook.payloads[0]["message"]


def test_text_that_its_author_deleted_needs_an_opt_in(home, webhook):
    alerts = [{"name": "plain"}, {"name": "full", "include_author_text": True}]
    home = configure(home, alerts=[{**alert, "url_env": "HOOK_URL"} for alert in alerts])
    delete(home, {"p1": "Regret"}, "author")
    send_alerts(home)
    plain, full = webhook.payloads
    assert "Regret" not in str(plain)
    assert plain["deletions"][0]["text_withheld"]
    assert "Regret" in full["message"]


def test_simulated_data_is_labelled(desk, webhook):
    delete(desk, {"p1": ""}, simulated=True)
    send_alerts(desk)
    delete(desk, {"p2": ""})
    hold(desk, 9, simulated=True)
    send_alerts(desk)
    wholly, partly = webhook.payloads
    assert wholly["title"].startswith("[Simulated]")
    assert wholly["message"].startswith("[Simulated] Post")
    assert partly["title"].startswith("[Partly simulated]")
    assert [entry[:16] for entry in partly["message"].split("\n\n")] == [
        "[Simulated] HELD",
        "Post by paper.te",
    ]


def test_a_long_list_is_cut_to_fit_and_counted(desk, webhook):
    delete(desk, {f"p{number}": "x" * 1000 for number in range(MOST_IN_FIELDS + 30)})
    (alert,) = desk.settings.alerts
    with AlertState(desk) as state:
        state.enrol([alert])
        chat = compose(alert, read_news(desk, state, alert), Medium(2000, reads_markup=True))
    assert len(chat.title + chat.body) <= 2000
    assert "527 more deletions" in chat.body
    assert [send_alerts(desk).sent, send_alerts(desk).sent] == [1, 0]
    (payload,) = webhook.payloads
    assert payload["message"].count("Post by") == 20
    assert "510 more deletions" in payload["message"]
    assert (len(payload["deletions"]), payload["left_out"]["deletions"]) == (MOST_IN_FIELDS, 30)
