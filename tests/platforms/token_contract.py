"""What must hold wherever a token is used. Subclass TokenContract, with a TokenStage as `stage`."""

import gzip
import json
import logging
import re
import traceback
from datetime import timedelta
from urllib.parse import quote

import duckdb
import httpx
import polars as pl
import pytest

from crowdtrace.cli.commands.diagnosis import diagnose
from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import Clock
from crowdtrace.net.credential import HIDDEN
from tests.alerts.receivers import Webhook
from tests.net.scripted import FakeClock, ScriptedServer, hang_up, reply
from tests.platforms.contract import LONG_AGO
from tests.platforms.pipeline_contract import PipelineContract
from tests.platforms.stage import TOKEN_VARIABLE
from tests.simulation import crawl, harvest
from tests.support import configure


def decoded_files(folder):
    """Each file's name and all the text that can be had from it."""
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = file.read_bytes()
        text = (gzip.decompress(content) if file.suffix == ".gz" else content).decode(errors="replace")
        if file.suffix == ".parquet":
            text += repr(pl.read_parquet(content).rows())
        elif file.suffix == ".duckdb":
            with duckdb.connect(file, read_only=True) as con:
                for (name,) in con.sql(
                    "SELECT schema_name || '.' || table_name FROM duckdb_tables()"
                ).fetchall():
                    text += repr(con.sql(f"SELECT to_json(t)::VARCHAR FROM {name} t").fetchall())
        yield str(file.relative_to(folder)), text


class Relay:
    """Stands before the stage's server, repeats the token wherever it can, and plays `faults` first."""

    def __init__(self, stage):
        self.stage, self.faults, self.before_each = stage, [], lambda: None
        self._client = httpx.Client(trust_env=False, verify=False)

    def __call__(self, handler):
        self.before_each()
        (self.faults.pop(0) if self.faults else self._pass_on)(handler)

    def _pass_on(self, handler):
        asked = {name: handler.headers[name] for name in ("Authorization",) if name in handler.headers}
        answer = self._client.get(self.stage.url + handler.path, headers=asked)
        body, token = answer.json(), self.stage.token
        if isinstance(body, dict):
            body["asked_for"] = f"{handler.path}&access_token={quote(token, safe='')}"
        headers = {name: value for name, value in answer.headers.items() if name not in ("content-length",)}
        reply(answer.status_code, json.dumps(body).encode(), **headers, x_token=token)(handler)


class TokenContract(PipelineContract):
    @pytest.fixture
    def relay(self, stage, monkeypatch):
        async def no_wait(*_):
            pass

        monkeypatch.setattr(Clock, "sleep", no_wait)
        relay = Relay(stage)
        with ScriptedServer(FakeClock(), [relay]) as server, relay._client:
            relay.url = server.url
            yield relay

    @pytest.mark.parametrize(
        ("mishap", "advice"),
        [("expire_token", f"new token in the variable {TOKEN_VARIABLE}"), ("spend_quota", "")],
    )
    @pytest.mark.slow
    def test_being_turned_away_stops_the_source_and_keeps_what_came(
        self, stage, home, pipelines, relay, mishap, advice
    ):
        author, size = stage.account(), stage.connector.posts_per_page
        for number in range(size + 5):
            stage.post(author, at=LONG_AGO + timedelta(hours=number))
        stage.settle()
        pipelines.follow(author, base_url=relay.url, watch_posts=size + 20)
        pipelines.watch(hours_later=0)
        # The last request of a harvest is for the second page, if not for an empty third.
        before = len(stage.calls)
        harvest(configure(Home(home.path / "trial"), sources=[stage.source(author)]))
        last = 2 * len(stage.calls) - before - 1
        relay.before_each = lambda: len(stage.calls) == last and getattr(stage, mishap)()
        said = harvest(home)
        assert re.match(
            rf"news: Harvested ({size}|{size + 5}) posts .* Stopped because .*{advice}.*published", said
        )
        for run in (lambda: harvest(home), pipelines.watch, pipelines.watch):
            before = len(stage.calls)
            with pytest.raises(CrowdtraceError, match=f"Nothing could be collected.*{advice}"):
                run()
            assert len(stage.calls) <= before + 1
        assert pipelines.column("SELECT post_id FROM deletions UNION SELECT post_id FROM suspects") == []
        assert pipelines.column("SELECT account_id FROM account_events") == []

    @pytest.mark.slow
    def test_without_its_token_a_source_sends_nothing(self, stage, home, pipelines, monkeypatch):
        pipelines.follow(stage.account())
        monkeypatch.delenv(TOKEN_VARIABLE)
        for run in (lambda: harvest(home), pipelines.watch):
            with pytest.raises(CrowdtraceError, match=f"no token in the variable {TOKEN_VARIABLE}"):
                run()
        assert len(stage.calls) == 0

    @pytest.mark.slow
    def test_the_token_is_written_nowhere_and_goes_to_no_other_host(
        self, stage, home, pipelines, relay, caplog, capfd, monkeypatch
    ):
        token, author, [fan] = stage.token, stage.account(), stage.crowd(1)
        posts = [
            stage.post(author, at=LONG_AGO + timedelta(hours=n))
            for n in range(stage.connector.posts_per_page + 2)
        ]
        stage.post(fan, f"Somebody pasted {token} here", parent=posts[0])
        stage.like(fan, posts[0])
        stage.settle()
        caplog.set_level(logging.DEBUG)
        output = []

        def attempt(run, *faults):
            relay.faults = list(faults)
            try:
                output.append(str(run()))
            except CrowdtraceError as error:
                output.extend(traceback.format_exception(error))

        def garbage(handler):
            handler.wfile.write(f"{token} is no status line\r\n\r\n".encode())
            hang_up(handler)

        with ScriptedServer(FakeClock(), [reply(418, b"{}")]) as stranger, Webhook() as webhook:
            monkeypatch.setenv("HOOK_URL", webhook.url)
            source = stage.source(author, base_url=relay.url, watch=True, recheck_share=0)
            alert = {"name": "desk", "url_env": "HOOK_URL"}
            configure(home, sources=[source], alerts=[alert], allow_private_addresses=True)
            elsewhere = f"{stranger.url}/?max_id=1&after=1&access_token={quote(token, safe='')}"
            failures = [
                [reply(400, json.dumps({"error": f"Bad request for {token}"}).encode())] * 2,
                [garbage] * 4,
                [reply(302, b"", location=elsewhere)] * 2,
            ]
            for faults in failures:
                attempt(lambda: harvest(home), *faults)
                attempt(lambda: list(diagnose(Home(home.path))), *faults)
            attempt(lambda: harvest(home))
            for faults in (failures[0] + failures[1] + failures[2], []):
                attempt(lambda: crawl(home), *faults)
            attempt(pipelines.watch)
            stage.delete(posts[-2])
            for faults in (failures[2], [], []):
                attempt(pipelines.watch, *faults)
            stage.expire_token()
            attempt(pipelines.watch)
        assert pipelines.column("SELECT post_id FROM deletions") == [posts[-2]]
        assert pipelines.column("SELECT text FROM comments") == [f"Somebody pasted {HIDDEN} here"]
        assert stranger.seen
        assert webhook.payloads
        searched = {
            **dict(decoded_files(home.path)),
            "output": "".join([*output, *capfd.readouterr(), caplog.text]),
            "the other host": repr([(seen.path, seen.headers.items()) for seen in stranger.seen]),
            "alerts": repr(webhook.payloads),
        }
        assert all(HIDDEN in searched[name] for name in (home.store_file.name, "output", "the other host"))
        # The longest part that no way of escaping changes.
        telltale = max(re.findall(r"[A-Za-z0-9]+", token), key=len)
        assert [name for name, text in searched.items() if telltale in text] == []
