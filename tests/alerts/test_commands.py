"""The settings, `alerts` and `doctor`."""

import json

import pytest
from click.testing import CliRunner

from crowdtrace.alerts.send import send_alerts
from crowdtrace.cli.commands.diagnosis import diagnose
from crowdtrace.cli.main import crowdtrace
from crowdtrace.core.errors import InputError
from tests.alerts.receivers import SECRET
from tests.alerts.verdicts import delete
from tests.support import cli, configure

URL = f"https://hooks.paper.test/{SECRET}"


@pytest.mark.parametrize(
    ("alerts", "words"),
    [
        ([{"url": URL}], "The URL is a secret"),
        ([{"url_env": URL}], "alerts.1.url_env"),
        ([{"connection": URL}], "alerts.1.connection"),
        ([{"url_env": "A", "connection": "b"}], "give either"),
        ([{"url_env": "A", "causes": "censor"}], "'moderator'"),
        ([{"url_env": "A", "keywords": [" "]}], "alerts.1.keywords"),
        ([{"url_env": "A"}, {"name": "Desk", "url_env": "B"}], "2 alerts are named"),
    ],
)
def test_a_wrong_setting_is_refused_without_repeating_a_url(home, alerts, words):
    home = configure(home, alerts=[{"name": "desk", **alert} for alert in alerts])
    with pytest.raises(InputError, match=words) as raised:
        send_alerts(home)
    assert SECRET not in str(raised.value)


def listed(home, *name):
    result = CliRunner().invoke(crowdtrace, ["--home", str(home.path), "alerts", *name, "--format", "json"])
    return json.loads(result.stdout)


def test_the_list_shows_what_is_pending_and_why(desk, webhook):
    webhook.status = 503
    delete(desk, {"p1": "", "p2": ""})
    send_alerts(desk)
    (row,) = listed(desk)
    assert (row["pending"], row["last_problem"]) == (2, "the destination answered with HTTP status 503")
    webhook.status = 200
    send_alerts(desk)
    (row,) = listed(desk, "DESK")
    assert (row["pending"], row["last_problem"]) == (0, None)
    assert row["last_sent_at"]


def test_a_test_message_tries_every_alert_and_leaves_the_news_pending(home, webhook):
    alerts = [{"name": "lost", "url_env": "NEVER_SET"}, {"name": "desk", "url_env": "HOOK_URL"}]
    home = configure(home, alerts=alerts)
    delete(home, {"p1": ""})
    done = cli(home, "alerts", "--test", check=False)
    assert (done.returncode, done.stdout) == (1, "desk: sent a test message.\n")
    assert "NEVER_SET is not set" in done.stderr
    send_alerts(home)
    assert ([payload["test"] for payload in webhook.payloads], webhook.posts()) == (
        [True, False],
        [[], ["p1"]],
    )


def test_doctor_finds_what_would_silence_an_alert_and_sends_nothing(home, webhook):
    alerts = [
        {"name": "lost", "url_env": "NEVER_SET"},
        {"name": "desk", "url_env": "HOOK_URL", "sources": "nwes"},
        {"name": "vault", "connection": "vault"},
    ]
    findings = [(kind, text) for kind, text in diagnose(configure(home, alerts=alerts)) if "Alert" in text]
    assert [kind for kind, _ in findings] == ["problem", "problem", "ok", "note"]
    assert "NEVER_SET is not set" in findings[0][1]
    assert "no source named 'nwes'" in findings[1][1]
    assert webhook.requests == []
