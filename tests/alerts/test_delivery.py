"""Getting a message there: failures, overlaps, kills, secrets and markup."""

import base64
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crowdtrace.alerts.send import Outcome, send_alerts
from crowdtrace.store.connection import writing
from tests.alerts.receivers import SECRET, free_port
from tests.alerts.verdicts import delete
from tests.support import configure

MAIL = {"name": "mail", "url_env": "MAIL_URL"}
HOOK = {"name": "desk", "url_env": "HOOK_URL"}
MARKUP = "@everyone <!channel> <b>北京</b> *a* [b](c) :smile: \\n\r\nBcc: x@paper.test"


def test_mail_is_plain_text_with_nothing_collected_in_its_headers(home, mailbox, monkeypatch):
    monkeypatch.setenv("MAIL_URL", f"{mailbox.url}&emojis=yes")
    home = configure(home, alerts=[MAIL])
    delete(home, {"p1": MARKUP})
    assert send_alerts(home) == Outcome(sent=1)
    (mail,) = mailbox.mails
    assert (mail["Subject"], mail["Bcc"]) == ("Crowdtrace (mail): 1 new deletion", None)
    assert mail.get_content_type() == "text/plain"
    assert MARKUP.replace("\r\n", " ") in mail.get_content()


def test_mail_that_is_asked_for_as_html_escapes_the_text(home, mailbox, monkeypatch):
    monkeypatch.setenv("MAIL_URL", f"{mailbox.url}&format=html")
    home = configure(home, alerts=[MAIL])
    delete(home, {"p1": MARKUP})
    send_alerts(home)
    assert "&lt;b&gt;北京" in mailbox.mails[0].get_body(["html"]).get_content()


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_message_has_no_markup_and_its_fields_have_the_exact_text(desk, webhook, monkeypatch, scheme):
    monkeypatch.setenv("HOOK_URL", f"{scheme}://{webhook.address}/")
    delete(desk, {"p1": MARKUP})
    send_alerts(desk)
    (payload,) = webhook.payloads
    assert not set(payload["message"]) & set("@<>*[]\\\r")
    assert "＠everyone" in payload["message"]
    assert payload["deletions"][0]["text"] == MARKUP


def test_a_webhook_gets_its_path_query_and_login_unchanged(desk, webhook, monkeypatch):
    target = "/a%2Fb/c?sig=x%2By%3D&format=html&flag"
    monkeypatch.setenv("HOOK_URL", f"http://me:p%40ss@{webhook.address}{target}")
    delete(desk, {"p1": ""})
    send_alerts(desk)
    (request,) = webhook.requests
    assert request.path == target
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


@pytest.mark.parametrize("status", [500, 302])
def test_a_failure_stops_no_other_alert_and_is_retried_until_it_arrives(home, webhook, mailbox, status):
    home = configure(home, alerts=[HOOK, MAIL])
    webhook.status = status
    delete(home, {"p1": ""})
    outcome = send_alerts(home)
    assert (outcome.sent, outcome.failing) == (1, 1)
    assert f"HTTP status {status}" in outcome.problems[0]
    webhook.status = 204
    delete(home, {"p2": ""})
    assert [send_alerts(home), send_alerts(home)] == [Outcome(sent=2), Outcome()]
    assert (webhook.posts(), len(mailbox.mails)) == ([["p1"], ["p1", "p2"]], 2)


def test_no_failure_gives_the_url_away(home, webhook, mailbox, monkeypatch, caplog, capfd):
    webhook.status, mailbox.reply = 403, f"550 No mailbox {SECRET}"
    urls = {
        "CLOSED": f"http://127.0.0.1:{free_port()}/{SECRET}",
        "NO_MAIL": f"mailto://127.0.0.1:{free_port()}?from=a@paper.test&to={SECRET}@paper.test",
        "BAD_PORT": f"http://127.0.0.1:{SECRET}/",
        "UNKNOWN": f"nonesuch://{SECRET}",
        "NO_URL": SECRET,
    }
    for name, url in urls.items():
        monkeypatch.setenv(name, url)

    def broken_backend(_):
        raise RuntimeError(SECRET)

    others = [{"name": name, "url_env": name} for name in (*urls, "NEVER_SET")]
    home = configure(home, alerts=[HOOK, MAIL, *others, {"name": "vault", "connection": "vault"}])
    delete(home, {"p1": ""})
    # The mail server's own log shares this process.
    caplog.set_level(logging.ERROR, "mail.log")
    caplog.set_level(logging.DEBUG)
    # Airflow listens at the root, while caplog also hears loggers that do not propagate.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    outcome = send_alerts(home, broken_backend)
    assert (outcome.sent, outcome.failing) == (0, 9)
    assert SECRET not in f"{outcome} {capfd.readouterr()}"
    assert [f for f in home.path.rglob("*") if f.is_file() and SECRET.encode() in f.read_bytes()] == []


def test_a_stalled_destination_times_out(home, webhook):
    home = configure(home, alerts=[{**HOOK, "timeout_seconds": 0.2}])
    webhook.may_answer.clear()
    delete(home, {"p1": ""})
    (problem,) = send_alerts(home).problems
    assert "did not answer within 0.2 seconds" in problem


def test_overlapping_runs_send_once_and_leave_the_store_free(desk, webhook):
    delete(desk, {"p1": ""})
    webhook.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(send_alerts, desk) for _ in range(3)]
        assert webhook.reached.wait(60)
        with writing(desk, wait_seconds=5):
            webhook.may_answer.set()
    assert sorted((run.result().sent, run.result().failing) for run in runs) == [(0, 0), (0, 0), (1, 0)]
    assert webhook.posts() == [["p1"]]


def test_a_run_that_is_killed_while_sending_loses_nothing(desk, webhook):
    delete(desk, {"p1": ""})
    webhook.may_answer.clear()
    code = "from crowdtrace.alerts.send import Home, send_alerts; send_alerts(Home.find())"
    with subprocess.Popen(
        [sys.executable, "-c", code], env={"CROWDTRACE_HOME": desk.path, "HOOK_URL": webhook.url}
    ) as run:
        assert webhook.reached.wait(60)
        run.kill()
    webhook.may_answer.set()
    assert send_alerts(desk) == Outcome(sent=1)
    assert webhook.posts() == [["p1"], ["p1"]]


def test_an_alert_waits_for_a_run_that_can_read_its_connection(home, webhook):
    home = configure(home, alerts=[{"name": "desk", "connection": "desk_hook"}])
    delete(home, {"p1": ""})
    outcome = send_alerts(home)
    assert (outcome.sent, outcome.failing, outcome.waiting) == (0, 0, 1)
    assert "desk_hook does not exist" in send_alerts(home, {}.get).problems[0]
    assert send_alerts(home, {"desk_hook": webhook.url}.get) == Outcome(sent=1)
